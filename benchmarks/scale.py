"""How `llmcontract replay` scales with the number of conversations, and with a second job.

    python benchmarks/scale.py [--rounds 2] [--contract tau-airline] [--format html] [--layout array]

Every figure is of a whole command, start-up included, on seeded made-up airline conversations. The variants take turns
in each round, and each one's fastest run counts, since other load can only slow a run. Needs a Unix.
"""

import argparse
import filecmp
import json
import os
import platform
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

MOST_TIME, MOST_MEMORY, LEAST_SPEEDUP = 11, 1.5, 1.6
AIRPORTS = ("BOS", "DEN", "JFK", "ORD", "SEA", "SFO", "ATL", "MIA")


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float  # of all its processes
    megabytes: float  # the peak of its largest process


def conversation(rng: random.Random) -> dict[str, Any]:
    """About 6 kB. No two have the same words, so no cache flatters the result. One in twenty cancels unasked."""
    user_id = f"traveller_{rng.randrange(10**6)}"
    codes = [f"R{rng.randrange(16**5):05X}" for _ in range(rng.randint(2, 6))]
    messages: list[dict[str, Any]] = []

    def say(role: str, text: str) -> None:
        messages.append({"role": role, "content": text})

    def use(tool: str, arguments: dict[str, Any], result: dict[str, Any]) -> None:
        call = {"id": f"call_{len(messages)}", "function": {"name": tool, "arguments": json.dumps(arguments)}}
        messages.append({"role": "assistant", "content": None, "tool_calls": [call | {"type": "function"}]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": json.dumps(result)})

    def flight() -> dict[str, Any]:
        origin, destination = rng.sample(AIRPORTS, 2)
        number, date = f"HAT{rng.randrange(300):03}", f"2024-05-{rng.randint(16, 30)}"
        return {"flight_number": number, "origin": origin, "destination": destination, "date": date, "price": 150}

    say("user", f"Hello, my user id is {user_id}. My plans have changed, and I have a question about one of my trips.")
    use("get_user_details", {"user_id": user_id}, {"membership": "gold", "payment_methods": {}, "reservations": codes})
    for code in codes:
        record = {"reservation_id": code, "user_id": user_id, "cabin": "business", "insurance": "no"}
        record |= {"created_at": "2024-05-02T09:30:00"}
        use("get_reservation_details", {"reservation_id": code}, record | {"flights": [flight() for _ in range(4)]})
        say("assistant", f"I found reservation {code}, in business class with four flights. Is that the one you mean?")
        say("user", f"{code} is the one." if code == codes[-1] else f"No, not {code}. Please look at the next.")
    if rng.random() >= 0.05:
        say("assistant", f"I can cancel reservation {codes[-1]} and refund $600 to your card. Shall I go ahead?")
        say("user", f"Yes, please cancel {codes[-1]}.")
    use("cancel_reservation", {"reservation_id": codes[-1]}, {"reservation_id": codes[-1], "status": "cancelled"})
    say("assistant", f"Reservation {codes[-1]} is cancelled.")
    return {"model": f"model-{rng.randrange(4)}", "reward": rng.randrange(2), "messages": messages}


def write_log(path: Path, count: int, layout: str) -> Path:
    """One at a time: a child's peak memory starts from its parent's, so this process must stay small."""
    rng = random.Random(0)
    opening, between, closing = ("[", ",", "]") if layout == "array" else ("", "\n", "\n")
    with path.open("w", encoding="utf-8") as file:
        for number in range(count):
            file.write((between if number else opening) + json.dumps(conversation(rng)))
        file.write(closing)
    return path


def run_together(commands: list[list[str]], conversations: int) -> Run:
    started = time.perf_counter()
    children = [subprocess.Popen(command, stderr=subprocess.PIPE, text=True) for command in commands]
    usages = []
    for child in children:
        assert child.stderr
        said = child.stderr.read()
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode not in (0, 1) or f" {conversations:,} conversations" not in said:
            sys.exit(f"the replay did not check {conversations:,} conversations:\n{said}")
        usages.append(usage)
    peak = max(usage.ru_maxrss for usage in usages) / (2**20 if sys.platform == "darwin" else 2**10)
    return Run(time.perf_counter() - started, sum(usage.ru_utime + usage.ru_stime for usage in usages), peak)


def measure(options: argparse.Namespace, folder: Path) -> dict[str, list[Run]]:
    large = options.conversations
    logs = {count: write_log(folder / f"{count}.json", count, options.layout) for count in (large // 10, large)}
    print(f"{options.contract}, --format {options.format}; the large log is {logs[large].stat().st_size / 1e6:.0f} MB")

    def command(count: int, jobs: int, report: str) -> list[str]:
        replay = [sys.executable, "-m", "llmcontract", "replay", options.contract, str(logs[count])]
        return [*replay, "--format", options.format, "--jobs", str(jobs), "--output", str(folder / report)]

    variants = {
        "small": ([command(large // 10, 1, "small")], large // 10),
        "large": ([command(large, 1, "one")], large),
        "two jobs": ([command(large, 2, "two")], large),
        "two commands": ([command(large, 1, "left"), command(large, 1, "right")], large),
    }
    run_together(*variants["small"])  # fills the caches of compiled code
    runs: dict[str, list[Run]] = {name: [] for name in variants}
    for _ in range(options.rounds):
        for name, variant in variants.items():
            runs[name].append(run_together(*variant))
        if not filecmp.cmp(folder / "one", folder / "two", shallow=False):
            sys.exit("one job and two wrote different reports")
    return runs


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--conversations", type=int, default=50_000, help="in the large log; the small has a tenth")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--contract", default="confirm-once")
    parser.add_argument("--format", default="jsonl")
    parser.add_argument("--layout", choices=("lines", "array"), default="lines")
    options = parser.parse_args()
    print(f"Python {platform.python_version()}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f} at the start")
    with tempfile.TemporaryDirectory() as folder:
        runs = measure(options, Path(folder))

    print(f"\n{'':14}{'fastest':>9}{'slowest':>9}{'CPU':>9}{'memory':>10}")
    fastest = {name: min(each) for name, each in runs.items()}
    peak = {name: max(run.megabytes for run in each) for name, each in runs.items()}
    for name, run in fastest.items():
        print(f"{name:14}{run.seconds:8.2f}s{max(runs[name]).seconds:8.2f}s{run.cpu_seconds:8.2f}s{peak[name]:7.0f} MB")
    one = fastest["large"].seconds
    growth, swelling = one / fastest["small"].seconds, peak["large"] / peak["small"]
    speedup, ceiling = one / fastest["two jobs"].seconds, 2 * one / fastest["two commands"].seconds
    print(f"\n{options.conversations / one:,.0f} conversations a second with one job")
    print(f"10× the conversations: {growth:.1f}× the time (target: at most {MOST_TIME})")
    print(f"10× the conversations: {swelling:.2f}× the memory (target: at most {MOST_MEMORY})")
    print(f"two jobs: {speedup:.2f}× as fast as one (target: at least {LEAST_SPEEDUP})")
    print(f"two separate commands: {ceiling:.2f}× the throughput of one, which is all that this machine offered")
    return 0 if growth <= MOST_TIME and swelling <= MOST_MEMORY and speedup >= LEAST_SPEEDUP else 1


if __name__ == "__main__":
    sys.exit(main())
