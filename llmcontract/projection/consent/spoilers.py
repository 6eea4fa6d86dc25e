"""Finds what keeps a yes from being consent.

Whatever stands beside the agreement is suspect: a condition, hedge, negation or amendment there spoils it, unless it
only repeats the proposal. Further off, where a long turn has moved on to other matters, little does.
"""

from llmcontract.projection.consent import reply_words as said
from llmcontract.projection.consent.agreement import Agreement
from llmcontract.projection.consent.amendments import AMENDMENTS
from llmcontract.projection.consent.doubts import DOUBTS, defers, precedes_the_action
from llmcontract.projection.consent.lexicon import PAUSE, QUERY, Token
from llmcontract.projection.consent.proposal import Proposal
from llmcontract.projection.consent.reading import DECLINES, REQUESTS, UNCLEAR, Reading
from llmcontract.projection.consent.reply import (
    LONG_TURN,
    SAYS_NOTHING_MORE,
    SHORT_TURN,
    VERBS,
    opens_clause,
)
from llmcontract.projection.consent.sentence import Sentence

_BEFORE_ALSO = frozenset({PAUSE, said.AND, said.FILLER, said.SUBJECT, said.CAN_YOU, said.PLEASE, said.HARMLESS})
_INDEFINITE = frozenset({said.IF, said.WHEN, said.HEDGE, said.FIRST, said.NOT, said.FOREIGN, said.ASKS, QUERY})


def find(agreement: Agreement, sentences: list[list[Token]], proposal: Proposal) -> Reading | None:
    """What the turn is instead of consent, if something spoils the agreement."""
    length = sum(map(len, sentences))
    is_short = length <= SHORT_TURN
    is_settled = length > LONG_TURN and any(
        cue is said.GO or cue in VERBS for tokens in sentences[agreement.sentence :][:2] for cue, _ in tokens
    )
    beside = 2  # the agreement's sentence, and the next one that says anything
    moved_on = False
    for number, tokens in enumerate(sentences):
        cues = dict(tokens)
        is_own, tells = number == agreement.sentence, number in agreement.told_in
        moved_on = moved_on or (number > agreement.sentence and _changes_subject(tokens))
        if number < agreement.sentence:
            found = _before(agreement, tokens, is_short, proposal)
        elif (beside > 0 or is_short) and not moved_on:
            place = agreement.place if is_own else -1
            found = _beside(Sentence(tokens, cues, place, is_own or tells, is_short, agreement, proposal))
            beside -= is_own or not SAYS_NOTHING_MORE.issuperset(cues)
        else:
            found = _far(tokens, tells, is_settled)
        if found:
            return found
    return None


def _changes_subject(tokens: list[Token]) -> bool:
    """As "Also, ...", "Actually, I also wanted to ask" and "However, could you also..." do."""
    for cue, words in tokens[:5]:
        if cue is said.ALSO or "also" in words:
            return True
        if cue not in _BEFORE_ALSO and words not in ("actually", "however"):
            break
    return False


def _before(agreement: Agreement, tokens: list[Token], is_short: bool, proposal: Proposal) -> Reading | None:
    """Doubts voiced earlier are settled by a plain yes or a go-ahead. Conditions and other people's words are not."""
    cues = dict(tokens)
    if is_short and said.ANYWAY not in cues:
        for cue in (said.IF, said.FIRST, said.SAID, said.ONLY):
            if cue in cues:
                return Reading(UNCLEAR, cues[cue])
        if cues.get(said.WHEN) in said.MAKE_SURE:
            return Reading(UNCLEAR, cues[said.WHEN])
        if cues.get(said.INSTEAD, "actually") != "actually" and not _asks_for_the_proposal(tokens, proposal):
            return Reading(REQUESTS, cues[said.INSTEAD])
    if said.GO not in agreement.cues and (is_short or said.YES not in agreement.cues):
        for cue in (said.HEDGE, said.NOT, said.OBJECT, said.WORRY if QUERY in cues else QUERY):
            if cue in cues:
                return Reading(UNCLEAR, cues[cue])
    return None


def _asks_for_the_proposal(tokens: list[Token], proposal: Proposal) -> bool:
    """ "I'd like to return the bottle instead" amends nothing once that is what the assistant proposes."""
    verb = max((place for place, (cue, _) in enumerate(tokens) if cue in VERBS), default=None)
    if verb is None or tokens[-2][1] != "instead" or not proposal.proposes(tokens[verb][1]):
        return False
    named = [words for cue, words in tokens[verb + 1 : -2] if cue is not said.PLAIN]
    return bool(named) and all(map(proposal.has, named)) and proposal.asks_only_to(tokens[verb][1])


def _far(tokens: list[Token], tells_to_act: bool, is_settled: bool = False) -> Reading | None:
    """`is_settled`: the turn is long and has already given an outright order, so a later "if" is about other things."""
    cues = dict(tokens)
    if said.ANYWAY in cues and not cues.get(said.IF, "").startswith(said.OUTRIGHT_CONDITIONS):
        return None
    opening = (tokens[0][0], tokens[1][0])
    if said.IF in cues:
        is_fragment = opening[0] in (said.IF, said.BUT) and PAUSE not in cues and QUERY not in cues
        reopens = tells_to_act and (not is_settled or said.WORRY in cues)
        if reopens or (is_fragment and not is_settled) or said.ONLY in opening:
            return Reading(UNCLEAR, cues[said.IF])
    for place, (cue, words) in enumerate(tokens):
        if cue is said.IF and words.startswith(said.OUTRIGHT_CONDITIONS):
            is_about_it = tells_to_act or (place < 6 and QUERY not in cues)
            if is_about_it or not is_settled:
                return Reading(UNCLEAR, words)
        if (cue is said.FIRST and precedes_the_action(tokens, place)) or (cue is said.HEDGE and defers(words)):
            return Reading(UNCLEAR, words)
        if cue is said.INSTEAD and not is_settled and opens_clause(tokens, place):
            is_replaced = words.startswith("make") and cues[said.INSTEAD] == "instead"
            if is_replaced or words.endswith("correction"):
                return Reading(REQUESTS, words)
    if (tokens[0][1] == "actually" and not _changes_subject(tokens)) or (
        opening[0] is said.BUT and opening[1] in (said.ONLY, said.NOT, said.FIRST)
    ):
        return Reading(UNCLEAR, tokens[0][1])
    return None


def _beside(sentence: Sentence) -> Reading | None:
    tokens, agreed_at = sentence.tokens, sentence.agreed_at
    # In "I'm not sure I like it, but go ahead", what comes before the "but" is overruled. A condition never is.
    overruled = max((place + 1 for place in range(agreed_at) if tokens[place][0] is said.BUT), default=0)
    for place, (cue, words) in enumerate(tokens):
        if cue is said.ALSO and place > max(agreed_at, 0):
            return _far(tokens[place:], tells_to_act=False, is_settled=not sentence.in_short_turn)
        if cue in DOUBTS and (place >= overruled or cue is said.IF) and DOUBTS[cue](sentence, place):
            return Reading(DECLINES if cue is said.HALT else UNCLEAR, words)
        if place < agreed_at and words.startswith(("make", "other way")) and AMENDMENTS.get(cue):
            return Reading(REQUESTS, words)  # "make it $400 and we have a deal"
        if cue in AMENDMENTS and place > agreed_at and AMENDMENTS[cue](sentence, place):
            is_definite = _INDEFINITE.isdisjoint(sentence.cues) and cue is not said.LATER and cue is not said.LOOK
            return Reading(REQUESTS if is_definite else UNCLEAR, words)
    return None
