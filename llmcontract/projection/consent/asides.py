"""Clauses that explain, concede or restate. A negation or a hedge inside one says nothing about the decision."""

from llmcontract.projection.consent import reply_words as said
from llmcontract.projection.consent.lexicon import WORD, Token
from llmcontract.projection.consent.proposal import Proposal
from llmcontract.projection.consent.reply import BOUNDARY, clause_after

_MUTED = frozenset({said.NOT, said.HEDGE, said.WHEN, said.FIRST, said.LATER, said.ONLY, said.UNDO, said.HALT})
_ENDS = BOUNDARY | {said.BUT, said.IF, said.GO, said.YES, said.THEN, said.PLEASE, said.STOP, said.INSTEAD}
_PRESERVING = frozenset({"don't", "without", "keep", "make sure", "ensure", "no changes"})
_ABOUT_CHANGE = frozenset(
    {"change", "changing", "touch", "stay", "stays", "remain", "remains", "same", "unchanged", "or"}
)
_GLUE = frozenset({said.PLAIN, said.AND, said.THAT, said.PREPOSITION, said.PLEASE})
MAY_RESTATE = frozenset({said.NOT, said.INSTEAD, said.UNDO, said.WHEN, said.HARMLESS})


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
        elif cue is WORD and words[0].isdigit() and words.isalnum():  # "since I booked it 10 hours ago"
            tokens[place] = (said.PLAIN, words)


def mute_restatements(tokens: list[Token], proposal: Proposal) -> None:
    """ "But don't change the dates" amends nothing if the assistant has said that the dates stay the same."""
    for place, (_, words) in enumerate(tokens):
        if words not in _PRESERVING:
            continue
        rest = clause_after(tokens, place)
        if words not in ("keep", "no changes") and not any(word in _ABOUT_CHANGE for _, word in rest):
            continue
        things = [word for cue, word in rest if cue not in _GLUE and word not in _ABOUT_CHANGE]
        if (
            things
            and all(cue in _GLUE or cue in (WORD, said.MEANS) or word in _ABOUT_CHANGE for cue, word in rest)
            and proposal.leaves_unchanged(things)
        ):
            start = place
            while start and (tokens[start - 1][0] is said.PLEASE or tokens[start - 1][1] == "but"):
                start -= 1
            tokens[start : place + len(rest) + 1] = [(said.FILLER, "")] * (place + len(rest) + 1 - start)


def _opens_a_decision(words: str) -> bool:
    return words in ("i", "we") or words.startswith(("i ", "i'", "we ", "we'", "let", "don't"))
