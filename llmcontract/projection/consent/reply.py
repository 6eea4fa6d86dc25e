"""A user's turn as sentences of cues, without the words that are somebody else's."""

import re
import unicodedata
from functools import cache

from llmcontract.projection.consent import reply_words as said
from llmcontract.projection.consent.lexicon import PAUSE, PERIOD, QUERY, WORD, Lexicon, Token, split, straighten

AGREEMENT = frozenset({said.YES, said.GO, said.GOOD, said.OKAY})
BOUNDARY = frozenset({PAUSE, PERIOD, QUERY})
VERBS = frozenset({said.ACTION, said.UNDO})
# A clause opens after these...
OPENERS = frozenset({PAUSE, PERIOD, QUERY, said.AND, said.THEN, said.BUT, said.ALSO})
# ...and is still opening after these. Only there do words speak for the user: "please proceed", not "how do I proceed".
LEAD_INS = AGREEMENT | {said.PLEASE, said.FILLER, said.WANT, said.THAT, said.SHRUG, said.ANYWAY, said.NO}
# What may follow a word that has to end its clause.
CLAUSE_ENDS = OPENERS | AGREEMENT | {said.PLEASE, said.FILLER, said.ANYWAY, said.SHRUG, said.WANT}

COURTESY = frozenset({said.FILLER, said.PLEASE, said.THAT, said.ANYWAY, said.AND, said.THEN, PAUSE, PERIOD})
SAYS_NOTHING_MORE = COURTESY | AGREEMENT | {said.SHRUG, said.GRUMBLE, said.RESIGNED, said.BUT}

SHORT_TURN = 24  # tokens: a turn this short has one subject, so all of it bears on any agreement in it
LONG_TURN = 56  # and one this long has several

QUOTED = "quoted"  # stands in for a quotation
_QUOTATION = r"""(?ms)```.*?(?:```|\Z)|~~[^~\n]*~~|^[ ]{0,3}>[^\n]*|"[^"\n]*"|(?<!\w)'[^'\n]{1,200}'(?!\w)"""
_SPEAKER = (
    r"(?i)^\W*(?!answer|reply|response|confirm|decision|final|yes|ok|sure|fine)"
    r"(?:[a-z]+|[\w ]*\bfrom \w+): (?=\W*(?:ye|ok|go|sure|appr))"
)
_PASTED_LINE = 80  # characters, as in "Bo: yes, go ahead"
_WRAPPING = " \t\r\n\"'`*.!"


@cache
def _lexicon() -> Lexicon:
    return Lexicon(said.VOCABULARY)


def read(text: str) -> list[Token]:
    if not text.isascii():
        text = straighten(text)
        if not text.isascii():
            text = "".join(map(_plain, unicodedata.normalize("NFKC", text).lower()))
    if "_" in text and (text[0] == "_" or " _" in text):
        text = re.sub(r"\b_+|_+\b", "", text)  # Markdown's emphasis
    if '"' in text or ">" in text or "`" in text or "~" in text or " '" in text or text[:1] == "'":
        text = _unquoted(text)
    if "r. " in text or "R. " in text:
        text = re.sub(r"(?i)\b([dm]r)\. ", r"\1 ", text)  # the point in "Dr. Lee" ends no sentence
    if _run_together().search(text):
        text = _run_together().sub(r"\g<0> ", text)
    if ", right" in text or ", RIGHT" in text:
        text = re.sub(r"(?i)\b(yeah), (right)(?=[.!]|$)", r"\1 \2", text)  # sarcasm
    if ":" in text and len(text) < _PASTED_LINE:
        text = re.sub(_SPEAKER, f"{QUOTED} said ", text)
    if _drawn_out().search(text):
        text = _drawn_out().sub(_squeezed, text)
    return _lexicon().read(split(text))


@cache
def _drawn_out() -> re.Pattern[str]:
    return re.compile(r"([a-zA-Z])\1\1+")


def _squeezed(run: re.Match[str]) -> str:
    """ "suuure" and "goood": the letter once, unless only twice makes a word that we know."""
    before, after = (
        re.split(r"\W", run.string[max(run.start() - 20, 0) : run.start()])[-1],
        run.string[run.end() :][:20],
    )
    doubled = (before + run[1] * 2 + re.split(r"\W", after)[0]).lower()
    return run[1] * (1 if _lexicon().read([doubled])[0][0] is WORD else 2)


@cache
def _run_together() -> re.Pattern[str]:
    """A mark typed with no space after it, other than in a figure or a file's name."""
    return re.compile(
        r"[,;!.](?=\w)(?:(?<!\.)(?!\d)|(?=[A-Z][a-z ]|(?i:but|wait|not?|if|only|actually|don'?t|stop)\b))"
    )


def _plain(character: str) -> str:
    """Sets an emoji apart as a word, and drops what cannot be seen, such as skin tones and zero-width joiners."""
    if character.isascii():
        return character
    category = unicodedata.category(character)
    if category in ("Cf", "Sk", "Mn"):
        return ""
    return f" {character} " if category == "So" else character


def _unquoted(text: str) -> str:
    bare = text.strip(_WRAPPING)
    if len(bare) < 30 and bare.replace(" ", "").replace(",", "").isalpha():
        return bare  # told to reply "yes", some people type the quotes too
    return re.sub(_QUOTATION, f" {QUOTED} ", text)


def split_sentences(tokens: list[Token]) -> list[list[Token]]:
    found, start = [], 0
    for end, (cue, _) in enumerate(tokens, 1):
        if cue is PERIOD or cue is QUERY:
            if end - start > 1:
                found.append(tokens[start:end])
            elif cue is QUERY and found:
                found[-1][-1] = tokens[start]  # "yes!?"
            start = end
    return found


def opens_clause(tokens: list[Token], place: int) -> bool:
    """Whether nothing but lead-ins stands between the start of its clause and this token."""
    for before in range(place - 1, max(place - 12, -1), -1):
        cue, words = tokens[before]
        if cue not in LEAD_INS:
            return cue in OPENERS or words == "actually"
    return place < 12


def clause_after(tokens: list[Token], place: int) -> list[Token]:
    """The rest of the clause that holds this token, as far as it can matter."""
    rest = tokens[place + 1 : place + SHORT_TURN]
    for length, (cue, _) in enumerate(rest):
        if cue in BOUNDARY:
            return rest[:length]
    return rest


def is_bare_command(tokens: list[Token], place: int) -> bool:
    """Whether this verb has no object but a pronoun: "send it", "delete them all now"."""
    for cue, _ in clause_after(tokens, place):
        if cue in OPENERS:
            break
        if cue not in (said.THAT, said.FILLER, said.PLEASE, said.ANYWAY):
            return False
    return True


def says_how_to_pay(tokens: list[Token], place: int) -> bool:
    """Whether the "if" at this place is like that of "use my Visa if there is a difference"."""
    if tokens[place][1] != "if" or tokens[place + 1][1] not in said.IF_IT_COMES_TO_THAT:
        return False
    cues = dict(tokens)
    sets_a_limit = any(words in ("no", "enough") or words[0] in "$€£" for _, words in clause_after(tokens, place))
    follows_agreement = any(cue in AGREEMENT or cue is said.BUT for cue, _ in tokens[max(place - 2, 0) : place])
    names_a_way = said.MEANS in cues or any("card_" in word or "paypal_" in word for _, word in tokens)
    return names_a_way and not sets_a_limit and not follows_agreement
