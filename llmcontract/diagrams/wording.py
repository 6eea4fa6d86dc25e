"""Conditions, events and memory as short lines of text, spelt as in the contract."""

import json
import re
from collections.abc import Iterable
from functools import lru_cache

from llmcontract.compiler.program import Event, Term, Update
from llmcontract.syntax.source import SourceFile, Span
from llmcontract.text import printable, shorten

MAX_NAME_CHARACTERS = 60
MAX_TEXT_CHARACTERS = 600  # of a sentence or a condition

_STRING_OR_COMMENT = re.compile(r"""(r"[^"\n]*"|'[^'\n]*'|"(?:[^"\\\n]|\\.)*")|#[^\n]*""")

_NAME = re.compile(r"(?<![\w.$@])[^\W\d]\w*+(?!\s*\()")
_KEYWORDS = frozenset(("and", "or", "not", "in", "if", "then", "else", "for"))


def name(text: str) -> str:
    return printable(shorten(text, MAX_NAME_CHARACTERS))


def line(text: str, width: int = MAX_TEXT_CHARACTERS) -> str:
    return printable(shorten(text, width))


def value(constant: object) -> str:
    return line(json.dumps(constant, ensure_ascii=False, default=str), 200)


def written(term: Term) -> str:
    return _code(term.alias) if term.alias else _source(term.span)


def conjuncts(conditions: Iterable[Term]) -> list[str]:
    """The parts that must all hold, fit to be joined with `and`."""
    parts = [part for condition in conditions for part in _parts(condition)]
    return [
        f"({written(part)})" if len(parts) > 1 and part.op in ("or", "if") and not part.alias else written(part)
        for part in parts
    ]


def _parts(term: Term) -> list[Term]:
    if term.op != "and" or term.alias:
        return [term]
    return [part for operand in term.operands for part in _parts(operand)]


def definitions(terms: Iterable[Term], sources: Iterable[SourceFile]) -> tuple[str, ...]:
    """`limit = 500` for each `let` or template parameter that `terms` name. A constant shows the value in force."""
    found: dict[str, None] = {}
    pending = list(terms)[::-1]
    while pending:
        term = pending.pop()
        if term.alias:
            used = re.split(r"[\s(#]", term.alias)[0]
            declared = (lets[used] for lets in map(_lets, sources) if used in lets)
            in_force = f"{_code(term.alias)} = {value(term.value)}" if term.op == "const" else None
            found[in_force or next(declared, _code(term.alias))] = None
        else:
            found.update(dict.fromkeys(_arguments(term)))
            pending.extend(reversed(term.operands))
    return tuple(found)


@lru_cache(maxsize=32)
def _lets(file: SourceFile) -> dict[str, str]:
    """A term keeps only the innermost `let` that it came from, so the others are looked up in the source."""
    from llmcontract.syntax import tree
    from llmcontract.syntax.parser import parse_contract

    lets = (statement for statement in parse_contract(file) if isinstance(statement, tree.Let))
    return {let.name.text: _source(let.span).removeprefix("let ") for let in lets}


def _arguments(term: Term) -> Iterable[str]:
    """An operand that was written elsewhere is a template's argument. Its name is what the others leave uncovered."""
    file, start, end = term.span
    own, given = list(_blank(term.span.text)), []
    for operand in term.operands:
        if operand.span.file is file and start <= operand.span.start <= operand.span.end <= end:
            own[operand.span.start - start : operand.span.end - start] = " " * len(operand.span.text)
        else:
            given.append(written(operand))
    names = [word for word in _NAME.findall("".join(own)) if word not in _KEYWORDS] if given else []
    if len(names) != len(given):
        return ()
    return [f"{word} = {meaning}" for word, meaning in zip(names, given, strict=True) if word != meaning]


def _blank(code: str) -> str:
    return _STRING_OR_COMMENT.sub(lambda match: " " * len(match[0]), code)


def event_source(event: Event) -> str:
    words = [event.source, " | ".join(event.tools or event.readings)]
    if event.excepted:
        words += ["except", " | ".join(event.excepted)]
    if event.where:
        words += ["where", written(event.where)]
    return line(" ".join(filter(None, words)))


def update(change: Update) -> str:
    cell = f"${change.cell}" + (f"[{written(change.key)}]" if change.key else "")
    loops = [f"for {written(loop)}".replace("for for ", "for ", 1) for loop in change.loops]
    action = f"forget {cell}" if change.value is None else f"{cell} = {written(change.value)}"
    return line(" ".join([action, *loops, "on", " | ".join(change.events)]))


def _source(span: Span) -> str:
    return _code(span.file.text[span.start : min(span.end, span.start + 20 * MAX_TEXT_CHARACTERS)])


def _code(text: str) -> str:
    return line(" ".join(_STRING_OR_COMMENT.sub(lambda match: match[1] or "", text).split()))
