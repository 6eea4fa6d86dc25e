"""Replay and evaluation give the published answers on the public traces."""

import json

from replay_support import cli


def test_confirm_once_finds_exactly_the_published_first_violations(shared):
    expected = json.loads((shared / "expected/confirm-once.json").read_text())["hits"]
    assert len(expected) == 6
    for name, hits in expected.items():
        done = cli("replay", "confirm-once", shared / "traces" / name, "--format", "jsonl")
        found = [[line["index"], line["violations"][0]["message_index"]] for line in done.lines if line["violations"]]
        assert (found, done.code) == (hits, 1 if hits else 0), name
