"""Programs that read version 1 of a JSON report keep finding its fields."""

import json

import pytest
from conftest import ROOT
from replay_support import cli


def fields(value, path=""):
    """The path and type of each value."""
    if isinstance(value, dict | list):
        inside = value.items() if isinstance(value, dict) else enumerate(value)
        return {field for key, inner in inside for field in fields(inner, f"{path}/{key}")}
    return {(path, type(value).__name__)}


@pytest.mark.parametrize(
    ("command", "options"),
    [("replay", ("--by", "format")), ("evaluate", ("--labels", "tests/samples/labels-v1.csv", "--min-recall", 1))],
)
def test_no_field_of_version_1_is_lost(command, options, monkeypatch):
    monkeypatch.chdir(ROOT)
    sample = json.loads((ROOT / f"tests/samples/{command}-v1.json").read_text(encoding="utf-8"))
    report = cli(command, "confirm-once", "examples/conversations.jsonl", "--format", "json", *options).json
    assert report["version"] == 1 and fields(sample) - fields(report) == set()
