"""Small talk beside a yes. "Yes. Nobody lives there now" agrees, although "nobody" negates.

A remark is a statement, a question or an errand that touches neither the decision nor the terms of the proposal.
Anything that might is left in the turn, to be judged with the rest. The firmer the yes, the more counts as a remark.
"""

from collections.abc import Iterator
from itertools import pairwise

from llmcontract.projection.consent import reply_words as said
from llmcontract.projection.consent.lexicon import PAUSE, QUERY, WORD, Token
from llmcontract.projection.consent.proposal import Proposal
from llmcontract.projection.consent.reply import (
    AGREEMENT,
    BOUNDARY,
    SAYS_NOTHING_MORE,
    VERBS,
    opens_clause,
    split_sentences,
)

_SETS_TERMS = frozenset({said.IF, said.STOP, said.HALT, said.PICK, said.FOREIGN})
_MATTERS_AFTER_AN_ORDER = _SETS_TERMS | {said.OBJECT, said.USE, said.CAN_YOU, said.PLEASE, said.YES, said.GO}
_ALWAYS_MATTERS = _MATTERS_AFTER_AN_ORDER | AGREEMENT | {
    said.BUT, said.NO, said.HEDGE, said.SHRUG, said.WORRY, said.MEANS, said.WANT, said.LOOK, said.SAID, said.HEARD,
}  # fmt: skip
_MATTERS_ABOUT_THE_DEAL = frozenset({said.NOT, said.ONLY, said.LATER, said.INSTEAD, said.FIRST, said.WHEN})
_QUALIFIES = _MATTERS_ABOUT_THE_DEAL | _ALWAYS_MATTERS
_NEVER_AN_ERRAND = frozenset({said.FIRST, said.BUT, said.ONLY, said.WORRY, said.INSTEAD, said.NOT, said.STOP, said.GO})
_GIVES_IN = AGREEMENT | {said.RESIGNED, said.HEARD}
_LEAD_INS = (said.FILLER, said.AND)
_SHORTEST = 3  # tokens


def without_remarks(tokens: list[Token], proposal: Proposal) -> list[Token]:
    kept: list[Token] = []
    is_ordered = False
    for sentence in split_sentences(tokens):
        if sentence[-1][0] is QUERY:
            kept += [] if kept and _is_a_side_question(sentence, proposal, is_ordered) else sentence
            continue
        if is_ordered and _is_a_side_condition(sentence):
            continue
        sentence = _without_concession(sentence)
        is_ordered = is_ordered or _gives_an_order(sentence, proposal)
        if is_ordered:
            sentence = _without_errand(sentence)
        clauses = [clause for clause in _clauses(sentence) if not _is_a_remark(clause[:-1], proposal, is_ordered)]
        if clauses:
            kept += [token for clause in clauses for token in clause][:-1] + sentence[-1:]
    return kept


def _gives_an_order(sentence: list[Token], proposal: Proposal) -> bool:
    """As "go ahead", "yes please" and "yes, cancel the order" do, and a mere "yes" or "sounds good" does not."""
    has_yes = False
    for place, (cue, words) in enumerate(sentence):
        has_yes = has_yes or cue is said.YES
        orders = cue is said.GO or (has_yes and (cue is said.PLEASE or (cue in VERBS and proposal.proposes(words))))
        if orders and opens_clause(sentence, place):
            return True
    return False


def _without_concession(sentence: list[Token]) -> list[Token]:
    """In "I'd rather not pay, but go ahead" and "it's slow, but I understand", the complaint gives way."""
    but = next((place for place, (_, words) in enumerate(sentence) if words == "but"), 0)
    if not but:
        return sentence
    complaint, rest = sentence[:but], dict(sentence[but + 1 :])
    if _GIVES_IN.isdisjoint(rest) or not rest.keys() <= SAYS_NOTHING_MORE | {said.HEARD, said.WANT}:
        return sentence
    start = next((place for place, (cue, _) in enumerate(complaint) if cue not in SAYS_NOTHING_MORE), but)
    opening = complaint[start:][:2]
    is_a_statement = [words for _, words in opening] == ["not", "what"] or any(
        cue is said.LINK or cue is said.SUBJECT or words in said.COMPLAINS for cue, words in opening[:1]
    )
    # Unless it ends in a yes, "I don't want that, but that's fine" is a polite no.
    may_refuse = not (said.GO in rest or said.YES in rest) and any(
        cue in (said.NOT, said.STOP, said.WORRY, said.INSTEAD) or (cue in VERBS and before is not said.PLAIN)
        for (before, _), (cue, _) in pairwise(complaint)
    )
    if (
        may_refuse
        or any(cue is PAUSE for cue, _ in complaint[start:-1])
        or not is_a_statement
        or any((cue in _SETS_TERMS and words != "rather not") or cue is said.FIRST for cue, words in complaint)
        or any(_is_about_deciding(words) for _, words in complaint)
    ):
        return sentence
    ending = sentence[-1:] if AGREEMENT.isdisjoint(rest) else sentence[but + 1 :]
    return [token for token in complaint[:start] if token[0] is not said.THAT] + ending


def _is_a_side_condition(sentence: list[Token]) -> bool:
    """A wish, or a plan for a mishap: "if anything fails, stop". "If the tests fail, stop" may come beforehand."""
    cues = dict(sentence)
    if cues.get(said.IF) != "if" or not cues.keys().isdisjoint((said.WORRY, said.FIRST, said.NOT, said.LATER)):
        return False
    if any(words != "need" and _is_about_deciding(words) for _, words in sentence):
        return False
    if cues.get(said.GOOD, "").endswith(said.WISHES) and " be " in cues[said.GOOD]:
        return cues.keys().isdisjoint(_NEVER_AN_ERRAND | {said.MEANS, said.HALT})
    condition = [words for _, words in next(_clauses(sentence))]
    if condition[:4] == ["if", "you", "need", "my"]:
        return said.LINK in cues  # and here it is
    return condition[0] == "if" and condition[1] in said.WHATEVER_IT_IS and not said.MISHAPS.isdisjoint(condition)


def _without_errand(sentence: list[Token]) -> list[Token]:
    """Drops "and send me a receipt if there is one"."""
    for place, (cue, words) in enumerate(sentence):
        if cue is said.LOOK and words.endswith(" me") and opens_clause(sentence, place):
            errand = sentence[place:]
            is_paperwork = any(words in said.PAPERWORK for _, words in errand[:5])
            has_terms = any(
                cue in _NEVER_AN_ERRAND or (cue is said.IF and following not in said.IF_IT_COMES_TO_THAT)
                for (cue, _), (_, following) in pairwise(errand)
            )
            return sentence[:place] + sentence[-1:] if is_paperwork and not has_terms else sentence
    return sentence


def _clauses(sentence: list[Token]) -> Iterator[list[Token]]:
    """Each with the mark that ends it."""
    start = 0
    for end, (cue, _) in enumerate(sentence, 1):
        if cue in BOUNDARY:
            yield sentence[start:end]
            start = end


def _is_a_remark(clause: list[Token], proposal: Proposal, is_ordered: bool) -> bool:
    while clause and clause[0][0] in _LEAD_INS:
        clause = clause[1:]
    if len(clause) < _SHORTEST or not _has_its_own_subject(clause, is_ordered):
        return False
    matters = _MATTERS_AFTER_AN_ORDER if is_ordered else _ALWAYS_MATTERS
    if any(cue in matters or _is_about_deciding(words) for cue, words in clause):
        return False
    qualifies = clause[0][0] in _ALWAYS_MATTERS or any(
        cue in _QUALIFIES or (cue is WORD and _is_a_figure(words)) for cue, words in clause[1:]
    )
    if is_ordered and qualifies and not any(cue is WORD for cue, _ in clause):
        return False  # with no topic of its own, "I'm not sure" is about the proposal
    if is_ordered:  # neither "this year" nor "won't be hiking" points at the proposal
        clause = [
            token
            for token, (following, _) in pairwise([*clause, (PAUSE, "")])
            if following is not WORD or token[1] not in said.LEAD_UP_TO_A_TOPIC
        ]
    return not qualifies or not any(_is_about_the_deal(token, proposal) for token in clause)


def _is_a_figure(word: str) -> bool:
    return word in said.NUMBERS or any(map(str.isdigit, word))


def _is_about_deciding(words: str) -> bool:
    return any(word.startswith(said.ABOUT_DECIDING) for word in words.split())


def _is_about_the_deal(token: Token, proposal: Proposal) -> bool:
    cue, words = token
    if words in said.DECIDING or cue is said.MEANS or cue is said.WORRY or cue is said.UNDO:
        return True
    if cue is WORD or cue is said.LATER:
        return words[0] in "$€£#" or _names_a_term(words, proposal)
    if cue in VERBS:
        return words in said.PAYING or proposal.proposes(words)
    if cue is said.WANT or cue is said.HEDGE:
        return words not in said.MUSING
    return cue is said.THAT or words in ("you", "your", "actually", "instead", "should be")


def _has_its_own_subject(clause: list[Token], is_ordered: bool) -> bool:
    """A statement, and not a command or a fragment. "It is" and "that was" would describe the proposal."""
    (cue, words), (following, _) = clause[:2]
    if cue is said.THAT:
        return following is WORD
    if words == "the":  # only in a story: "the date is May 25" corrects the proposal
        return is_ordered and any(word in said.IN_THE_PAST or word in ("never", "said") for _, word in clause)
    if is_ordered and words in said.ALSO_SUBJECTS:
        return True
    is_named = cue is WORD and following in (said.NOT, said.LINK)
    return is_named or words in said.SUBJECTS or words.startswith(("i ", "we ")) or words in ("a", "an")


def _names_a_term(word: str, proposal: Proposal) -> bool:
    return len(word) > 3 and proposal.has(word)


def _is_a_side_question(sentence: list[Token], proposal: Proposal, is_ordered: bool) -> bool:
    """As "what's the weather like there?" and "when will it arrive?" are, and "is it final?" is not."""
    cues = dict(sentence)
    opening = " ".join(words for cue, words in sentence[:5] if cue not in _LEAD_INS and cue is not PAUSE)
    if opening.startswith(said.WHAT_COMES_NEXT) or (is_ordered and opening.startswith(said.CURIOUS)):
        return cues.keys().isdisjoint(_SETS_TERMS | _NEVER_AN_ERRAND | {said.UNDO, said.HEDGE}) and not any(
            words in said.COSTING or _is_a_figure(words) or (words != "need" and _is_about_deciding(words))
            for _, words in sentence
        )
    topics = [words for cue, words in sentence if cue is WORD]
    return (
        len(topics) > 1
        and not any(
            cue in _QUALIFIES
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
