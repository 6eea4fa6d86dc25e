"""Finds the words with which a user refuses or withdraws. They outweigh any yes in the same turn."""

from llmcontract.projection.consent import reply_words as said
from llmcontract.projection.consent.lexicon import QUERY, WORD, Token
from llmcontract.projection.consent.proposal import CONSENT, Proposal
from llmcontract.projection.consent.reply import (
    AGREEMENT,
    BOUNDARY,
    CLAUSE_ENDS,
    COURTESY,
    OPENERS,
    SHORT_TURN,
    VERBS,
    clause_after,
    is_bare_command,
    opens_clause,
    split_sentences,
)

CUES = frozenset({said.NO, said.NOT, said.STOP, said.HALT, said.UNDO})

# After these, "no" is an answer; before a noun ("no insurance") it is a detail.
_AFTER_NO = CLAUSE_ENDS | CUES | {said.THAT, said.HARMLESS, said.INSTEAD, said.ACTION, said.SUBJECT, said.PREPOSITION}
_ASIDE = 8  # tokens: a question or an if-sentence any shorter ("can you stop?") is still a refusal


def find(tokens: list[Token], proposal: Proposal) -> str:
    if len(tokens) <= 2 * SHORT_TURN:
        return _find(tokens, proposal)
    # A long turn also asks questions and plans for other cases ("if it fails, stop"), where these words refuse nothing.
    for sentence in split_sentences(tokens):
        is_aside = len(sentence) > _ASIDE and (sentence[-1][0] is QUERY or sentence[0][0] is said.IF)
        if not is_aside and (words := _find(sentence, proposal)):
            return words
    return ""


def _find(tokens: list[Token], proposal: Proposal) -> str:
    for place, (cue, words) in enumerate(tokens):
        if cue not in CUES:
            continue
        following = tokens[place + 1]
        if cue is said.STOP:
            refuses = (words, following[1]) != ("no way", "to")
        elif cue is said.NOT:
            words = _negated(tokens, place)
            refuses = bool(words)
        elif not opens_clause(tokens, place):
            refuses = False
        elif cue is said.NO:
            refuses = following[0] in _AFTER_NO
        elif cue is said.HALT:
            refuses = _halts(words, following[0], proposal)
        else:
            refuses = words in said.BACKING_OUT and _backs_out(tokens, place, proposal)
        if refuses:
            return words
    return ""


def _halts(words: str, following: str, proposal: Proposal) -> bool:
    if words in said.NO_THANKS:
        return following in CLAUSE_ENDS  # "I'm fine" refuses; "I'm fine paying that" does not
    # "Stop it" agrees to "shall I stop the server?". A lone "stop" is always meant for the assistant.
    return following in BOUNDARY or words == "wait" or not proposal.proposes(words)


def _backs_out(tokens: list[Token], place: int, proposal: Proposal) -> bool:
    """A lone "cancel" is a button that means no. "Cancel it" means no unless cancelling is what was proposed."""
    verb, following = tokens[place][1], tokens[place + 1][1]
    if len(tokens) == 2 or (verb, following) == ("cancel", "that") and is_bare_command(tokens, place):
        return verb == "cancel" or not proposal.proposes(verb)
    return is_bare_command(tokens, place) and not proposal.proposes(verb) and proposal.does(CONSENT)


def _negated(tokens: list[Token], place: int) -> str:
    """Refusals such as "don't", "not okay", "I don't want it" and "don't send it"; but not "don't cc Bob"."""
    words = tokens[place][1]
    rest = clause_after(tokens, place)
    if all(cue in COURTESY for cue, _ in rest):
        is_idiom = place and tokens[place - 1][1] in ("if", "or")
        return "" if is_idiom else words
    for offset, (cue, following) in enumerate(rest[:6], place + 1):
        if cue in AGREEMENT or following in said.CONSENTING:
            return f"{words} {following}"
        if (cue in VERBS or following in said.WILLING) and is_bare_command(tokens, offset):
            return f"{words} {following}"
        if cue in OPENERS or (cue is WORD and following not in said.WILLING):
            break
    return ""
