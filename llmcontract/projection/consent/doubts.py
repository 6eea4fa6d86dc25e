"""Conditions, hedges, negations and questions: which of them leave an agreement in doubt."""

from llmcontract.projection.consent import reply_words as said
from llmcontract.projection.consent.lexicon import PAUSE, QUERY, WORD, Token
from llmcontract.projection.consent.refusal import gives_it_up
from llmcontract.projection.consent.reply import (
    AGREEMENT,
    BOUNDARY,
    COURTESY,
    LEAD_INS,
    SAYS_NOTHING_MORE,
    VERBS,
    clause_after,
    opens_clause,
    says_how_to_pay,
)
from llmcontract.projection.consent.sentence import REMARK, Judge, Sentence

_TERMS = frozenset({said.WORRY, said.NOT, said.NO, said.FIRST, said.ONLY, said.IF, said.WHEN, said.UNDO, said.ACTION})


def precedes_the_action(tokens: list[Token], place: int) -> bool:
    """As in "before you do that" and "before we proceed"."""
    following = tokens[place + 1 : place + 3]
    if tokens[place][1].startswith("before "):  # "before we go ahead", which is one phrase
        return True
    return tokens[place][1] == "before" and any(cue in AGREEMENT or words in ("do", "that") for cue, words in following)


def defers(hedge: str) -> bool:
    return hedge.startswith(("let me", "lemme", "get back", "think", "sleep"))


def _condition(sentence: Sentence, place: int) -> bool:
    """All do but those that only ask to be told: "if it's late, let me know"."""
    cues, tokens = sentence.cues, sentence.tokens
    if said.ANYWAY in cues and tokens[place + 1][1] == "not":
        return False
    if tokens[place][1].startswith(said.OUTRIGHT_CONDITIONS):
        return True
    if sentence.agreed_at < 0 and [words for _, words in clause_after(tokens, place)] == ["you can"] and place:
        return False  # "Yes. I'd like it today if you can."
    if tokens[place + 1][1] == "possible" and sentence.is_firm and not sentence.carries and PAUSE in cues:
        return False  # a wish on the side: "If possible, I'd like the label by email"
    if says_how_to_pay(tokens, place) and cues.keys().isdisjoint((said.NOT, said.HALT, said.STOP, said.UNDO)):
        return False
    asks = (said.LOOK in cues or said.CAN_YOU in cues or (sentence.is_firm and QUERY in cues)) and not sentence.carries
    return not asks or said.ONLY in cues or said.BUT in cues


def _circumstance(sentence: Sentence, place: int) -> bool:
    tokens = sentence.tokens
    words = tokens[place][1]
    if words in said.CEILINGS:
        amount = tokens[place - 1] if tokens[place + 1][0] in BOUNDARY else tokens[place + 1]
        is_limit = amount[1].lstrip("$€£")[:1].isdigit() or any(
            later in ("budget", "limit", "hour", "day", "week") for _, later in tokens[place + 1 : place + 3]
        )
        return is_limit and (sentence.carries or sentence.in_short_turn) and not sentence.repeats_pair(place)
    if words == "after" and place and tokens[place - 1][0] is said.LINK and tokens[place + 1][0] in BOUNDARY:
        return False  # "just what I was after"
    if words in said.ALSO_ADJECTIVES:
        return opens_clause(tokens, place) and not sentence.repeats_pair(place)
    if words in said.MAKE_SURE:
        if said.MEANS in sentence.cues or (said.CAN_YOU in sentence.cues and not sentence.carries):
            return False
        if sentence.carries or not sentence.in_short_turn or _is_about_paperwork(tokens, place):
            return sentence.carries
        return not (sentence.is_firm and _is_a_wish(tokens, place))
    if sentence.carries:
        return not (sentence.proposal.has(words) and sentence.repeats_proposal(place))
    return sentence.cues.keys().isdisjoint((PAUSE, QUERY, said.LOOK))  # "Yes. After the backup."


def _is_a_wish(tokens: list[Token], place: int) -> bool:
    """After a go-ahead, "make sure we sit together" is one. "Make sure it's free" and "...it's backed up" are terms."""
    return not any(
        cue in _TERMS
        or words in said.COSTING
        or words.endswith("ed")
        or not words.replace("'", "").replace(" ", "").isalpha()
        for cue, words in clause_after(tokens, place)
        if words not in ("handled", "processed")
    )


def _is_about_paperwork(tokens: list[Token], place: int) -> bool:
    return any(words in said.PAPERWORK for _, words in clause_after(tokens, place))


def _precondition(sentence: Sentence, place: int) -> bool:
    if precedes_the_action(sentence.tokens, place):
        return True
    if _puts_the_proposal_first(sentence, place) or _urges(sentence.tokens, place):
        return False
    if any(cue is said.LOOK and words.endswith((" once", " when")) for cue, words in sentence.tokens[:2]):
        return False  # "let me know once it's done, before we go on to the next"
    orders_payments = said.MEANS in sentence.cues and (
        said.USE in sentence.cues or not sentence.in_short_turn
    )  # "use the gift card first"
    return not orders_payments and not (
        sentence.proposal.has(sentence.tokens[place][1]) and sentence.repeats_proposal()
    )


def _urges(tokens: list[Token], place: int) -> bool:
    """As in "book it before it sells out", where nothing but the go-ahead comes before."""
    is_all_go = all(cue in SAYS_NOTHING_MORE for cue, _ in tokens[max(place - 1, 0) : place])
    subject = tokens[place + 1][1]
    return (
        tokens[place][1] == "before"
        and is_all_go
        and subject in ("it", "they", "anything", "prices")
        and not any(cue is said.LOOK or cue is said.WHEN for cue, _ in tokens[:place])
    )


def _puts_the_proposal_first(sentence: Sentence, place: int) -> bool:
    """Tells "yes, proceed with the return first" from "yes, back up first" and "go ahead and check first"."""
    tokens = sentence.tokens
    told = max((before for before in range(place) if tokens[before][0] is said.GO), default=None)
    if told is None or tokens[place][1] != "first" or tokens[place + 1][0] not in BOUNDARY:
        return False
    named = [token for token in tokens[told + 1 : place] if token[0] not in (said.PLAIN, said.THAT, said.PREPOSITION)]
    return all((cue is WORD or cue in VERBS) and sentence.proposal.has(words) for cue, words in named)


def _sequence(sentence: Sentence, place: int) -> bool:
    """As in "run the tests, then go ahead" and "Is it free? Then yes"."""
    tokens, agreement = sentence.tokens, sentence.agreement
    following = next((cue for cue, _ in tokens[place + 1 :] if cue in AGREEMENT or cue not in COURTESY | LEAD_INS), "")
    if not sentence.carries or (following not in AGREEMENT and place + 1 != sentence.agreed_at):
        return False
    earlier = {cue for cue, _ in tokens[:place]}
    if tokens[place + 1][0] is PAUSE and earlier <= SAYS_NOTHING_MORE | {said.MEANS, said.PLAIN} and earlier:
        return False  # "OK, PayPal then, go ahead"
    if earlier:
        return not earlier <= SAYS_NOTHING_MORE | {said.HEARD}
    return agreement.sentence > 0 and place < sentence.agreed_at and tokens[place][1] != "in that case"


def _hedge(sentence: Sentence, place: int) -> bool:
    agreement = sentence.agreement
    if sentence.tokens[place][1] == "i think" and sentence.agreed_at >= 0 and agreement.told_in:
        return agreement.sentence in agreement.told_in  # "Yes, I think that's right. Go ahead" has made its mind up
    if sentence.carries or not sentence.is_plain or defers(sentence.tokens[place][1]):
        return True
    return len(sentence.tokens) < REMARK


def _shrug(sentence: Sentence, place: int) -> bool:
    return not sentence.is_firm and said.ACTION not in sentence.agreement.cues


def _following_along(sentence: Sentence, place: int) -> bool:
    """Tells "yes, I understand" from "I understand. Yes" and "got it, sounds good"."""
    if sentence.is_firm or said.GOOD in sentence.agreement.cues:
        return False
    approves = sentence.tokens[place][1].endswith(("ok", "okay"))
    return said.YES not in sentence.agreement.cues or (0 <= sentence.agreed_at < place and not approves)


def _hearsay(sentence: Sentence, place: int) -> bool:
    return sentence.carries or len(sentence.tokens) < REMARK


def _objection(sentence: Sentence, place: int) -> bool:
    before = [words for _, words in sentence.tokens[max(place - 2, 0) : place]]
    if before[-1:] == ["was"] and sentence.tokens[place][1].endswith("mistake") and sentence.proposal.has("mistake"):
        return False  # the reason that the assistant gave or asked for
    is_a_regret = sentence.tokens[place][1].endswith(("wrong", "mistake")) and not said.ACQUIRED.isdisjoint(before)
    if is_a_regret and sentence.is_firm and any(map(sentence.proposal.has, said.GIVING_BACK)):
        return False  # "I ordered the wrong size" is the reason
    return sentence.bears_on_agreement and not sentence.proposal.has_phrase(sentence.tokens[place][1])


def _negation(sentence: Sentence, place: int) -> bool:
    if place and sentence.tokens[place - 1][1] == "if":
        return False  # the condition is judged on its own
    if sentence.spares_the_rest(place) and not sentence.tokens[place + 1][1].endswith(said.THE_REST):
        return False
    if _gives_a_reason(sentence.tokens, place) or gives_it_up(sentence.tokens, place, sentence.proposal):
        return False
    is_command = sentence.tokens[place][1] != "never" and opens_clause(sentence.tokens, place)
    if sentence.is_plain and not sentence.carries and not is_command and not sentence.touches_the_deal(place):
        return False  # "Yes. Sorry, my kids won't stop yelling."
    refuses_to_pay = any(words in said.COSTING for _, words in clause_after(sentence.tokens, place)[:3])
    return (sentence.bears_on_agreement or is_command or refuses_to_pay) and not sentence.repeats_pair(place)


def _gives_a_reason(tokens: list[Token], place: int) -> bool:
    """As in "yes, it doesn't fit" and "yes, I can't make it"."""
    has_subject = place > 0 and tokens[place - 1][1] in ("i", "we", "it", "they")
    cue, verb = tokens[place + 1]
    return has_subject and ((cue is WORD and verb not in said.DECIDING) or verb in ("use", "make it", "find"))


def _lack(sentence: Sentence, place: int) -> bool:
    """As in "yes. I don't have that card any more"."""
    if sentence.tokens[place][1] not in ("don't have", "don't use"):
        return False
    return any(cue is said.MEANS and sentence.proposal.has(word) for cue, word in sentence.tokens[place:][:3])


def _waiting(sentence: Sentence, place: int) -> bool:
    return sentence.tokens[place][1] == "wait" and not sentence.proposal.has("wait")


def _question(sentence: Sentence, place: int) -> bool:
    """After a go-ahead a question is by the way. After a mere yes, the decision may be waiting for the answer."""
    cue, words = sentence.tokens[place]
    cues, agreed = sentence.cues, sentence.agreement.cues
    if words == "when" and QUERY not in cues:
        is_an_errand = said.LOOK in cues or (not sentence.carries and _is_about_paperwork(sentence.tokens, -1))
        return not is_an_errand and (sentence.carries or PAUSE not in cues)  # "yes, when I get home"
    if words == "if you could" and place and sentence.tokens[place - 1][0] is said.GOOD:
        approval = sentence.tokens[place - 1][
            1
        ]  # "that would be great if you could..." asks, and "fine if you could" bargains
        return not approval.endswith(said.WISHES) and "appreciate" not in approval
    if said.WORRY not in cues and not sentence.carries and len(agreed) > 1 and _is_about_paperwork(sentence.tokens, -1):
        return False  # "Sure, that works. Will I get an email?"
    if sentence.is_firm or (cue is not QUERY and not opens_clause(sentence.tokens, place)):
        return False
    if said.CAN_YOU in cues and agreed != {said.OKAY} and (said.GO in cues or said.USE in cues):
        return False  # "yes, could you go ahead?"
    return sentence.carries or said.WORRY in cues or len(sentence.tokens) < 4 or said.YES not in agreed


DOUBTS: dict[str, Judge] = {
    said.IF: _condition,
    said.WHEN: _circumstance,
    said.FIRST: _precondition,
    said.THEN: _sequence,
    said.HEDGE: _hedge,
    said.SHRUG: _shrug,
    said.HEARD: _following_along,
    said.SAID: _hearsay,
    said.OBJECT: _objection,
    said.FOREIGN: _objection,
    said.NOT: _negation,
    said.HARMLESS: _lack,
    said.HALT: _waiting,
    said.ASKS: _question,
    said.CAN_YOU: _question,
    QUERY: _question,
}
