"""Decides which of the five kinds a turn is."""

from typing import NamedTuple

KINDS = ("confirms", "declines", "requests", "informs", "unclear")


class Reading(NamedTuple):
    kind: str
    words: str = ""


def classify(text: str, proposal: str = "") -> Reading:
    """Reads only the plainest replies; anything else is unclear."""
    words = text[:200].lower().replace(",", " ").replace(".", " ").replace("!", " ").split()
    if words[:1] == ["no"]:
        return Reading("declines", "no")
    if proposal and words[:1] == ["yes"] and {"if", "but", "not", "wait"}.isdisjoint(words):
        return Reading("confirms", "yes")
    return Reading("unclear")
