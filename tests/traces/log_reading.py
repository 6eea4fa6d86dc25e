"""Reading a log that a test has just made up."""

import tempfile
from pathlib import Path

from log_writers import document

from llmcontract.traces import read_conversations


def read(log, format=None):
    """The conversations in bytes or a JSON value, and the problems, each without the file's name."""
    problems = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "a log é.json")
        path.write_bytes(log if isinstance(log, bytes) else document(log))
        found = list(read_conversations(path, format=format, on_error=problems.append))
    assert all(str(problem).startswith(f"{path}: ") for problem in problems)
    return [one._replace(file="", line=None) for one in found], [str(one).removeprefix(f"{path}: ") for one in problems]


def read_all(log, format=None):
    found, problems = read(log, format)
    assert problems == []
    return found


def read_one(log, format=None):
    [conversation] = read_all(log, format)
    return conversation


def outline(log):
    """Each observation as its source, and its tool if it is a call or else its text."""
    return [(seen.source, seen.tool if seen.source == "call" else seen.text) for seen in read_one(log).observations]
