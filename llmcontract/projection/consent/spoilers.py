"""Finds what keeps a yes from being consent.

Whatever stands beside the agreement is suspect: a condition, hedge, negation or amendment there spoils it, unless it
only repeats the proposal. Further off, where a long turn has moved on to other matters, little does.
"""

from collections.abc import Callable
from typing import NamedTuple

from llmcontract.projection.consent import reply_words as said
from llmcontract.projection.consent.agreement import Agreement
from llmcontract.projection.consent.lexicon import PAUSE, QUERY, WORD, Token
from llmcontract.projection.consent.proposal import Proposal
from llmcontract.projection.consent.reading import DECLINES, REQUESTS, UNCLEAR, Reading
from llmcontract.projection.consent.reply import (
    AGREEMENT,
    BOUNDARY,
    COURTESY,
    LEAD_INS,
    LONG_TURN,
    OPENERS,
    SAYS_NOTHING_MORE,
    SHORT_TURN,
    VERBS,
    clause_after,
    opens_clause,
    says_how_to_pay,
)

_REMARK = 9  # tokens: a sentence this short comments on the agreement, where a longer one may be telling a story


class Sentence(NamedTuple):
    """A sentence beside the agreement."""

    tokens: list[Token]
    cues: dict[str, str]
    agreed_at: int  # the agreement's place, if it is in this sentence; otherwise -1
    carries: bool  # it holds the agreement, or tells the assistant to act
    in_short_turn: bool
    agreement: Agreement
    proposal: Proposal

    @property
    def is_firm(self) -> bool:
        """The turn tells the assistant to act, somewhere."""
        return said.GO in self.agreement.cues or (said.ACTION in self.agreement.cues and self.agreed_at < 0)

    @property
    def bears_on_agreement(self) -> bool:
        return self.carries or not self.is_firm or len(self.tokens) < _REMARK

    def repeats_proposal(self, start: int = 0) -> bool:
        content = (WORD, said.LATER, said.MEANS, said.WORRY)
        return all(self.proposal.has(words) for cue, words in self.tokens[start:] if cue in content)

    def repeats_pair(self, place: int) -> bool:
        """The assistant said this word and the next one too, as with "not waterproof"."""
        return self.proposal.has_phrase(f"{self.tokens[place][1]} {self.tokens[place + 1][1]}")

    def is_the_point(self, place: int) -> bool:
        """Nothing but glue stands between the agreement and this token."""
        between = self.tokens[max(self.agreed_at, 0) : place]
        return all(cue in LEAD_INS or cue is PAUSE or cue is said.AND for cue, _ in between)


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
            found = _before(agreement, cues, is_short)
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
    return tokens[0][0] is said.ALSO or tokens[1][0] is said.ALSO or "also" in tokens[0][1]


def _before(agreement: Agreement, cues: dict[str, str], is_short: bool) -> Reading | None:
    """Doubts voiced earlier are settled by a plain yes or a go-ahead. Conditions and other people's words are not."""
    if is_short and said.ANYWAY not in cues:
        for cue in (said.IF, said.FIRST, said.SAID, said.ONLY):
            if cue in cues:
                return Reading(UNCLEAR, cues[cue])
        if cues.get(said.WHEN) in said.MAKE_SURE:
            return Reading(UNCLEAR, cues[said.WHEN])
        if cues.get(said.INSTEAD, "actually") != "actually":
            return Reading(REQUESTS, cues[said.INSTEAD])
    if said.GO not in agreement.cues and (is_short or said.YES not in agreement.cues):
        for cue in (said.HEDGE, said.NOT, said.OBJECT, said.WORRY if QUERY in cues else QUERY):
            if cue in cues:
                return Reading(UNCLEAR, cues[cue])
    return None


def _far(tokens: list[Token], tells_to_act: bool, is_settled: bool = False) -> Reading | None:
    """`is_settled`: the turn is long and has already given an outright order, so a later "if" is about other things."""
    cues = dict(tokens)
    if said.ANYWAY in cues:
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
        if (cue is said.FIRST and _precedes_the_action(tokens, place)) or (cue is said.HEDGE and _defers(words)):
            return Reading(UNCLEAR, words)
    if tokens[0][1] == "actually" or (opening[0] is said.BUT and opening[1] in (said.ONLY, said.NOT, said.FIRST)):
        return Reading(UNCLEAR, tokens[0][1])
    return None


def _precedes_the_action(tokens: list[Token], place: int) -> bool:
    """As in "before you do that" and "before we proceed"."""
    following = tokens[place + 1 : place + 3]
    return tokens[place][1] == "before" and any(cue in AGREEMENT or words in ("do", "that") for cue, words in following)


def _defers(hedge: str) -> bool:
    return hedge.startswith(("let me", "lemme", "get back", "think", "sleep"))


def _beside(sentence: Sentence) -> Reading | None:
    tokens, agreed_at = sentence.tokens, sentence.agreed_at
    # In "I'm not sure I like it, but go ahead", what comes before the "but" is overruled. A condition never is.
    overruled = max((place + 1 for place in range(agreed_at) if tokens[place][0] is said.BUT), default=0)
    for place, (cue, words) in enumerate(tokens):
        if cue is said.ALSO and place > max(agreed_at, 0):
            return _far(tokens[place:], tells_to_act=False, is_settled=not sentence.in_short_turn)
        if cue in _DOUBTS and (place >= overruled or cue is said.IF) and _DOUBTS[cue](sentence, place):
            return Reading(DECLINES if cue is said.HALT else UNCLEAR, words)
        if cue in _AMENDMENTS and place > agreed_at and _AMENDMENTS[cue](sentence, place):
            is_definite = _INDEFINITE.isdisjoint(sentence.cues) and cue is not said.LATER and cue is not said.LOOK
            return Reading(REQUESTS if is_definite else UNCLEAR, words)
    return None


# Each of the judges below says whether the cue at this place spoils the agreement.


def _condition(sentence: Sentence, place: int) -> bool:
    """All do but those that only ask to be told: "if it's late, let me know"."""
    cues, tokens = sentence.cues, sentence.tokens
    if said.ANYWAY in cues and tokens[place + 1][1] == "not":
        return False
    if tokens[place][1].startswith(said.OUTRIGHT_CONDITIONS):
        return True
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
    if words in said.ALSO_ADJECTIVES:
        return opens_clause(tokens, place) and not sentence.repeats_pair(place)
    if words in said.MAKE_SURE:
        if said.MEANS in sentence.cues or (said.CAN_YOU in sentence.cues and not sentence.carries):
            return False
        return sentence.carries or sentence.in_short_turn
    if sentence.carries:
        return not (sentence.proposal.has(words) and sentence.repeats_proposal(place))
    return sentence.cues.keys().isdisjoint((PAUSE, QUERY, said.LOOK))  # "Yes. After the backup."


def _precondition(sentence: Sentence, place: int) -> bool:
    if _precedes_the_action(sentence.tokens, place):
        return True
    if sentence.tokens[0][1].endswith(("know once", "know when")):
        return False  # "let me know once it's done, before we go on to the next"
    orders_payments = said.MEANS in sentence.cues and (
        said.USE in sentence.cues or not sentence.in_short_turn
    )  # "use the gift card first"
    return not orders_payments and not (
        sentence.proposal.has(sentence.tokens[place][1]) and sentence.repeats_proposal()
    )


def _sequence(sentence: Sentence, place: int) -> bool:
    """As in "run the tests, then go ahead" and "Is it free? Then yes"."""
    tokens, agreement = sentence.tokens, sentence.agreement
    following = next((cue for cue, _ in tokens[place + 1 :] if cue in AGREEMENT or cue not in COURTESY | LEAD_INS), "")
    if not sentence.carries or (following not in AGREEMENT and place + 1 != sentence.agreed_at):
        return False
    earlier = {cue for cue, _ in tokens[:place]}
    if earlier:
        return not earlier <= SAYS_NOTHING_MORE | {said.HEARD}
    return agreement.sentence > 0 and place < sentence.agreed_at and tokens[place][1] != "in that case"


def _hedge(sentence: Sentence, place: int) -> bool:
    is_plain = sentence.is_firm or said.YES in sentence.agreement.cues
    return sentence.carries or not is_plain or len(sentence.tokens) < _REMARK or _defers(sentence.tokens[place][1])


def _shrug(sentence: Sentence, place: int) -> bool:
    return not sentence.is_firm


def _following_along(sentence: Sentence, place: int) -> bool:
    """Tells "yes, I understand" from "I understand. Yes" and "got it, sounds good"."""
    if sentence.is_firm or said.GOOD in sentence.agreement.cues:
        return False
    approves = sentence.tokens[place][1].endswith(("ok", "okay"))
    return said.YES not in sentence.agreement.cues or (0 <= sentence.agreed_at < place and not approves)


def _hearsay(sentence: Sentence, place: int) -> bool:
    return sentence.carries or len(sentence.tokens) < _REMARK


def _objection(sentence: Sentence, place: int) -> bool:
    return sentence.bears_on_agreement and not sentence.proposal.has_phrase(sentence.tokens[place][1])


def _negation(sentence: Sentence, place: int) -> bool:
    if place and sentence.tokens[place - 1][1] == "if":
        return False  # the condition is judged on its own
    if any(words in ("other", "else") for _, words in clause_after(sentence.tokens, place)):
        return False  # "I don't want any other changes"
    if _gives_a_reason(sentence.tokens, place):
        return False
    is_command = sentence.tokens[place][1] != "never" and opens_clause(sentence.tokens, place)
    return (sentence.bears_on_agreement or is_command) and not sentence.repeats_pair(place)


def _gives_a_reason(tokens: list[Token], place: int) -> bool:
    """As in "yes, it doesn't fit" and "yes, I can't make it"."""
    has_subject = place > 0 and tokens[place - 1][1] in ("i", "we", "it", "they")
    cue, verb = tokens[place + 1]
    return has_subject and ((cue is WORD and verb not in said.DECIDING) or verb in ("use", "make it"))


def _waiting(sentence: Sentence, place: int) -> bool:
    return sentence.tokens[place][1] == "wait" and not sentence.proposal.has("wait")


def _question(sentence: Sentence, place: int) -> bool:
    """After a go-ahead a question is by the way. After a mere yes, the decision may be waiting for the answer."""
    cue, words = sentence.tokens[place]
    cues, agreed = sentence.cues, sentence.agreement.cues
    if words == "when" and QUERY not in cues:
        return said.LOOK not in cues and (sentence.carries or PAUSE not in cues)  # "yes, when I get home"
    if words == "if you could" and place and sentence.tokens[place - 1][0] is said.GOOD:
        return False  # "that would be great if you could..."
    if sentence.is_firm or (cue is not QUERY and not opens_clause(sentence.tokens, place)):
        return False
    if said.CAN_YOU in cues and agreed != {said.OKAY} and (said.GO in cues or said.USE in cues):
        return False  # "yes, could you go ahead?"
    return sentence.carries or said.WORRY in cues or len(sentence.tokens) < 4 or said.YES not in agreed


def _contrast(sentence: Sentence, place: int) -> bool:
    """Any "but" amends, unless all that follows is a grumble or more agreement."""
    tokens = sentence.tokens
    if tokens[place][1] in ("except", "excluding") and sentence.proposal.has_phrase(tokens[place][1]):
        return not sentence.repeats_proposal(place)
    rest = [cue for cue, _ in tokens[place + 1 :] if cue not in COURTESY]
    if not rest:  # "...though."
        rest = [cue for cue, _ in tokens[sentence.agreed_at + 1 : place] if cue not in COURTESY] or [WORD]
    is_emphatic = len(sentence.agreement.cues) > 1
    is_story = not sentence.carries and place > 3 and (is_emphatic or not sentence.in_short_turn)
    return not is_story and not (rest[0] in (said.GO, said.YES) or SAYS_NOTHING_MORE.issuperset(rest))


def _exclusion(sentence: Sentence, place: int) -> bool:
    """As in "yes, no insurance", when the proposal included some."""
    left_out, proposal = sentence.tokens[place + 1][1], sentence.proposal
    is_agreed = sentence.repeats_pair(place) or proposal.has_phrase(f"{left_out} , no")
    return sentence.in_short_turn and left_out.isalpha() and proposal.has(left_out) and not is_agreed


def _postponement(sentence: Sentence, place: int) -> bool:
    is_about_it = sentence.carries or len(sentence.tokens) < 6
    return is_about_it and not sentence.proposal.has(sentence.tokens[place][1].removeprefix("on "))


def _restriction(sentence: Sentence, place: int) -> bool:
    restricts = sentence.in_short_turn and (opens_clause(sentence.tokens, place) or len(sentence.tokens) < _REMARK)
    return restricts and not any(map(sentence.proposal.has_phrase, said.ASKS_IF_THAT_IS_ALL))


def _replacement(sentence: Sentence, place: int) -> bool:
    tokens, proposal = sentence.tokens, sentence.proposal
    words = tokens[place][1]
    if words in ("actually", "i meant"):
        return opens_clause(tokens, place) and not any(cue is said.GO for cue, _ in tokens[place + 1 : place + 4])
    if words in ("without", "should be") or words.endswith(("other", "different")):
        return sentence.in_short_turn and not sentence.repeats_pair(place)
    if words.startswith(("make", "change")):
        if tokens[place - 1][0] is said.NOT:
            return False
        return not sentence.repeats_proposal(place)
    return not (proposal.has(words) and sentence.repeats_proposal())


def _opposite(sentence: Sentence, place: int) -> bool:
    """As in "yes, cancel the order", said to a proposal to change it."""
    verb = sentence.tokens[place][1]
    is_about_it = sentence.carries or (sentence.in_short_turn and not sentence.is_firm)
    if verb == "keep" and said.MEANS in sentence.cues:
        return False
    if verb in ("keep", "leave") and sentence.in_short_turn:
        return opens_clause(sentence.tokens, place) and not sentence.proposal.proposes(verb)
    return is_about_it and sentence.is_the_point(place) and not sentence.proposal.proposes(verb)


def _only_looking(sentence: Sentence, place: int) -> bool:
    """As in "go ahead and check the price". "Yes, let me know when it's done" agrees."""
    words = sentence.tokens[place][1]
    if words.endswith(("when", "once", "if", "after", "posted", "updated", "know")):
        return False
    return sentence.carries and sentence.is_the_point(place) and not sentence.proposal.has(words.split()[0])


def _other_particulars(sentence: Sentence, place: int) -> bool:
    """As in "yes, to Marco" and "do it in ten minutes", when the assistant said neither and asked for no detail."""
    tokens = sentence.tokens
    if not sentence.in_short_turn or not sentence.carries or said.MEANS in sentence.cues:
        return False
    if place and tokens[place - 1][1].startswith(("thank", "sorry", "cheers")):
        return False
    start = max((before + 1 for before in range(place) if tokens[before][0] in OPENERS), default=0)
    if any(cue is said.SUBJECT or cue is said.LINK for cue, _ in tokens[start:place]):
        return False  # a remark of the user's own, such as "I need it for work"
    follows_yes = place > 0 and tokens[place - 1][0] is said.YES
    if tokens[place][0] is said.PLAIN and not ((place == start or follows_yes) and sentence.is_the_point(place)):
        return False
    rest = clause_after(tokens, place)
    if any(cue is said.LINK or cue in AGREEMENT for cue, _ in rest) and tokens[place][0] is said.PLAIN:
        return False
    named = next((token for token in rest if token[0] is not said.PLAIN), None)
    is_new = (
        named is not None and named[0] is WORD and not named[1][0].isdigit() and not sentence.proposal.has(named[1])
    )
    return is_new and not sentence.proposal.asks_for_details()


def _strange_word(sentence: Sentence, place: int) -> bool:
    """A figure, a file or a last word that the assistant did not give ("yes, send $50", "yes, monthly")."""
    tokens, proposal = sentence.tokens, sentence.proposal
    word = tokens[place][1]
    if not word.isascii() and word[0].isalpha() and word[0] > "ɏ":
        return not proposal.has(word)  # a script that we cannot read
    if not sentence.in_short_turn:
        return False
    is_a_count = word in said.NUMBERS and tokens[place - 1][0] not in (
        said.PLAIN,
        said.ONLY,
        said.THAT,
        WORD,
    )  # not "the blue one"
    if is_a_count or not word.isalpha():
        is_card_number = said.MEANS in sentence.cues and word[0] not in "$€£"
        return not is_card_number and proposal.gave_something_else_than(word)
    stands_alone = tokens[place - 1][0] in (PAUSE, said.YES, said.GO) and tokens[place + 1][0] in BOUNDARY
    if not (stands_alone and sentence.carries and sentence.is_the_point(place)) or any(
        cue in AGREEMENT for cue, _ in tokens[place:]
    ):
        return False
    return not proposal.has(word) and not proposal.asks_for_details()


Judge = Callable[[Sentence, int], bool]

_DOUBTS: dict[str, Judge] = {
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
    said.HALT: _waiting,
    said.ASKS: _question,
    said.CAN_YOU: _question,
    QUERY: _question,
}
_AMENDMENTS: dict[str, Judge] = {
    said.BUT: _contrast,
    said.NO: _exclusion,
    said.LATER: _postponement,
    said.ONLY: _restriction,
    said.INSTEAD: _replacement,
    said.UNDO: _opposite,
    said.LOOK: _only_looking,
    said.PREPOSITION: _other_particulars,
    said.PLAIN: _other_particulars,
    WORD: _strange_word,
}
_INDEFINITE = frozenset({said.IF, said.WHEN, said.HEDGE, said.FIRST, said.NOT, said.FOREIGN, said.ASKS, QUERY})
