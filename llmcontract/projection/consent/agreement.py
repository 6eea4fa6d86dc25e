"""Finds the words with which a user agrees: a known phrase, standing where it speaks for the user."""

from typing import NamedTuple

from llmcontract.projection.consent import reply_words as said
from llmcontract.projection.consent.lexicon import PAUSE, PERIOD, QUERY, WORD, Token
from llmcontract.projection.consent.proposal import CONSENT, Proposal, is_action
from llmcontract.projection.consent.reply import (
    AGREEMENT,
    CLAUSE_ENDS,
    COURTESY,
    SAYS_NOTHING_MORE,
    SHORT_TURN,
    VERBS,
    clause_after,
    is_bare_command,
    opens_clause,
)

_CANDIDATES = AGREEMENT | VERBS | {said.HALT}
_AFTER_OKAY = CLAUSE_ENDS | VERBS | {said.THAT, said.USE, said.SUBJECT}
_GLUE = frozenset({said.LINK, said.PREPOSITION, said.SUBJECT, said.WANT, said.PLAIN})
_ADDS_NOTHING = COURTESY | {said.PLAIN, said.PREPOSITION, said.GO}
_MAY_ECHO = VERBS | {WORD, said.LATER, said.MEANS, said.WORRY}


class Agreement(NamedTuple):
    words: str
    sentence: int  # where it begins
    place: int
    cues: set[str]  # which of YES, GO, GOOD and OKAY the turn uses; and ACTION, for "yes, cancel the order"
    told_in: set[int]  # the sentences that tell the assistant to act


def find(sentences: list[list[Token]], proposal: Proposal) -> Agreement | None:
    found: Agreement | None = None
    is_short = sum(map(len, sentences)) <= SHORT_TURN
    for number, tokens in enumerate(sentences):
        for place, (cue, words) in enumerate(tokens):
            if cue not in _CANDIDATES:
                continue
            is_polite = False
            if place and not opens_clause(tokens, place):
                is_polite = cue is said.GO and _asks_politely(tokens, place, proposal)
                if not is_polite and (cue is not said.GOOD or not _approves_a_detail(tokens, place, proposal)):
                    continue
            elif cue not in AGREEMENT:
                if found and found.told_in:
                    continue
                if not _repeats_the_verb(tokens, place, proposal, is_short):
                    if found and found.sentence == number and said.YES in found.cues and proposal.proposes(words):
                        found.cues.add(said.ACTION)
                    continue
                cue = said.GO
            elif not _stands_clear(tokens, place, proposal):
                continue
            if tokens[-1][0] is QUERY and not is_polite and not _precedes_question(tokens, place):
                continue
            found = found or Agreement(words, number, place, set(), set())
            found.cues.add(cue)
            if cue is said.GO:
                found.told_in.add(number)
    if not found and sentences and _agrees_alone(sentences):
        return Agreement(sentences[0][0][1], 0, 0, {said.GOOD}, set())
    return found


def _agrees_alone(sentences: list[list[Token]]) -> bool:
    """ "You may" does as a sentence, and "please" only as a whole turn."""
    (_, words), (following, _) = sentences[0][:2]
    if words == "please":
        return following is PERIOD and len(sentences) == 1
    return words in said.AGREE_ALONE and (following is PERIOD or (following is PAUSE and words.startswith("you")))


def _asks_politely(tokens: list[Token], place: int, proposal: Proposal) -> bool:
    """As "could you please go ahead with that?" does, when one thing was proposed."""
    lead = place - 2 if tokens[place - 1][0] is said.PLEASE else place - 1
    if lead < 0 or tokens[lead][1] not in ("could you", "can you", "would you") or not opens_clause(tokens, lead):
        return False
    return _keeps_to(tokens, place, proposal) and proposal.does(CONSENT) and not proposal.offers_several()


def _keeps_to(tokens: list[Token], place: int, proposal: Proposal) -> bool:
    """Whether the rest of the clause names only what the assistant did."""
    return all(
        cue in _ADDS_NOTHING or (cue in _MAY_ECHO and proposal.has(words)) for cue, words in clause_after(tokens, place)
    )


def _stands_clear(tokens: list[Token], place: int, proposal: Proposal) -> bool:
    """Tells "sure" from "sure about that", and "confirm" from "confirm the price"."""
    cue, words = tokens[place]
    if cue is said.GOOD:
        following = tokens[place + 1]
        is_with_it = following[1] == "with" and tokens[place + 2][0] is said.THAT
        is_an_echo = following[0] is said.THAT and proposal.has_phrase(words)  # "accept them all"
        return following[0] in CLAUSE_ENDS or following[1] == "if you could" or is_with_it or is_an_echo
    if words.startswith("try"):
        return any(map(proposal.has, said.A_SECOND_TRY))
    return cue is not said.OKAY or tokens[place + 1][0] in _AFTER_OKAY or words.endswith(" with")


def _approves_a_detail(tokens: list[Token], place: int, proposal: Proposal) -> bool:
    """As "Tuesday works" does, if Tuesday is what was proposed and the turn says no more."""
    subject = [token for token in tokens[:place] if token[0] not in SAYS_NOTHING_MORE and token[0] not in _GLUE]
    is_predicate = tokens[place][1].startswith(said.PREDICATES)
    is_whole = len(tokens) < SHORT_TURN // 2 and all(
        cue in SAYS_NOTHING_MORE or _carries_it_out(words, proposal) or words == "in" for cue, words in tokens[place:]
    )
    return is_predicate and is_whole and bool(subject) and all(_is_proposed(words, proposal) for _, words in subject)


def _is_proposed(word: str, proposal: Proposal) -> bool:
    return word in said.TERMS or proposal.has(word)


def _repeats_the_verb(tokens: list[Token], place: int, proposal: Proposal, in_short_turn: bool) -> bool:
    """As "send it" does, when sending is what was proposed."""
    if place and tokens[place - 1][0] in (said.THAT, said.AND):
        return False
    if not is_bare_command(tokens, place):  # "please cancel the booking"
        has_object = tokens[place + 1][1] in ("the", "my", "that", "this", "all", "both") and tokens[place][0] in VERBS
        is_all_it_says = in_short_turn and has_object and tokens[place][1] not in said.NEED_A_PARTICLE
        return is_all_it_says and _keeps_to(tokens, place, proposal) and proposal.asks_only_to(tokens[place][1])
    if place and tokens[place - 1][1] == "just" and proposal.does_more_than(tokens[place][1]):
        return False  # "just lock it" leaves out the rest
    switches = (words for _, words in tokens[place + 1 : place + 4] if words in ("up", "down", "off"))
    if tokens[place][1] in ("turn", "switch", "scale") and not all(map(proposal.has_phrase, switches)):
        return False
    return tokens[place][1] in said.CARRYING_OUT or proposal.proposes(tokens[place][1])


def _precedes_question(tokens: list[Token], place: int) -> bool:
    """Tells "go ahead, and when will it arrive?", which agrees before it asks, from "go ahead?"."""
    return any(cue is said.ASKS or cue is said.CAN_YOU for cue, _ in tokens[place + 1 : place + 60])


def only_acknowledges(agreement: Agreement, tokens: list[Token], proposal: Proposal) -> bool:
    """Words like "okay" also open answers and changes of subject. They agree if the rest keeps to the proposal."""
    if said.YES in agreement.cues or said.GO in agreement.cues:
        return False
    concession = max((place for place, token in enumerate(tokens) if token[1] == "but"), default=0)
    if concession and tokens[concession + 1][1] == agreement.words:
        tokens = tokens[concession:]  # "a bit steep, but OK"
    rest = [token for token in tokens if token[0] not in SAYS_NOTHING_MORE]
    if said.GOOD in agreement.cues or agreement.words in said.WILLINGLY or agreement.words == "correct":
        also = next((place for place, (cue, _) in enumerate(rest[:2]) if cue is said.ALSO), None)
        if also is not None and (not also or rest[0][0] is said.CAN_YOU):
            return False  # "Correct. Can you also..." has agreed, and moved on
    cues = dict(rest)
    if said.PICK in cues:
        return True
    if said.GOOD in agreement.cues:
        return any(
            cue in VERBS and opens_clause(tokens, place) and not _carries_it_out(words, proposal)
            for place, (cue, words) in enumerate(tokens)
            if (cue, words) in rest[:3]
        )
    if said.USE in cues and said.MEANS in cues:
        return not proposal.does(CONSENT)
    if agreement.words in said.WILLINGLY and rest and _is_a_remark(rest) and not agreement.sentence:
        return proposal.asks_for_details()
    if rest and rest[0][1] in ("that'd", "that'll", "would") and len(rest) < 5 and said.NOT not in cues:
        return False  # "sure, that'd be handy"
    if any(cue is said.LINK or cue is said.ASIDE for cue, _ in rest):
        return True  # "sure, my name is..."
    return not all(cue in _GLUE or _echoes(cue, words, proposal) for cue, words in rest)


def _carries_it_out(verb: str, proposal: Proposal) -> bool:
    """After a word of agreement, "grab it" and "file it" need not be the assistant's own verb."""
    if verb in said.CARRYING_OUT or (verb in said.TAKING_UP and not any(map(proposal.proposes, said.TAKING_AWAY))):
        return True
    return (verb in ("charge", "pay") and proposal.names_a_price()) or (is_action(verb) and proposal.proposes(verb))


def _echoes(cue: str, words: str, proposal: Proposal) -> bool:
    if words == "do" or words.startswith(("no change", "no edit", "no note")) or _carries_it_out(words, proposal):
        return True
    return cue in _MAY_ECHO and (
        proposal.has(words.removesuffix("'s")) or (words in said.COSTING and proposal.names_a_price())
    )


def _is_a_remark(tokens: list[Token]) -> bool:
    """As in "sure, I'm heading out anyway", which neither gives a detail nor asks for anything."""
    has_subject = tokens[0][0] in (said.LINK, said.SUBJECT, said.HARMLESS, said.ASIDE) and tokens[0][1] != "here's"
    if not has_subject and not (tokens[0][0] is WORD and tokens[0][1].endswith("s") and len(tokens) > 1):
        return False  # "it expires tomorrow" has lost its "it" by now
    return all(cue is not said.WANT and (cue is not WORD or word.isalpha()) for cue, word in tokens)
