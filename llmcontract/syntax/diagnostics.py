"""A mistake in a contract: a message, the place, and a hint."""

import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from llmcontract import limits
from llmcontract.errors import Error
from llmcontract.syntax.source import Span
from llmcontract.text import printable

_EXCERPT_MARGIN = 60


class Diagnostic(NamedTuple):
    message: str
    span: Span
    hint: str = ""

    def render(self, severity: str = "error") -> str:
        """The message, then the source line with the mistake underlined, then the hint."""
        before, marked, after = _excerpt(self.span)
        number = str(self.span.line)
        gutter = " " * len(number)
        lines = [
            f"{self.span!r}: {severity}: {self.message}",
            f" {number} | {before}{marked}{after}",
            f" {gutter} | {' ' * _width(before)}{'^' * max(1, _width(marked))}",
        ]
        if self.hint:
            lines.append(f" {gutter} = hint: {self.hint}")
        return printable("\n".join(lines))


class ContractError(Error):
    """A contract or session type that does not compile. `diagnostics` holds every mistake that was found."""

    def __init__(self, *diagnostics: Diagnostic) -> None:
        super().__init__(*diagnostics)
        self.diagnostics = diagnostics

    @property
    def pos(self) -> int:
        """The character offset of the first mistake."""
        return self.diagnostics[0].span.start

    def __str__(self) -> str:
        return "\n\n".join(diagnostic.render() for diagnostic in self.diagnostics)


ParseError = ContractError  # its name in llmsessioncontract


class LimitError(ContractError):
    """The contract is too large, so looking for further mistakes would only take long."""


def mistake(message: str, span: Span, hint: str = "") -> ContractError:
    return ContractError(Diagnostic(message, span, hint))


class Report:
    """Collects mistakes, so that one run shows several."""

    def __init__(self) -> None:
        self._found: dict[Diagnostic, None] = {}

    def add(self, message: str, span: Span, hint: str = "") -> None:
        self._found[Diagnostic(message, span, hint)] = None
        if len(self._found) >= limits.DIAGNOSTICS:
            raise LimitError(*self._in_order())

    @contextmanager
    def recovering(self) -> Iterator[None]:
        """Note a mistake raised inside, and go on after the block."""
        try:
            yield
        except LimitError:
            raise
        except ContractError as error:
            for diagnostic in error.diagnostics:
                self.add(*diagnostic)

    def raise_if_any(self) -> None:
        if self._found:
            raise ContractError(*self._in_order())

    def _in_order(self) -> list[Diagnostic]:
        return sorted(self._found, key=lambda found: (found.span.file.name, found.span.start))


def did_you_mean(word: str, known: Iterable[str], otherwise: str = "") -> str:
    from difflib import get_close_matches

    by_lower_case = {name.lower(): name for name in known if name != word}
    close = get_close_matches(word[:100].lower(), by_lower_case, n=1, cutoff=0.65)
    return f"did you mean `{by_lower_case[close[0]]}`?" if close else otherwise


def _excerpt(span: Span) -> tuple[str, str, str]:
    text = span.file.text
    line_start = span.start - span.column + 1
    line_end = text.find("\n", span.start)
    if line_end < 0:
        line_end = len(text)
    mark_end = min(span.end, line_end, span.start + 2 * _EXCERPT_MARGIN)
    before, marked, after = text[line_start : span.start], text[span.start : mark_end], text[mark_end:line_end]
    if len(before) > 2 * _EXCERPT_MARGIN:
        before = "…" + before[-_EXCERPT_MARGIN:]
    if len(after) > 2 * _EXCERPT_MARGIN:
        after = after[:_EXCERPT_MARGIN] + "…"
    before, marked, after = (printable(part).replace("\t", "    ") for part in (before, marked, after))
    return before, marked, after


def _width(text: str) -> int:
    """Terminal columns, so that the underline stays under wide and combining characters."""
    return sum(0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)
