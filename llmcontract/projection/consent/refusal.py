"""Finds the words with which a user refuses or withdraws. They outweigh any yes in the same turn."""

from collections.abc import Iterator

from llmcontract.projection.consent import reply_words as said
from llmcontract.projection.consent.lexicon import PAUSE, QUERY, WORD, Token
from llmcontract.projection.consent.proposal import CONSENT, Proposal, is_action, stem
from llmcontract.projection.consent.reply import (
    AGREEMENT,
    BOUNDARY,
    CLAUSE_ENDS,
    COURTESY,
    LONG_TURN,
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
    if len(tokens) <= SHORT_TURN:
        return next((words for _, words in _refusals(tokens, proposal)), "")
    earlier_verbs: set[str] = set()
    sentences = split_sentences(tokens)
    last_go = max((number for number, sentence in enumerate(sentences) if said.GO in dict(sentence)), default=0)
    for number, sentence in enumerate(sentences):
        for place, words in _refusals(sentence, proposal, follows_more=number > 0):
            if not _is_aside(sentence, place, earlier_verbs, len(tokens) > LONG_TURN, number < last_go):
                return words
        earlier_verbs.update(stem(words) for cue, words in sentence if cue in VERBS)
    return ""


def _is_aside(
    sentence: list[Token], place: int, earlier_verbs: set[str], in_long_turn: bool, is_settled_later: bool
) -> bool:
    """Whether words of refusal, in a turn with room for several matters, are about some other one."""
    if sentence[place][1] == "wait" and place == 0 and sentence[-1][0] is QUERY and is_settled_later:
        return True  # "Wait, so there's no refund? Fine, do it"
    if sentence[0][1] in ("actually", "wait") or sentence[0][0] is said.BUT:
        return False
    if in_long_turn and len(sentence) > _ASIDE and (sentence[-1][0] is QUERY or sentence[0][0] is said.IF):
        return True  # "if it fails, stop"
    if not earlier_verbs:
        return False
    # "Yes, cancel the order. And hold off on transferring me."
    rest = [token for token in clause_after(sentence, place) if token[1] != "on"]
    cue, following = rest[0] if rest else (WORD, "")
    if (cue in VERBS or following.endswith("ing")) and all(cue is not said.THAT for cue, _ in rest[:2]):
        return is_action(following) and stem(following) not in earlier_verbs
    return in_long_turn and sentence[place][1] == "rather not" and cue is WORD and bool(following)


def _refusals(tokens: list[Token], proposal: Proposal, follows_more: bool = False) -> Iterator[tuple[int, str]]:
    for place, (cue, words) in enumerate(tokens):
        if cue not in CUES:
            continue
        following = tokens[place + 1]
        if cue is said.STOP:
            refuses = (words, following[1]) != ("no way", "to")
        elif cue is said.NOT:
            words = "" if gives_it_up(tokens, place, proposal) else _negated(tokens, place, proposal)
            refuses = bool(words)
        elif not opens_clause(tokens, place):
            refuses = cue is said.NO and len(tokens) == 3 and place == 1  # "God no"
        elif cue is said.NO:
            is_and = words == "n" and following[0] in VERBS  # "go ahead n apply"
            refuses = (
                following[0] in _AFTER_NO
                and not is_and
                and not ((place or follows_more) and _turns_down_an_extra(tokens, place))
            )
        elif cue is said.HALT:
            answers_in_kind = tokens[0][0] is said.YES and place <= 2 and words == "abort" and proposal.proposes(words)
            refuses = not answers_in_kind and _halts(words, following[0], proposal)
        else:
            refuses = words in said.BACKING_OUT and _backs_out(tokens, place, proposal)
        if refuses:
            yield place, words


def gives_it_up(tokens: list[Token], place: int, proposal: Proposal) -> bool:
    """To a return or a cancellation, "I don't want them any more" is the reason, not a refusal."""
    rest = " ".join(words for _, words in clause_after(tokens, place))
    is_unwanted = rest.startswith("want to keep") or rest in said.UNWANTED
    return is_unwanted and any(map(proposal.has, said.GIVING_BACK))


def _turns_down_an_extra(tokens: list[Token], place: int) -> bool:
    """As in "And no, I don't need insurance", which answers a second question."""
    rest = [token for token in tokens[place + 1 : place + 7] if token[0] not in (PAUSE, said.SUBJECT, said.PLAIN)]
    words = [words for _, words in rest]
    if words[:1] and words[0].endswith(("no other", "nothing else", "that's all", "that's everything")):
        return True
    length = 1 if words[:1] == ["don't need"] else 2 if words[:2] == ["don't", "want"] else 0
    return length > 0 and rest[length : length + 1] != [] and rest[length][0] is WORD


def _halts(words: str, following: str, proposal: Proposal) -> bool:
    if words in said.NO_THANKS:
        return following in CLAUSE_ENDS  # "I'm fine" refuses; "I'm fine paying that" does not
    # "Stop it" agrees to "shall I stop the server?". A lone "stop" is always meant for the assistant.
    return following in BOUNDARY or words == "wait" or not proposal.proposes(words)


def _backs_out(tokens: list[Token], place: int, proposal: Proposal) -> bool:
    """A lone "cancel" is a button that means no. "Cancel it" means no unless cancelling is what was proposed."""
    verb, following = tokens[place][1], tokens[place + 1][1]
    if len(tokens) == 2 or ((verb, following) == ("cancel", "that") and is_bare_command(tokens, place)):
        follows_a_yes = any(cue is said.YES for cue, _ in tokens[:place])
        return (verb == "cancel" and not follows_a_yes) or not proposal.proposes(verb)
    return is_bare_command(tokens, place) and not proposal.proposes(verb) and proposal.does(CONSENT)


def _negated(tokens: list[Token], place: int, proposal: Proposal) -> str:
    """Refusals such as "don't", "not okay", "I don't want it" and "don't send it"; but not "don't cc Bob"."""
    words = tokens[place][1]
    rest = clause_after(tokens, place)
    if all(cue in COURTESY for cue, _ in rest):
        is_idiom = place and tokens[place - 1][1] in ("if", "or")
        return "" if is_idiom else words
    for offset, (cue, following) in enumerate(rest[:6], place + 1):
        if (words, following) in (("wasn't", "sure"), ("can't", "go")) and offset <= place + len(rest) - 1:
            break  # "I wasn't sure at first", "it can't go to my card"
        if cue in AGREEMENT or following in said.CONSENTING:
            return f"{words} {following}"
        if words in said.IN_THE_PAST and following != "want":
            continue  # "I couldn't cancel it in time"
        if cue in VERBS and words in ("doesn't", "can't") and proposal.text and not proposal.proposes(following):
            break  # a fact about something else: "I can't leave him"
        if (cue in VERBS or following in said.WILLING) and is_bare_command(tokens, offset):
            return f"{words} {following}"
        if cue in OPENERS or (cue is WORD and following not in said.WILLING):
            break
    return ""
