"""Fuzzes every log reader: on any bytes the outcome is conversations or a LogError.

python tests/fuzz/fuzz_logs.py -max_total_time=600 [CORPUS_FOLDER]
"""

import contextlib
import gzip
import io
import json
import pickle
import random
import sys
import tempfile
from pathlib import Path

import atheris

sys.path.insert(0, str(Path(__file__).parents[1] / "traces"))
import log_writers

with atheris.instrument_imports(include=["llmcontract"]):
    from llmcontract.errors import LogError
    from llmcontract.traces import framing, observations_of, read_conversations

SHORT = (*log_writers.STEPS[:2], log_writers.STEPS[-1])
SEEDS = [data for _, data in log_writers.LOGS.values()]
SEEDS += [log_writers.lines(log_writers.mcp()), log_writers.document(log_writers.spans(SHORT)), gzip.compress(SEEDS[0])]
ODD_VALUES = (
    None,
    True,
    0,
    -1,
    1.5,
    10**400,
    float("nan"),
    "",
    "user",
    "{",
    "\ud800",
    [],
    {},
    [[]],
    [{}],
    [None],
    ["a"],
)
# Every short string in the readers, so that mutations reach the branches that no seed does.
WORDS = sorted(
    {
        word
        for source in Path(framing.__file__).parent.rglob("*.py")
        for word in source.read_text(encoding="utf-8").split('"')
        if 0 < len(word) < 45 and " " not in word and "\n" not in word
    }
)


def check(data):
    framing.BLOCK_BYTES = 512 if len(data) % 2 else 2**20
    sys.stdin = io.TextIOWrapper(io.BytesIO(data))
    for conversation in read_conversations("-", on_error=lambda error: str(error).encode()):
        json.dumps(conversation.meta, allow_nan=False)
        assert isinstance(conversation.id, str)
        check_observations(pickle.loads(pickle.dumps(conversation)).observations)
    try:
        message = json.loads(data.split(b"\n")[0])
    except (ValueError, RecursionError):
        return
    with contextlib.suppress(LogError):
        check_observations(observations_of(message))


def check_observations(observations):
    for seen in observations:
        assert isinstance(seen.text, str) and isinstance(seen.tool, str) and isinstance(seen.id, str | None)
        assert isinstance(seen.args, dict | str | None) and isinstance(seen.at, float | None)
        assert seen.source != "call" or (seen.tool and seen.id)


def mutate(data, max_size, seed):
    """Mostly changes one value of the JSON, since a changed byte seldom gets past the parser."""
    rng = random.Random(seed)
    try:
        records = [json.loads(line) for line in data.splitlines()]
    except (ValueError, RecursionError):
        records = []
    if not records or rng.random() < 0.15:
        return atheris.Mutate(data, max_size)
    places, stack = [], [records]
    while stack:
        holder = stack.pop()
        for key in list(holder) if isinstance(holder, dict) else range(len(holder)):
            places.append((holder, key))
            stack += [holder[key]] if isinstance(holder[key], dict | list) else []
    (holder, key), (other, other_key) = rng.choice(places), rng.choice(places)
    copied = json.dumps(other[other_key])
    value = rng.choice([rng.choice(ODD_VALUES), rng.choice(WORDS), copied, json.loads(copied)])
    if rng.random() < 0.2:
        del holder[key]
    else:
        holder[rng.choice(WORDS) if isinstance(holder, dict) and rng.random() < 0.4 else key] = value
    return "\n".join(map(json.dumps, records)).encode()[:max_size]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as seeds:
        for number, seed in enumerate(SEEDS):
            Path(seeds, str(number)).write_bytes(seed)
        atheris.Setup(
            [sys.argv[0], "-timeout=10", "-rss_limit_mb=1024", *sys.argv[1:], seeds], check, custom_mutator=mutate
        )
        atheris.Fuzz()
