"""Writing small logs, and running the command line in this process."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple

from llmcontract.cli.app import run


class Done(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def lines(self):
        return [json.loads(line) for line in self.out.splitlines()]

    @property
    def json(self):
        return json.loads(self.out)


def cli(*arguments):
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        code = run([str(argument) for argument in arguments])
    return Done(code, out.getvalue(), err.getvalue())


def user(text):
    return {"role": "user", "content": text}


def says(text):
    return {"role": "assistant", "content": text}


def call(tool, **args):
    function = {"name": tool, "arguments": json.dumps(args)}
    return {"role": "assistant", "tool_calls": [{"id": "c", "type": "function", "function": function}]}


def result(text="ok"):
    return {"role": "tool", "tool_call_id": "c", "content": text}


GOOD = [user("Cancel A1."), says("Cancel A1?"), user("Yes."), call("cancel_reservation", id="A1"), result()]
BAD = [user("What is A1?"), call("cancel_reservation", id="A1"), result(), says("It is gone.")]


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")
    return path


def write_log(path, *conversations):
    """Each conversation is its messages, or a record that holds them."""
    return write_lines(path, [each if isinstance(each, dict) else {"messages": each} for each in conversations])


def write_contract(path, text):
    path.write_text(text, encoding="utf-8")
    return path
