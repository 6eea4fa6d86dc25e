"""The classifier's answer."""

from typing import NamedTuple

CONFIRMS, DECLINES, REQUESTS, INFORMS, UNCLEAR = KINDS = ("confirms", "declines", "requests", "informs", "unclear")


class Reading(NamedTuple):
    kind: str  # one of KINDS
    words: str = ""  # the words that decided it, in lower case; empty if none did
