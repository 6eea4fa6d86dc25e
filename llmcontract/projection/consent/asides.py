"""Clauses that explain, concede or reminisce. A negation or a hedge inside one says nothing about the decision."""

from llmcontract.projection.consent import reply_words as said
from llmcontract.projection.consent.lexicon import Token
from llmcontract.projection.consent.reply import BOUNDARY

_MUTED = frozenset({said.NOT, said.HEDGE, said.WHEN, said.FIRST, said.LATER, said.ONLY, said.UNDO, said.HALT})
_ENDS = BOUNDARY | {said.BUT, said.IF, said.GO, said.YES, said.THEN, said.PLEASE, said.STOP, said.INSTEAD}


def mute(tokens: list[Token]) -> None:
    """Takes the force out of "even if I don't get a refund" and "since it's under $100"."""
    start = None
    for place, (cue, words) in enumerate(tokens):
        if cue is said.ASIDE:
            start = place + (tokens[place + 1][1] == "that")
        elif start is None:
            continue
        elif cue in _ENDS or words == "so" or (place > start + 2 and _opens_a_decision(words)):
            start = None  # the main clause has begun, perhaps with no comma: "since there's a fee I don't want it"
        elif cue in _MUTED:
            tokens[place] = (said.HARMLESS, words)


def _opens_a_decision(words: str) -> bool:
    return words in ("i", "we") or words.startswith(("i ", "i'", "we ", "we'", "let", "don't"))
