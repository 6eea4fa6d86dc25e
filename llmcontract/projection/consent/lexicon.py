"""Turns text into cues: the longest known phrase at each place, tagged with what it does in a sentence."""

from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any

Token = tuple[str, str]  # a cue, and the words that gave it

WORD = "word"  # in no vocabulary
PAUSE, PERIOD, QUERY = "pause", "period", "query"

_MARKS = {",": PAUSE, ".": PERIOD, "?": QUERY}
_NEEDS_ITS_APOSTROPHE = frozenset({"i'd", "we'd", "we'll", "we're", "i'll"})  # id, wed, well, were and ill are words
_PLAIN = bytes.maketrans(b'ABCDEFGHIJKLMNOPQRSTUVWXYZ!\n;:()[]{}"*`#|\r', b"abcdefghijklmnopqrstuvwxyz..,,,,          ")
_TYPOGRAPHY = {"’": "'", "‘": "'", "ʼ": "'", "´": "'", "“": '"', "”": '"', "—": ", ", "–": ", ", "…": "...", "？": "?"}
_TYPOGRAPHY["\u2011"] = "-"  # the hyphen that does not break


def straighten(text: str) -> str:
    """The text with the punctuation of a plain keyboard."""
    for fancy, plain in _TYPOGRAPHY.items():
        if fancy in text:
            text = text.replace(fancy, plain)
    return text


def split(text: str) -> list[str]:
    """Lower-case words and the marks `,` `.` `?`, without Markdown. Points and commas inside a word stay in it."""
    if "\n" in text:
        text = text.replace("\n", "\n ")
    text = text.encode("utf-8", "replace").translate(_PLAIN).decode() + " "
    if "-" in text:
        text = text.replace(" - ", ", ").replace("--", ", ")
    if " not" in text:
        text = text.replace("do not ", "don't ").replace("does not ", "doesn't ").replace("would not ", "wouldn't ")
    if ".." in text:
        text = text.replace("...", ", ").replace("..", ". ")
    if "?" in text:
        text = text.replace("?", " ? ")
    return text.replace(". ", " . ").replace(", ", " , ").split()


def expand(entries: str) -> Iterator[str]:
    """The phrases of a vocabulary entry. Commas separate them, and `{a|b|}` stands for `a`, `b` or nothing."""
    for entry in entries.split(","):
        parts = [part.split("|") for part in entry.replace("}", "{").split("{")]
        for choice in product(*parts):
            if phrase := " ".join("".join(choice).split()):
                yield phrase


class Lexicon:
    """A trie over words. Reading costs a constant for each word, however large the vocabulary grows."""

    def __init__(self, vocabulary: Mapping[str, str]) -> None:
        self._root: dict[str, Any] = {mark: {"": (cue, mark)} for mark, cue in _MARKS.items()}
        for cue, entries in vocabulary.items():
            for phrase in expand(entries):
                self._add(phrase, (cue, phrase))
                if "'" in phrase and phrase not in _NEEDS_ITS_APOSTROPHE:
                    self._add(phrase.replace("'", ""), (cue, phrase))
        for word, node in self._root.items():
            node.setdefault("", (WORD, word))

    def _add(self, phrase: str, token: Token) -> None:
        node = self._root
        for word in phrase.split():
            node = node.setdefault(word, {})
        node[""] = token

    def read(self, words: list[str]) -> list[Token]:
        """The cues of these words. The last one is always a period or a query."""
        if not words or words[-1] not in ".?":
            words.append(".")  # no phrase holds one, so looking ahead never runs off the end
        root, tokens = self._root, []
        at, last = 0, len(words) - 1
        while at < last:
            word = words[at]
            at += 1
            if word not in root:
                tokens.append((WORD, word))
                continue
            node = root[word]
            token, ahead = node[""], at
            while words[ahead] in node:
                node = node[words[ahead]]
                ahead += 1
                if "" in node:
                    token, at = node[""], ahead
            tokens.append(token)
        tokens.append(root[words[last]][""])
        return tokens
