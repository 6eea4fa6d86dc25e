"""Every kind of observation that a contract can tell apart before it asks a condition."""

from collections.abc import Iterable, Iterator
from itertools import count
from typing import NamedTuple

from llmcontract.analysis.graphs import TooLarge, crawl
from llmcontract.compiler.patterns import matches_any, split_tool
from llmcontract.compiler.program import READINGS, Event

MOST_PATTERN_STATES = 5_000
TOOL_SOURCES = ("call", "result", "error")
_PREFIX = "mcp__"
_WHOLE_PREFIX = "mcp__s__"

_Positions = frozenset[tuple[int, int]]  # each a pattern's number, and how much of it has been matched


class Letter(NamedTuple):
    source: str
    name: str  # a tool that stands for all those which match the same patterns, or a user turn's reading
    tool: str | None = None  # `@tool`, if it is the same for all of them


class Alphabet:
    """`complete` is false if the patterns overlap in too many ways to list, and then nothing can be proved."""

    def __init__(self, events: Iterable[Event]) -> None:
        patterns = list(dict.fromkeys(pattern for event in events for pattern in (*event.tools, *event.excepted)))
        literals = {pattern for pattern in patterns if "*" not in pattern}
        globs = [pattern for pattern in patterns if "*" in pattern]
        self.complete = True
        self.example_of = {pattern: _example(pattern, literals) for pattern in patterns}
        names = [*self.example_of.values(), _example("other*", literals)]
        try:
            names += _every_overlap(patterns)
        except TooLarge:
            self.complete = False

        def likeness(name: str) -> tuple[object, ...]:
            exact = literals & {name, split_tool(name)[1]}
            return (frozenset(exact), *(matches_any([glob], name) for glob in globs))

        classes: dict[object, str] = {}
        for name in filter(None, names):
            classes.setdefault(likeness(name), name)
        self.tools = list(classes.values())
        self.example_of = {pattern: classes[likeness(name)] for pattern, name in self.example_of.items() if name}
        self.letters = [*(Letter("user", reading) for reading in READINGS), Letter("assistant", "")]
        for name in self.tools:
            own = split_tool(name)[1]
            known = own if (own in literals and not own.startswith(_PREFIX)) or own != name in literals else None
            self.letters += [Letter(source, name, known) for source in TOOL_SOURCES]


def _example(pattern: str, taken: set[str]) -> str:
    filler = "tool" if pattern == "*" else "_tool" if pattern == "other*" else "x"
    while "*" in pattern and pattern.replace("*", filler) in taken:
        filler += "x"
    return pattern.replace("*", filler)


class _Reading(NamedTuple):
    """Part of a name, read by every pattern at once: as a whole, and from the end of its `mcp__server__`."""

    prefix: str | None  # what matters of the prefix so far; None once it is over, or cannot be one
    whole: _Positions
    own: _Positions


def _every_overlap(patterns: list[str]) -> list[str]:
    """A name for each set of patterns that one name can match."""
    if all(pattern == "*" or "*" not in pattern for pattern in patterns):
        return []  # exact names and a lone `*`: the examples are all there is
    used = set("".join(patterns) + _PREFIX)
    spare = next(letter for letter in map(chr, count(ord("x"))) if letter.isalpha() and letter not in used)

    def skipping_stars(positions: Iterable[tuple[int, int]]) -> _Positions:
        found = set()
        for number, at in positions:
            found.add((number, at))
            while patterns[number][at : at + 1] == "*":
                found.add((number, at := at + 1))
        return frozenset(found)

    def advance(positions: _Positions, character: str) -> _Positions:
        ahead = ((number, at, patterns[number][at : at + 1]) for number, at in positions)
        return skipping_stars((number, at + (wanted != "*")) for number, at, wanted in ahead if wanted in ("*", character))

    fresh = skipping_stars((number, 0) for number in range(len(patterns)))
    start = _Reading("", fresh, frozenset())
    names = {start: ""}
    found: dict[object, str] = {}

    def successors(reading: _Reading) -> Iterator[_Reading]:
        wanted = {patterns[number][at : at + 1] for number, at in reading.whole | reading.own} - {"", "*"}
        if reading.prefix is not None:
            wanted.add(_PREFIX[min(len(reading.prefix), len(_PREFIX) - 1)])
        for character in (spare, *sorted(wanted)):
            own = fresh if reading.prefix == _WHOLE_PREFIX else reading.own
            after = _Reading(
                _prefix_after(reading.prefix, character), advance(reading.whole, character), advance(own, character)
            )
            name = names[reading] + character
            names.setdefault(after, name)
            matched = frozenset(number for number, at in after.whole | after.own if at == len(patterns[number]))
            found.setdefault(matched, name)
            yield after

    for _ in crawl(start, successors, MOST_PATTERN_STATES):
        pass
    return list(found.values())


def _prefix_after(prefix: str | None, character: str) -> str | None:
    """Follows `split_tool`, with `s` standing for any server's name."""
    if prefix is None or prefix == _WHOLE_PREFIX:
        return None
    if len(prefix) < len(_PREFIX):
        return prefix + character if _PREFIX.startswith(prefix + character) else None
    if character != "_":
        return _PREFIX + "s"
    return None if prefix == _PREFIX + "_" else prefix + "_"
