"""Reads the tables of replies beside this file."""

from pathlib import Path

ENDS_AGREEMENT = ("declines", "requests", "unclear")


def cases(name):
    """Gives (what the assistant said, the reply, the kinds that would be right)."""
    proposal = ""
    for line in Path(__file__).with_name(name).read_text(encoding="utf-8").splitlines():
        if line.startswith(">"):
            proposal = line[1:].strip().replace("\\n", "\n")
        elif line and not line.startswith("#"):
            kind, replies = line.split(": ", 1)
            for reply in replies.split(" | "):
                yield proposal, reply.replace("\\n", "\n"), ENDS_AGREEMENT if kind == "not" else (kind,)
