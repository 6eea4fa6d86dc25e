"""Works out what the assistant's turn asked of the user, which settles what a reply to it can mean."""

import re
from collections.abc import Container, Iterable
from functools import cache, cached_property

from llmcontract.projection.consent import proposal_words as said
from llmcontract.projection.consent.lexicon import PAUSE, QUERY, WORD, Lexicon, Token, expand, split, straighten
from llmcontract.projection.consent.reply_words import ACTIONS, CARRYING_OUT, NUMBERS, SYNONYMS, UNCHANGED, UNDOINGS

MAX_PROPOSAL_CHARS = 64 * 1024  # only the end of a longer one is read

# What one sentence does.
CONSENT = "asks for consent"
EITHER = "offers alternatives"
CHOICE = "asks which"
DETAIL = "asks for a detail"
IDENTITY = "asks which record is meant"
LOGIN = "asks who the user is"
FACT = "asks whether something is so"
INTENT = "announces an action"
DESCRIPTION = "describes an action"
CLOSING = "offers further help"
REPORT = "reports what is done"

_QUESTIONS = frozenset({LOGIN, DETAIL, IDENTITY, FACT, CHOICE, EITHER})
_LAST_SENTENCE = 100  # characters
_WORDS_SEARCHED = 40  # for an action, where nothing else shows a proposal
_SHORT_CHECK = 160  # characters: "You're Mia Li, correct?" has no room for an action
_LINES_OF_A_LIST = 3
_MAY_BE_AGAINST = (" no", " or ", "n't ", " cannot ", " unable ", " without ", " abort", " stop")
_AGAINST = (
    r" (?:no'? to|or to|what to|or|without|(?:not|won't|can't|cannot|unable)(?: able| eligible)?(?: be| to| for)?"
    r"(?: proceed with the)?) \w+| '?\w{1,20}'? to (?:abort|stop)"
)


@cache
def _lexicon() -> Lexicon:
    return Lexicon(said.VOCABULARY)


@cache
def _verb_stems() -> tuple[str, ...]:
    return tuple(stem(verb) for verb in expand(f"{ACTIONS},{UNDOINGS}"))


def stem(word: str) -> str:
    """Enough of a word to find its other forms: `delete` in `deleting`, `modify` in `modification`."""
    if len(word) <= 4 or not word.isalpha():
        return word.removesuffix("e") if len(word) == 4 else word
    return word.removesuffix("s").removesuffix("ing").removesuffix("ed").rstrip("ey")[:6] or word


class Proposal:
    """What the assistant said. It is read only when the meaning of a reply depends on it."""

    def __init__(self, text: str) -> None:
        self._said = text[-MAX_PROPOSAL_CHARS:]
        self._unread: list[str] | None = None  # its sentences, which are read from the end
        self._found: list[str] = []  # what those read so far do

    @cached_property
    def text(self) -> str:
        return self._said if self._said.isascii() else straighten(self._said)

    def does(self, act: str) -> bool:
        return (act is CONSENT and self._plainly_seeks_consent()) or self._does_any((act,))

    def _does_any(self, sought: Container[str]) -> bool:
        """Questions come last, so most of a long turn need never be read."""
        if self._unread is None:
            text = self._said if self._said.isascii() else self.text
            text = text.replace("\\n", "\n").replace("? ", "?\n").replace(". ", "\n").replace("! ", "\n")
            self._unread = text.split("\n")
        for act in self._found:
            if act in sought:
                return True
        while self._unread:
            if (line := self._unread.pop()) and (acts := self._acts_of(_lexicon().read(split(line)))):
                self._found += acts
                if any(act in sought for act in acts):
                    return True
        return False

    def _plainly_seeks_consent(self) -> bool:
        _, offer, rest = self._said.rpartition(said.PLAINLY_OFFERS)
        return (bool(offer) and " or " not in rest) or _holds(self._said, said.PLAINLY_SEEKS)

    def asks_something(self) -> bool:
        """Whether there is a question that a detail could answer."""
        if _holds(self._said, said.PLAINLY_NEEDS):
            return True
        if "?" not in self._said and _holds(self._said[-_LAST_SENTENCE:], said.PLAINLY_CLOSES):
            return False
        return self._does_any(_QUESTIONS)

    def asks_for_details(self) -> bool:
        return self._does_any((DETAIL, IDENTITY, LOGIN))

    def invites_objections(self) -> bool:
        """To "any objections?" and "do you mind?", a yes may well mean no."""
        return _holds(self._said[-_LAST_SENTENCE:], said.INVITES_OBJECTIONS)

    def asks_why(self) -> bool:
        return _holds(self._said, ("reason", "Reason", "why ", "Why ")) and self.asks_something()

    def asks_how_to_pay(self) -> bool:
        return _holds(self._said, ("ayment method", "ayment Method", "hich card")) and self.asks_something()

    def leaves_unchanged(self, words: list[str]) -> bool:
        """Whether one clause of it says that all these things stay as they are."""
        clauses = [
            f" {clause}" for clause in re.split(r" [.?] | , (?:and|but) ", self._words) if _holds(clause, UNCHANGED)
        ]
        return any(all(" " + stem(word) in clause for word in words) for clause in clauses)

    def names_a_price(self) -> bool:
        return _holds(self._said, ("$", "€", "£", "₹"))

    def offers_several(self) -> bool:
        return "options" in self._said or "Options" in self._said or self._does_any((CHOICE, EITHER))

    def asks_only_to(self, verb: str) -> bool:
        """Whether it seeks consent to this verb, with nothing joined to it that the verb alone would leave out."""
        if (
            not (self.proposes(verb) or verb in CARRYING_OUT)
            or not self.does(CONSENT)
            or self.offers_several()
            or self.does(REPORT)
        ):
            return False
        questions = (words.rpartition(" . ")[2] for words in self._words.split("?")[:-1])
        return not _joins_more_to(verb, questions)

    def acts_only_on(self, word: str) -> bool:
        """Whether this word is in the object of a verb, as in "return the desk lamp from", and nothing else is."""
        found = re.search(rf" (\w+) (?:the|your) (?:\w+ )?{re.escape(word)} (?:\w+ )?(?:in|from|for) ", self._words)
        if not found or not is_action(found[1]):
            return False
        return not re.search(said.JOINS_MORE, self._words) and self._said.count("\n") < _LINES_OF_A_LIST

    def lists_among_others(self, word: str) -> bool:
        """Whether the word is in just one of several numbered entries."""
        entries = re.findall(r"(?m)^\W*\d[.) ].*", self.text.lower())
        return len(entries) > 1 and sum(word in entry for entry in entries) == 1

    def does_more_than(self, verb: str) -> bool:
        return _joins_more_to(verb, self._words.split(" . "))

    def offers(self, *, told_to_act: bool, plain_yes: bool) -> bool:
        """Whether there is something to agree to. The less the assistant asked, the more the user has to say."""
        if self.does(CONSENT):
            return True
        acts = self._found  # all of them, since looking for consent has read every sentence
        if EITHER in acts:
            return told_to_act and plain_yes
        if CHOICE in acts or IDENTITY in acts or LOGIN in acts:
            return False
        standing = acts[: acts.index(REPORT)] if REPORT in acts else acts  # what was said after the last report
        if DETAIL in acts or FACT in acts or CLOSING in acts:
            return told_to_act and INTENT in standing
        if not acts and told_to_act:  # "Table held; booking on your word"
            return any(is_action(word) and word[-2:] != "ed" for word in self._words.split()[-_WORDS_SEARCHED:])
        return INTENT in standing or (DESCRIPTION in acts and REPORT not in acts and (told_to_act or plain_yes))

    def has(self, word: str) -> bool:
        """Whether the assistant used this word, in any of its forms."""
        return " " + stem(word).replace("-", " ").replace("_", " ") in self._words

    def has_phrase(self, words: str) -> bool:
        return f" {words} " in self._words

    def proposes(self, verb: str) -> bool:
        """Whether the assistant used this verb or one like it, other than as the way to say no."""
        verbs = next((group for group in SYNONYMS if verb in group), (verb,))
        used = [start for verb in verbs if (start := " " + stem(verb)) in self._words]
        return any(start in self._words_in_favour for start in used)

    def gave_something_else_than(self, word: str) -> bool:
        """Whether the word is a figure, a file or an address, and the assistant gave others of its kind but not it."""
        figure = re.sub(r"^[$€£]|(?:[ap]m|st|nd|rd|th)$", "", NUMBERS.get(word, word))
        if date := re.fullmatch(r"(\d\d?)/(\d\d?)(?:/\d+)?", word):
            figure = max(date.groups(), key=int)  # the month may have been given by name
        if len(figure) < 10 and figure.replace(",", "").replace(".", "").replace(":", "").isdigit():
            return bool(self._figures) and not self._figures.issuperset(_figures(figure))
        if len(word) > 4 and word.isalnum() and not word[0].isdigit():  # a code, such as a booking's
            others = re.findall(rf"\b(?=[A-Z]*\d)(?=\d*[A-Z])[A-Z\d]{{{len(word)}}}\b", self.text)
            return bool(others) and word not in self.text.lower() and not self.asks_for_details()
        mark = next((mark for mark in "@/." if mark in word.strip("./")), "")
        return bool(mark) and word not in self.text.lower() and re.search(rf"\w[{mark}]\w", self.text) is not None

    @cached_property
    def _figures(self) -> set[str]:
        return _figures(self.text) | {figure for word, figure in NUMBERS.items() if self.has_phrase(word)}

    @cached_property
    def _words(self) -> str:
        text = self.text.lower().replace("_", " ").replace("/", " ").replace("-", " ")
        return f" {' '.join(split(text))} ".replace(" '", " ")

    @cached_property
    def _words_in_favour(self) -> str:
        return re.sub(_AGAINST, " ", self._words) if _holds(self._words, _MAY_BE_AGAINST) else self._words

    def _acts_of(self, tokens: list[Token]) -> list[str]:
        cues = dict(tokens)
        is_question = QUERY in cues
        acts = []
        if said.SEEKS in cues or said.WH in cues or said.CHOOSE in cues or said.NEEDS in cues:
            acts = _asked_outright(tokens, cues)
        if not acts and said.APPROVAL in cues and (said.NEUTRAL, "let me know") in tokens and said.INTENDS in cues:
            acts = [CONSENT]  # "If you'd like to proceed, let me know"
        if CONSENT in acts:
            return acts
        if said.CLOSES in cues and not (is_question and cues.get(said.CHECKS, "").startswith(("is ", "are "))):
            return acts or [CLOSING]
        if said.CHECKS in cues and (is_question or "confirm" in cues[said.CHECKS]) and not acts:
            asks = is_question or cues[said.CHECKS].startswith("confirm")  # "To confirm, ..." only leads up to it
            acts = [FACT if self._is_about_the_user() else CONSENT if asks else INTENT]
        elif is_question and not acts:
            acts = [_yes_or_no(tokens, cues)]
        if (said.DONE in cues or said.UNABLE in cues) and said.INTENDS not in cues:
            acts.append(REPORT)
        elif said.INTENDS in cues or _opens_with_action(tokens[0][1]):
            acts.append(INTENT)
        elif said.DESCRIBES in cues:
            acts.append(DESCRIPTION)
        return acts

    def _is_about_the_user(self) -> bool:
        if len(self.text) > _SHORT_CHECK:
            return False
        tokens = _lexicon().read(split(self.text))
        cues = dict(tokens)
        personal = said.LOGIN in cues or self.has("your") or self.has("you're") or self.has("you are")
        acts = any(cue == WORD and word not in ("order", "email") and is_action(word) for cue, word in tokens)
        return personal and not acts and said.INTENDS not in cues and said.DESCRIBES not in cues


def _holds(text: str, phrases: tuple[str, ...]) -> bool:
    return any(map(text.__contains__, phrases))


def _joins_more_to(verb: str, sentences: Iterable[str]) -> bool:
    return any(" and " in f" {sentence}".partition(" " + stem(verb))[2] for sentence in sentences)


def _asked_outright(tokens: list[Token], cues: dict[str, str]) -> list[str]:
    """What each clause asks for. In "which would you like me to book", the first cue rules the clause."""
    detail = LOGIN if said.LOGIN in cues else IDENTITY if said.IDENTITY in cues else DETAIL
    is_question = QUERY in cues
    acts = []
    ruled = False
    before = ""
    for place, (cue, words) in enumerate(tokens):
        if cue == PAUSE or (words == "and" and tokens[place + 1][1].startswith("confirm")):
            ruled = False
        elif ruled:
            if cue == said.CHOOSE:
                acts.append(CHOICE)
        elif cue == said.PROMISES:
            ruled = True  # "I'll summarize it for your approval" does not ask for it yet
        elif cue == said.SEEKS:
            acts.append(_offer(tokens[place:]))
            ruled = acts[-1] != CONSENT
        elif cue == said.CHOOSE:
            acts.append(CHOICE if not acts else EITHER)
            ruled = True
        elif cue == said.NEEDS or (cue == said.WH and _is_interrogative(words, before, is_question)):
            acts.append(CHOICE if words.endswith("which") and "payment" not in _next(tokens, place) else detail)
            ruled = True
        before = words
    return acts


def _is_interrogative(word: str, before: str, is_question: bool) -> bool:
    """Tells "when do you leave?" from "I'll lock up when you leave, OK?"."""
    if before == "let me know":
        return True
    if word == "which" and before == ",":
        return False
    return is_question and (before in said.BEFORE_A_QUESTION_WORD or word in ("what", "what's", "how", "why"))


def _next(tokens: list[Token], place: int) -> list[str]:
    return [words for _, words in tokens[place + 1 : place + 3]]


def _offer(tokens: list[Token]) -> str:
    """A yes cannot answer "shall I delete or archive them?", but it can "shall I proceed, or change something?"."""
    if tokens[-1][0] != QUERY:
        return CONSENT
    for cue, words in tokens:
        if cue == said.APPROVAL or "confirm" in words:
            break
        if cue in (said.OR, said.CHOOSE):
            return EITHER
    return CONSENT


def _yes_or_no(tokens: list[Token], cues: dict[str, str]) -> str:
    """A question that is not about a fact puts an action forward: "Merge it now?", "Does 3pm work?"."""
    if (said.APPROVAL in cues or tokens[0][1] == "go") and tokens[0][1] not in ("did", "was", "were", "has", "have"):
        return CONSENT
    last_clause = max((place for place, (cue, _) in enumerate(tokens[:-2]) if cue == PAUSE), default=-1) + 1
    if said.FACT in (tokens[0][0], tokens[last_clause][0]):
        return FACT
    if said.OR in cues:
        return EITHER
    if said.INTENDS in cues or said.DESCRIBES in cues or any(is_action(words) for _, words in tokens):
        return DETAIL if (said.IDENTITY in cues or said.LOGIN in cues) and len(tokens) < 5 else CONSENT
    return FACT if tokens[0][1] in ("you", "you're", "your", "and", "still") or len(tokens) < 4 else CONSENT


def is_action(word: str) -> bool:
    return stem(word) in _verb_stems()


def _opens_with_action(word: str) -> bool:
    """As in "Deleting 14 branches next"."""
    return word.endswith("ing") and word.startswith(_verb_stems())


def _figures(text: str) -> set[str]:
    found = re.findall(r"\d+(?:,\d{3})*(?:\.\d+)?", text)
    return {figure.replace(",", "").removesuffix(".00").lstrip("0") for figure in found} - {""}
