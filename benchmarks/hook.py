"""A whole run of the command hook, with a warm cache, against `python -c "import lark"`. The target is 3× at most.

python benchmarks/hook.py [ROUNDS]
"""

import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time

TARGET = 3
FILES_READ = 300  # in the long session, before it is timed


def timed(command, event, environment):
    """Seconds on the clock, and of processor time."""
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    done = subprocess.run(command, input=json.dumps(event), capture_output=True, text=True, env=environment, check=True)
    elapsed, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    assert "cannot check" not in done.stdout, done.stdout
    return elapsed, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def tool_event(name, session, tool, args, number):
    event = {"hook_event_name": name, "session_id": session, "tool_name": tool, "tool_input": args}
    return event | {"tool_use_id": f"{tool}{number}", "tool_response": {"stdout": "1 passed"}}


def cases(folder, number):
    hook = [sys.executable, "-m", "llmcontract", "hook"]
    coding = [*hook, "coding-agent", "--store", f"sqlite:///{folder}/state.db"]
    tests, file = {"command": "pytest -q"}, {"file_path": "/src/0.py"}
    prompt = {"hook_event_name": "UserPromptSubmit", "session_id": "s", "prompt": f"Yes, refund order {number}."}
    yield "import lark", [sys.executable, "-c", "import lark"], None
    yield "coding-agent, PreToolUse of Bash", coding, tool_event("PreToolUse", "s", "Bash", tests, number)
    yield "coding-agent, PostToolUse of Bash", coding, tool_event("PostToolUse", "s", "Bash", tests, number)
    audited = [*coding, "--audit", f"{folder}/audit.jsonl"]
    yield (
        f"the same with --audit, {FILES_READ} files known",
        audited,
        tool_event("PreToolUse", "long", "Edit", file, number),
    )
    yield "confirm-then-mutate, UserPromptSubmit", [*hook, "confirm-then-mutate"], prompt
    yield (
        "tau2-retail, PreToolUse",
        [*hook, "tau2-retail"],
        tool_event("PreToolUse", "s", "cancel_pending_order", {}, number),
    )


def main(rounds):
    from llmcontract import Contract

    with tempfile.TemporaryDirectory() as folder:
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
        environment |= {"PYTHONPYCACHEPREFIX": f"{folder}/pyc", "XDG_CACHE_HOME": folder, "XDG_STATE_HOME": folder}
        guard = Contract.load("coding-agent").guard(conversation="long", store=f"sqlite:///{folder}/state.db")
        for number in range(FILES_READ):
            guard.call("Read", {"file_path": f"/src/{number}.py"}, number)
            guard.result(number, "")
        samples = {}
        for number in range(rounds + 1):  # the first warms the caches
            for name, command, event in cases(folder, number):
                samples.setdefault(name, []).append(timed(command, event, environment))
    medians = {name: [*map(statistics.median, zip(*times[1:], strict=True))] for name, times in samples.items()}
    base, base_cpu = medians["import lark"]
    for name, (elapsed, cpu) in medians.items():
        print(f"{name:45} {elapsed * 1000:5.0f} ms  {elapsed / base:.2f}×  (processor time {cpu / base_cpu:.2f}×)")
    return int(max(elapsed for elapsed, _ in medians.values()) > TARGET * base)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 21))
