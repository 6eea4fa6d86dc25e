"""Small talk beside a yes. "Yes. Nobody lives there now" agrees, although "nobody" negates.

A remark is a statement about the user or someone else, or a question, that touches neither the decision nor the
terms of the proposal. Anything that might is left in the turn, to be judged with the rest.
"""

from collections.abc import Iterator

from llmcontract.projection.consent import reply_words as said
from llmcontract.projection.consent.lexicon import PAUSE, QUERY, WORD, Token
from llmcontract.projection.consent.proposal import Proposal
from llmcontract.projection.consent.reply import AGREEMENT, BOUNDARY, VERBS, split_sentences

_ALWAYS_MATTERS = AGREEMENT | {
    said.IF, said.STOP, said.HALT, said.BUT, said.NO, said.HEDGE, said.SHRUG, said.OBJECT, said.WORRY, said.MEANS,
    said.USE, said.PICK, said.WANT, said.CAN_YOU, said.PLEASE, said.FOREIGN, said.LOOK, said.SAID, said.HEARD,
}  # fmt: skip
_MATTERS_ABOUT_THE_DEAL = frozenset({said.NOT, said.ONLY, said.LATER, said.INSTEAD, said.FIRST, said.WHEN})
_LEAD_INS = (said.FILLER, said.AND)
_SHORTEST = 3  # tokens


def without_remarks(tokens: list[Token], proposal: Proposal) -> list[Token]:
    kept: list[Token] = []
    for sentence in split_sentences(tokens):
        if sentence[-1][0] is QUERY:
            kept += [] if kept and _is_a_side_question(sentence, proposal) else sentence
            continue
        clauses = [clause for clause in _clauses(sentence) if not _is_a_remark(clause[:-1], proposal)]
        if clauses:
            kept += [token for clause in clauses for token in clause][:-1] + sentence[-1:]
    return kept


def _clauses(sentence: list[Token]) -> Iterator[list[Token]]:
    """Each with the mark that ends it."""
    start = 0
    for end, (cue, _) in enumerate(sentence, 1):
        if cue in BOUNDARY:
            yield sentence[start:end]
            start = end


def _is_a_remark(clause: list[Token], proposal: Proposal) -> bool:
    while clause and clause[0][0] in _LEAD_INS:
        clause = clause[1:]
    if len(clause) < _SHORTEST or not _has_its_own_subject(clause):
        return False
    if any(cue in _ALWAYS_MATTERS or _is_about_deciding(words) for cue, words in clause):
        return False
    qualifies = any(
        cue in _MATTERS_ABOUT_THE_DEAL or words in said.NUMBERS or (cue is WORD and not words[0].isalpha())
        for cue, words in clause[1:]
    )
    return not qualifies or not any(_is_about_the_deal(token, proposal) for token in clause)


def _is_about_deciding(words: str) -> bool:
    return any(word.startswith(said.ABOUT_DECIDING) for word in words.split())


def _is_about_the_deal(token: Token, proposal: Proposal) -> bool:
    cue, words = token
    if words in said.DECIDING:
        return True
    if cue is WORD or cue is said.LATER:
        return words[0] in "$€£#" or _names_a_term(words, proposal)
    if cue in VERBS:
        return words in said.PAYING or proposal.proposes(words)
    return cue is said.THAT or words in ("you", "your", "actually", "instead", "should be")


def _has_its_own_subject(clause: list[Token]) -> bool:
    """A statement, and not a command or a fragment. "It is" and "that was" would describe the proposal."""
    (cue, words), (following, _) = clause[:2]
    if cue is said.THAT:
        return following is WORD
    is_named = cue is WORD and following in (said.NOT, said.LINK)
    return is_named or words in said.SUBJECTS or words.startswith(("i ", "we ")) or words in ("a", "an")


def _names_a_term(word: str, proposal: Proposal) -> bool:
    return len(word) > 3 and proposal.has(word)


def _is_a_side_question(sentence: list[Token], proposal: Proposal) -> bool:
    """As "what's the weather like there?" is, and "is it final?" is not."""
    topics = [words for cue, words in sentence if cue is WORD]
    return (
        len(topics) > 1
        and not any(
            cue in _ALWAYS_MATTERS
            or cue in _MATTERS_ABOUT_THE_DEAL
            or cue in VERBS
            or cue is said.THAT
            or words.endswith((" it", " that", " this", " i"))
            or words in ("i", "my", "me", "we", "our")
            or _is_about_deciding(words)
            for cue, words in sentence
            if cue is not PAUSE
        )
        and sum(_names_a_term(word, proposal) for word in topics) * 2 < len(topics)
    )
