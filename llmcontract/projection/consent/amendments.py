"""Which words turn an agreement into a request for something other than what was proposed."""

from itertools import pairwise

from llmcontract.projection.consent import reply_words as said
from llmcontract.projection.consent.lexicon import PAUSE, WORD, Token
from llmcontract.projection.consent.reply import (
    AGREEMENT,
    BOUNDARY,
    COURTESY,
    OPENERS,
    SAYS_NOTHING_MORE,
    VERBS,
    clause_after,
    opens_clause,
)
from llmcontract.projection.consent.sentence import REMARK, Judge, Sentence

_MAY_AMEND = VERBS | {said.WANT, said.USE, said.NO, said.PICK, said.MEANS, said.CAN_YOU, said.LOOK}


def _contrast(sentence: Sentence, place: int) -> bool:
    """Any "but" amends, unless all that follows is a grumble or more agreement."""
    tokens = sentence.tokens
    if tokens[place][1] in ("except", "excluding") and sentence.proposal.has_phrase(tokens[place][1]):
        return not sentence.repeats_proposal(place)
    rest = [cue for cue, _ in tokens[place + 1 :] if cue not in COURTESY]
    if not rest:  # "...though."
        rest = [cue for cue, _ in tokens[sentence.agreed_at + 1 : place] if cue not in COURTESY] or [WORD]
    if rest[0] is said.GRUMBLE and _MAY_AMEND.isdisjoint(rest):
        return False  # "but please hurry, I have a meeting"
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
    if sentence.carries and len(sentence.tokens[place - 1][1]) == 1 and sentence.tokens[place - 1][1].isdigit():
        return True  # from a numbered list: "go ahead with 1 and 3 only"
    restricts = sentence.in_short_turn and (opens_clause(sentence.tokens, place) or len(sentence.tokens) < REMARK)
    if not restricts or any(map(sentence.proposal.has_phrase, said.ASKS_IF_THAT_IS_ALL)):
        return False
    # "Just the lamp" leaves nothing out when the lamp is all that was proposed.
    named = [token for token in clause_after(sentence.tokens, place) if token[0] is not said.PLAIN]
    is_all_of_it = bool(named) and all(cue is WORD and sentence.proposal.acts_only_on(word) for cue, word in named)
    return not is_all_of_it


def _replacement(sentence: Sentence, place: int) -> bool:
    tokens, proposal = sentence.tokens, sentence.proposal
    words = tokens[place][1]
    if words in ("actually", "i meant"):
        return opens_clause(tokens, place) and not any(cue is said.GO for cue, _ in tokens[place + 1 : place + 4])
    if (
        words == "rather"
        and [words for _, words in tokens[place + 1 : place + 3]] == ["have", "had"]
        and not sentence.carries
    ):
        return False  # a regret: "I'd rather have had an exchange"
    if words.endswith("other") and any(
        cue is said.NOT or cue is said.THEN for cue, _ in tokens[max(place - 6, 0) : place]
    ):
        return False  # "don't touch the other items", "then my other order"
    if words.endswith("other") and proposal.has_phrase(f"another {tokens[place + 1][1]}"):
        return False
    if words in ("without", "should be") or words.endswith(("other", "different")):
        return sentence.in_short_turn and not sentence.repeats_pair(place)
    if words.startswith(("make", "change")):
        if tokens[place - 1][0] is said.NOT:
            return False
        return not sentence.repeats_proposal(place)
    if words == "instead" and tokens[place + 1][1] == "of":  # which amends nothing if the proposal is on its left
        kept = [words for cue, words in tokens[:place] if cue in (WORD, said.MEANS, said.LATER)]
        dropped = [words for cue, words in clause_after(tokens, place) if cue in (WORD, said.MEANS, said.LATER)]
        if kept and dropped and all(map(proposal.has, kept)) and not any(map(proposal.has, dropped)):
            return False
    return not (proposal.has(words) and sentence.repeats_proposal())


def _opposite(sentence: Sentence, place: int) -> bool:
    """As in "yes, cancel the order", said to a proposal to change it."""
    verb = sentence.tokens[place][1]
    is_about_it = sentence.carries or (sentence.in_short_turn and not sentence.is_firm)
    kept, words = sentence.tokens[place + 1]
    if verb in ("keep", "leave") and sentence.spares_the_rest(place) and (kept is not said.THAT or "else" in words):
        return False
    if verb == "keep" and said.MEANS in sentence.cues:
        return False
    if verb in ("keep", "leave") and sentence.in_short_turn:
        return opens_clause(sentence.tokens, place) and not sentence.proposal.proposes(verb)
    return is_about_it and sentence.is_the_point(place) and not sentence.proposal.proposes(verb)


def _only_looking(sentence: Sentence, place: int) -> bool:
    """As in "go ahead and check the price". "Yes, let me know when it's done" agrees."""
    words = sentence.tokens[place][1]
    if words.endswith(("when", "once", "if", "after", "posted", "updated", "me know")):
        return False
    return (
        sentence.carries
        and sentence.is_the_point(place)
        and (words == "know" or not sentence.proposal.has(words.split()[0]))
    )


def _other_particulars(sentence: Sentence, place: int) -> bool:
    """As in "yes, to Marco" and "do it in ten minutes", when the assistant said neither and asked for no detail."""
    tokens = sentence.tokens
    if not sentence.in_short_turn or not sentence.carries:
        return False
    if _agrees_to_one_of_two(sentence, place):
        return True
    if said.MEANS in sentence.cues:
        return tokens[place][0] is said.PREPOSITION and sentence.is_the_point(place) and _swaps_the_means(sentence)
    if place and tokens[place - 1][1].startswith(("thank", "sorry", "cheers")):
        return False
    start = max((before + 1 for before in range(place) if tokens[before][0] in OPENERS), default=0)
    if any(cue is said.SUBJECT or cue is said.LINK for cue, _ in tokens[start:place]):
        return False  # a remark of the user's own, such as "I need it for work"
    if start and tokens[start - 1][0] is said.AND and tokens[start][0] in VERBS and start > sentence.agreed_at + 2:
        return False  # a further errand: "yes, and post in the channel"
    if (
        tokens[place][1] == "to"
        and tokens[place + 1][0] is WORD
        and tokens[place + 2][1] in ("this", "it", "the", "my")
    ):
        return False  # a purpose: "to resolve this"
    follows_yes = place > 0 and tokens[place - 1][0] is said.YES
    if tokens[place][1].endswith("with") and (follows_yes or tokens[place + 1][1] in ("a", "an")):
        return _names_something_new(sentence, clause_after(tokens, place))  # "proceed with a normal push"
    if tokens[place][0] is said.PLAIN and not ((place == start or follows_yes) and sentence.is_the_point(place)):
        return False
    rest = clause_after(tokens, place)
    states = any(cue is said.LINK or cue in AGREEMENT for cue, _ in rest) or _holds_a_contracted_verb(rest)
    if states and tokens[place][0] is said.PLAIN:
        return False  # "yes, the sun's in my eyes"
    named = next((token for token in rest if token[0] is not said.PLAIN), None)
    is_new = (
        named is not None and named[0] is WORD and not named[1][0].isdigit() and not sentence.proposal.has(named[1])
    )
    return is_new and not sentence.proposal.asks_for_details()


def _holds_a_contracted_verb(clause: list[Token]) -> bool:
    """Tells "the bank's asking" from "the bank's address"."""
    return any(
        word.endswith("'s") and (following.endswith(said.PARTICIPLES) or cue is said.PREPOSITION)
        for (_, word), (cue, following) in pairwise(clause)
    )


def _agrees_to_one_of_two(sentence: Sentence, place: int) -> bool:
    """As in "yes to the boots", said of the boots and the scarf."""
    words = [words for _, words in sentence.tokens[place:]]
    if place == sentence.agreed_at + 1 and sentence.tokens[place + 1][0] is said.PICK:
        return "and" not in words  # "yes to the first one"
    if words[:2] not in (["to", "the"], ["on", "the"], ["for", "the"]) or place != sentence.agreed_at + 1:
        return False
    if "and" in words or "yes" in words:
        return False
    if not sentence.is_firm and sentence.proposal.lists_among_others(words[2]):
        return True
    return any(sentence.proposal.has_phrase(joined) for joined in (f"{words[2]} and", f"and the {words[2]}"))


def _swaps_the_means(sentence: Sentence) -> bool:
    """As in "yes, to my Amex", when the assistant said Visa and offered no choice."""
    proposal = sentence.proposal
    is_echo = any(cue is said.MEANS and proposal.has(words) for cue, words in sentence.tokens if words != "card")
    is_described = any(words == "credit" for _, words in sentence.tokens) and any(map(proposal.has, said.CARD_BRANDS))
    named_one = any(map(proposal.has, (*said.CARD_BRANDS, *said.ACCOUNTS)))
    return named_one and not is_echo and not is_described and not proposal.asks_for_details()


def _names_something_new(sentence: Sentence, tokens: list[Token]) -> bool:
    proposal = sentence.proposal
    return any(cue is WORD and not proposal.has(word) for cue, word in tokens) and not proposal.asks_for_details()


def _strange_word(sentence: Sentence, place: int) -> bool:
    """A figure, a file or a last word that the assistant did not give ("yes, send $50", "yes, monthly")."""
    tokens, proposal = sentence.tokens, sentence.proposal
    word = tokens[place][1]
    if not word.isascii() and word[0].isalpha() and word[0] > "ɏ":
        return not proposal.has(word)  # a script that we cannot read
    if not sentence.in_short_turn:
        return False
    if word.removesuffix("s") in said.PERIODS and sentence.carries and not proposal.has(word.removesuffix("s")):
        return any(map(proposal.has, said.PERIODS))  # "yes, older than a year", when it was a month
    is_a_count = word in said.NUMBERS and tokens[place - 1][0] not in (
        said.PLAIN,
        said.ONLY,
        said.THAT,
        WORD,
    )  # not "the blue one"
    if is_a_count or not word.isalpha():
        is_card_number = said.MEANS in sentence.cues and word[0] not in "$€£"
        return not is_card_number and proposal.gave_something_else_than(word)
    stands_alone = (
        word != "do" and tokens[place - 1][0] in (PAUSE, said.YES, said.GO) and tokens[place + 1][0] in BOUNDARY
    )
    if not (stands_alone and sentence.carries and sentence.is_the_point(place)) or any(
        cue in AGREEMENT for cue, _ in tokens[place:]
    ):
        return False
    return not proposal.has(word) and not proposal.asks_for_details()


AMENDMENTS: dict[str, Judge] = {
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
