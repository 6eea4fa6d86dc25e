"""Decides which of the five kinds a turn is: first whether it agrees, and failing that what else it does."""

from typing import NamedTuple

from llmcontract.projection.consent import agreement, asides, refusal, reply, spoilers
from llmcontract.projection.consent import reply_words as said
from llmcontract.projection.consent.lexicon import PAUSE, QUERY, WORD, Token
from llmcontract.projection.consent.proposal import CONSENT, FACT, LOGIN, Proposal
from llmcontract.projection.consent.reading import CONFIRMS, DECLINES, INFORMS, REQUESTS, UNCLEAR, Reading
from llmcontract.projection.consent.remarks import without_remarks
from llmcontract.projection.consent.reply import AGREEMENT, VERBS, is_bare_command, opens_clause

MAX_TURN_CHARS = 8_000  # a longer turn is a pasted document, in which a "yes" may be anyone's

_DOUBTS = (said.HEDGE, said.FOREIGN, said.INSTEAD, said.SHRUG)
_MAY_REQUEST = frozenset({said.WANT, said.CAN_YOU, said.ACTION, said.UNDO, said.PICK, said.USE, said.GO})
_MORE_THAN_AN_ANSWER = frozenset({said.NOT, said.HALT, said.FIRST, said.OBJECT, said.WHEN, said.BUT, said.IF})
_PREAMBLE = reply.SAYS_NOTHING_MORE | {said.CAN_YOU}
_ANSWERS_NOTHING = reply.SAYS_NOTHING_MORE | {said.HEARD}
_ENGLISH = frozenset(
    {said.LINK, said.SUBJECT, said.PREPOSITION, said.PLAIN, said.MEANS, said.USE, said.HARMLESS, said.ASIDE}
)
_ECHOES = VERBS | {said.HALT, said.PLEASE, said.WANT, said.LINK}
_BEFORE_THE_VERB = frozenset({said.PLEASE, said.FILLER, said.ALSO, said.THEN, said.WANT})
_BEFORE_A_PROPOSED_VERB = ("me to", "shall i", "should i", "i'll", "i can")
_SHORT_COMMAND = 12  # tokens: "send it" agrees with no word of agreement


def classify(text: str, proposal: str = "") -> Reading:
    """Reads a user's turn. `proposal` is what the assistant said since the user last spoke."""
    if not text or len(text) > MAX_TURN_CHARS:
        return Reading(UNCLEAR)
    tokens, context = reply.read(text), Proposal(proposal)
    reading = _read(text, tokens.copy(), context)
    if reading.kind != CONFIRMS and proposal and _agrees_outright(tokens) and context.does(CONSENT):
        rest = without_remarks(tokens, context)
        if 0 < len(rest) < len(tokens) and not context.asks_for_details():
            second = _read(text, rest, context)
            return second if second.kind == CONFIRMS else reading
    return reading


def _agrees_outright(tokens: list[Token]) -> bool:
    """ "Okay" and "perfect" may only acknowledge, and then the remark after them is the point."""
    cues = dict(tokens)
    return said.YES in cues or said.GO in cues or said.GOOD in cues or cues.get(said.OKAY) in said.WILLINGLY


def _read(text: str, tokens: list[Token], context: Proposal) -> Reading:
    if tokens[0][1] in said.REMINDED:
        tokens[0] = (said.FILLER, tokens[0][1])  # "Oops, yes, lock it"; after a yes it takes the yes back
    if tokens[0][1] in said.BORROWED_YES and [words for _, words in tokens[1:3]] == [",", "please"]:
        tokens[0] = (said.YES, tokens[0][1])  # "Oui, please cancel it" is English, with a flourish
    cues = dict(tokens)
    if said.ASIDE in cues and (said.YES in cues or said.GO in cues or context.asks_why()):
        asides.mute(tokens)
        cues = dict(tokens)
    if (said.YES in cues or said.GO in cues) and not asides.MAY_RESTATE.isdisjoint(cues):
        asides.mute_restatements(tokens, context)
        cues = dict(tokens)
    if len(tokens) <= _SHORT_COMMAND and said.THAT in cues and WORD in cues:
        _learn_the_verb(tokens, context)
        cues = dict(tokens)
    if not refusal.CUES.isdisjoint(cues):
        if [words for _, words in tokens[:3]] == ["not", "at", "all"] and context.invites_objections():
            tokens[:3] = [(said.NO, "no")]
        if (tokens[0][0] is said.NO or tokens[0][1] == "none") and _answers_with_no(tokens, context):
            tokens[0] = (said.LINK, "no")
            cues = dict(tokens)
        if words := refusal.find(tokens, context):
            return Reading(DECLINES, words)
    may_agree = not AGREEMENT.isdisjoint(cues) or (len(tokens) <= _SHORT_COMMAND and not _ECHOES.isdisjoint(cues))
    if may_agree and context.text and (reading := _as_agreement(tokens, cues, context)):
        return reading
    if not _MAY_REQUEST.isdisjoint(cues) and (reading := _as_request(tokens, cues, context)):
        return reading
    return _as_answer(text, tokens, cues, context)


def _learn_the_verb(tokens: list[Token], proposal: Proposal) -> None:
    """No list holds every verb. In "defrost it", said to "shall I defrost the freezer?", the proposal supplies it."""
    for place, (cue, word) in enumerate(tokens):
        may_command = cue is WORD and tokens[place + 1][0] is said.THAT and opens_clause(tokens, place)
        if may_command and any(proposal.has_phrase(f"{lead} {word}") for lead in _BEFORE_A_PROPOSED_VERB):
            tokens[place] = (said.ACTION, word)


def _answers_with_no(tokens: list[Token], proposal: Proposal) -> bool:
    """An opening "no" refuses nothing when it answers "any bags?", or "anything to change?" before a go-ahead."""
    if tokens[1][0] not in reply.BOUNDARY:
        return False
    if any(cue is said.GO for cue, _ in tokens):
        return proposal.invites_objections() or proposal.has_phrase("any") or proposal.has_phrase("anything")
    return tokens[0][0] is said.NO and proposal.does(FACT) and not proposal.does(CONSENT)


def _as_agreement(tokens: list[Token], cues: dict[str, str], proposal: Proposal) -> Reading | None:
    """Consent; or what spoils it; or None, if the turn never agreed or there was nothing to agree to."""
    sentences = reply.split_sentences(tokens)
    found = agreement.find(sentences, proposal)
    if found is None or agreement.only_acknowledges(found, tokens, proposal):
        return None
    told_to_act, plain_yes = said.GO in found.cues, said.YES in found.cues
    if plain_yes and not told_to_act and proposal.invites_objections():
        return None
    if not proposal.offers(told_to_act=told_to_act, plain_yes=plain_yes):
        return None
    follows_answers = any(not _ANSWERS_NOTHING.issuperset(dict(earlier)) for earlier in sentences[: found.sentence])
    if follows_answers and _is_one_answer_of_several(found, sentences[found.sentence], proposal):
        return None
    if said.PICK in cues and not plain_yes and said.MEANS not in cues and proposal.offers_several():
        return None
    return spoilers.find(found, sentences, proposal) or Reading(CONFIRMS, found.words)


def _is_one_answer_of_several(found: agreement.Agreement, sentence: list[Token], proposal: Proposal) -> bool:
    """A yes that comes after other answers belongs to one of the questions: "No flat number. Yes, the state is NY"."""
    is_bare = found.cues == {said.YES} and not any(cue in VERBS for cue, _ in sentence)
    if found.cues == {said.GOOD} and found.place > 0:  # "A refund to my card is fine"
        return proposal.asks_for_details() or proposal.offers_several()
    return proposal.does(LOGIN) or (is_bare and proposal.asks_for_details())


def _as_request(tokens: list[Token], cues: dict[str, str], proposal: Proposal) -> Reading | None:
    """A request; or None, if the turn asks for nothing beyond what the assistant's question invited."""
    supplied = ""
    for place, (cue, _) in enumerate(tokens):
        if cue in _MAY_REQUEST and (wish := _wish(tokens, place, cues, proposal)):
            if not wish.could_be_an_answer:
                return _unless_in_doubt(wish.words, cues)
            supplied = wish.words
    if not supplied:
        return None
    gives_detail = (said.MEANS in cues or WORD in cues or said.USE in cues) and not _changes_tack(cues, proposal)
    if gives_detail and proposal.asks_something() and (said.MEANS in cues or not proposal.offers_several()):
        return None
    return _unless_in_doubt(supplied, cues)


def _changes_tack(cues: dict[str, str], proposal: Proposal) -> bool:
    """As "instead" does, unless another way to pay is just what the assistant asked for."""
    return said.INSTEAD in cues and not (said.USE in cues and said.MEANS in cues and proposal.asks_how_to_pay())


class _Wish(NamedTuple):
    words: str
    could_be_an_answer: bool  # "use my Visa" is worded as a request, but may only say which card


def _wish(tokens: list[Token], place: int, cues: dict[str, str], proposal: Proposal) -> _Wish | None:
    """What the user asks for with the token at this place, if anything."""
    cue, words = tokens[place]
    about_payment = said.MEANS in cues
    if cue is said.PICK:
        only_enquires = said.ASKS in cues and QUERY in cues and not opens_clause(tokens, place)
        return None if only_enquires else _Wish(words, about_payment)
    if cue is said.WANT or cue is said.CAN_YOU:
        wanted, verb = next(token for token in tokens[place + 1 :] if token[0] not in _BEFORE_THE_VERB)
        if wanted is said.USE or wanted is said.GO or wanted in VERBS:
            is_mild = wanted is said.USE or (wanted is said.GO and cue is said.WANT)
            return _Wish(f"{words} {verb}", is_mild or _restates(verb, tokens, cues, proposal))
        is_own_plan = words.endswith(("ll", " can", " may", " should", " i"))  # "I'll call back"
        return None if wanted is said.LOOK or is_own_plan else _Wish(words, about_payment)
    if not opens_clause(tokens, place) or _is_a_noun(tokens, place):
        return None
    if cue not in VERBS or (about_payment and words in said.PAYING):
        return _Wish(words, True)
    is_echo = is_bare_command(tokens, place) and proposal.proposes(words)
    return _Wish(words, is_echo or _restates(words, tokens, cues, proposal))


def _restates(verb: str, tokens: list[Token], cues: dict[str, str], proposal: Proposal) -> bool:
    """Asked why or how to pay, people say the action again: "I want to cancel because my plans changed"."""
    says_how = said.MEANS in cues and proposal.asks_how_to_pay()
    if not says_how and not (proposal.asks_why() and any(words.endswith(said.REASONS) for _, words in tokens)):
        return False
    if said.ALSO in cues or any("also" in words or "other" in words for _, words in tokens):
        return False
    return proposal.proposes(verb) and not proposal.offers_several()


def _is_a_noun(tokens: list[Token], place: int) -> bool:
    """Many verbs are nouns too: "Order 123", "Change of plans", "Email is mia@example.com"."""
    following_cue, following = tokens[place + 1]
    if following in said.AFTER_A_NOUN or (place and tokens[place - 1][0] is said.THAT):
        return True
    return tokens[place][1] in said.OFTEN_NOUNS and following_cue in (WORD, PAUSE)


def _unless_in_doubt(words: str, cues: dict[str, str]) -> Reading:
    """Where requests count as consent, "maybe cancel it" and "cancel it if it's free" must not."""
    for cue in (said.IF, said.HEDGE):
        if cue in cues and cues[cue] != "i think":
            return Reading(UNCLEAR, cues[cue])
    return Reading(REQUESTS, words)


def _as_answer(text: str, tokens: list[Token], cues: dict[str, str], proposal: Proposal) -> Reading:
    """`informs` keeps an agreement standing, so it too needs evidence: a question, and a reply that only answers it."""
    if doubt := _doubt(tokens, cues, proposal):
        return doubt
    if _ANSWERS_NOTHING.issuperset(cues):
        answers = not AGREEMENT.isdisjoint(cues) and proposal.does(FACT)
        return Reading(INFORMS if answers else UNCLEAR, tokens[0][1])
    if not proposal.asks_something():
        return Reading(UNCLEAR)
    if _ENGLISH.isdisjoint(cues) and not _is_a_value(text, tokens):
        return Reading(UNCLEAR)
    return Reading(INFORMS, cues.get(said.MEANS) or cues.get(WORD) or tokens[0][1])


def _doubt(tokens: list[Token], cues: dict[str, str], proposal: Proposal) -> Reading | None:
    """What makes a turn more than an answer."""
    opening = next((token for token in tokens if token[0] not in _PREAMBLE), tokens[0])
    if opening[0] is said.LOOK or opening[0] is said.ASKS:
        return Reading(UNCLEAR, opening[1])
    if QUERY in cues and (said.USE not in cues or said.WORRY in cues):
        return Reading(UNCLEAR, cues.get(said.ASKS, "?"))
    for cue in _DOUBTS:
        if cue in cues and (cue is not said.INSTEAD or _changes_tack(cues, proposal)):
            return Reading(UNCLEAR, cues[cue])
    if _MORE_THAN_AN_ANSWER.isdisjoint(cues):
        return None
    for place, (cue, words) in enumerate(tokens):
        if cue is said.NOT and words in ("won't", "can't") and proposal.asks_why():
            continue  # "I'm ill and won't be able to go"
        if cue is said.NOT and words not in said.IN_THE_PAST and opens_clause(tokens, place):
            return Reading(DECLINES, words)
        if (cue is said.IF and not reply.says_how_to_pay(tokens, place)) or words == "wait":
            return Reading(UNCLEAR, words)
        if cue is said.NOT and tokens[place + 1][1] in said.WILLING and not _is_about_an_extra(tokens, place, proposal):
            return Reading(UNCLEAR, words)
        if cue is said.FIRST and said.MEANS not in cues:
            return Reading(UNCLEAR, words)
        if (cue is said.WHEN and place and opens_clause(tokens, place)) or words == "except":
            return Reading(UNCLEAR, words)
        if cue is said.OBJECT and not proposal.asks_why():
            return Reading(UNCLEAR, words)
    return None


def _is_about_an_extra(tokens: list[Token], place: int, proposal: Proposal) -> bool:
    """As in "I don't want insurance", when the assistant asked about it."""
    cue, word = tokens[place + 2]
    return cue is WORD and proposal.has(word)


def _is_a_value(text: str, tokens: list[Token]) -> bool:
    """With no English to go by: an id, a figure, a name or a word or two, in our alphabet."""
    plain = [word for cue, word in tokens if cue is WORD and word.isalpha()]
    if any(word[0] > "ɏ" for word in plain) or not any(word[0].isalnum() or len(word) > 1 for _, word in tokens):
        return False
    return (len(plain) <= 2 and text.isascii()) or all(word.title() in text or word.upper() in text for word in plain)
