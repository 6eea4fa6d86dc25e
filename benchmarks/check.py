"""`llmcontract check` against just loading the contract, each in a fresh process. The target is 3× at most.

Neither uses a cache of compiled contracts.

python benchmarks/check.py [CONTRACT] [ROUNDS]
"""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time

TARGET = 3


def timed(command, environment):
    """Seconds on the clock, and of processor time."""
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True, env=environment, check=True)
    elapsed, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    assert "not decided" not in done.stdout, done.stdout  # giving up early would be no achievement
    return elapsed, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main(contract="tau2-airline", rounds=11):
    commands = {
        "load": [sys.executable, "-c", "import sys, llmcontract; llmcontract.Contract.load(sys.argv[1])", contract],
        "check": [sys.executable, "-m", "llmcontract", "check", contract],
    }
    samples = {name: [] for name in commands}
    with tempfile.TemporaryDirectory() as folder:
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
        for number in range(int(rounds) + 1):  # the first compiles Python's own bytecode
            environment |= {"PYTHONPYCACHEPREFIX": f"{folder}/pyc", "XDG_CACHE_HOME": f"{folder}/{number}"}
            for name, command in commands.items():
                samples[name].append(timed(command, environment))
    medians = {name: [*map(statistics.median, zip(*times[1:], strict=True))] for name, times in samples.items()}
    base, base_cpu = medians["load"]
    for name, (elapsed, cpu) in medians.items():
        print(f"{name:5} {elapsed * 1000:5.0f} ms  {elapsed / base:.2f}×  (processor time {cpu / base_cpu:.2f}×)")
    return int(medians["check"][0] > TARGET * base)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
