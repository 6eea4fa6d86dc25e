"""How long an answer or a refusal takes on input made to be too large, each in a new process with 1 GB of memory.

python benchmarks/limits.py
"""

import gzip
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

EVENT = "event A = call a\n"
DOUBLING = "template t0(E) = E\n" + "".join(f"template t{n + 1}(E) = t{n}(E). t{n}(E)\n" for n in range(60))
LETS = "let x0 = n\n" + "".join(f"let x{n + 1} = x{n} + x{n}\n" for n in range(40))
NEVER = EVENT + "protocol p = never(A)"


def log(arguments):
    call = f'{{"id": "1", "function": {{"name": "a", "arguments": {arguments}}}}}'
    return f'[{{"role": "assistant", "tool_calls": [{call}]}}]'


def zeros():
    return gzip.compress(b"[" + b" " * 2**24) + gzip.compress(b" " * 2**24) * 255


# A contract, and a log to replay through it.
CASES = {
    "a source of 10 MB": ("#" * 10**7, None),
    "100,000 nested braces": (EVENT + "protocol p = " + "{A." * 100_000, None),
    "a sequence of 200,000 steps": (EVENT + "protocol p = " + "A." * 200_000 + "end", None),
    "templates that double": (EVENT + DOUBLING + "protocol p = t60(A)", None),
    "lets that double": (EVENT + LETS + "require r on A = x40 > 0", None),
    "a circular import": ('import "contract.proto"', None),
    "at_most(1000000000, A)": (EVENT + "protocol p = at_most(1000000000, A)", None),
    "(a+)+$ on 5 MB": (
        EVENT + 'require r on A = not matches(s, "(a+)+$") and extract(s, "(a+)+$") == []',
        lambda: log(f'{{"s": "{"a" * 5_000_000}!"}}').encode(),
    ),
    "arguments of 20 MB": (EVENT + "require r on A = has(s)", lambda: log(f'{{"s": "{"a" * 20_000_000}"}}').encode()),
    "loops of 10^10 steps": (
        EVENT + "require r on A = all(x <= y for x in xs for y in xs)",
        lambda: log(f'{{"xs": {[1] * 100_000}}}').encode(),
    ),
    "JSON nested 100,000 deep": (NEVER, lambda: b"[" * 100_000),
    "a gzip bomb of 4 GB": (NEVER, zeros),
}


def cap_memory():
    resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))


def run(contract, make_log, folder):
    (folder / "contract.proto").write_text(contract)
    arguments = ["list", "contract.proto"]
    if make_log:
        data = make_log()
        name = "log.json.gz" if data.startswith(b"\x1f\x8b") else "log.json"
        (folder / name).write_bytes(data)
        arguments = ["replay", "contract.proto", name, "--format", "jsonl"]
    start = time.perf_counter()
    command = [sys.executable, "-m", "llmcontract", *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, preexec_fn=cap_memory)
    assert "Traceback" not in done.stderr, done.stderr
    return time.perf_counter() - start, done.returncode, (done.stderr or done.stdout).splitlines()[0]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for title, case in CASES.items():
            seconds, code, message = run(*case, Path(scratch))
            print(f"{title:30} {seconds:5.2f} s  exit {code}  {message[-90:]}")
