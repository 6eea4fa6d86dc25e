"""Pieces of SVG that know their size: text, boxes, and rows and columns of them.

Colours are attributes, which any viewer shows, and `STYLE` overrides them where the reader prefers dark. There are no
ids, so a page can hold any number of drawings.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Sequence
from html import escape
from itertools import groupby
from typing import NamedTuple

from llmcontract.diagrams.palette import COLOURS

STYLE = (
    "@media (prefers-color-scheme:dark){"
    + "".join(
        f".llmc .f-{name}{{fill:{colour.dark}}}.llmc .s-{name}{{stroke:{colour.dark}}}"
        for name, colour in COLOURS.items()
    )
    + "}"
)
_MONO = "ui-monospace,Menlo,Consolas,'DejaVu Sans Mono',monospace"
_SANS = "Helvetica,Arial,sans-serif"
_BOLD = ' font-weight="bold"'
_LEADING = 1.42


class Figure(NamedTuple):
    width: float = 0
    height: float = 0
    markup: str = ""

    @property
    def size(self) -> tuple[float, float]:
        return self.width, self.height

    def at(self, x: float, y: float) -> str:
        return f'<g transform="translate({x:.1f} {y:.1f})">{self.markup}</g>' if x or y else self.markup

    def centred(self, x: float, y: float) -> str:
        return self.at(x - self.width / 2, y - self.height / 2)


class Run(NamedTuple):
    text: str
    colour: str = "ink"
    bold: bool = False


def paint(fill: str | None = None, stroke: str | None = None, role: str = "") -> str:
    classes = " ".join(filter(None, (fill and f"f-{fill}", stroke and f"s-{stroke}", role)))
    outline = f' stroke="{COLOURS[stroke].light}"' if stroke else ""
    return f'class="{classes}" fill="{COLOURS[fill].light if fill else "none"}"{outline}'


def text(*runs: Run, width: float = 10_000, size: float = 12, prose: bool = False, hang: int = 0) -> Figure:
    """Wrapped to `width`. Lines after the first are indented by `hang`."""
    lines = _wrap(runs, width / size, hang / size, prose)
    markup, widest = [], 0.0
    for number, line in enumerate(lines):
        indent = hang if number else 0
        widest = max(widest, indent + size * sum(_ems(run, prose) for run in line))
        spans = "".join(
            f"<tspan {paint(colour)}{_BOLD * bold}>{escape(''.join(run.text for run in alike), quote=False)}</tspan>"
            for (colour, bold), alike in groupby(line, key=lambda run: (run.colour, run.bold))
        )
        font = f' font-family="{_SANS}"' if prose else ""
        baseline = size * (number * _LEADING + 1.05)
        markup.append(f'<text x="{indent}" y="{baseline:.1f}" font-size="{size}"{font}>{spans}</text>')
    return Figure(widest, len(lines) * size * _LEADING, "".join(markup))


def column(figures: Iterable[Figure], gap: float = 0, centre: bool = False) -> Figure:
    shown = [figure for figure in figures if figure.markup]
    width = max((figure.width for figure in shown), default=0)
    markup, y = [], 0.0
    for figure in shown:
        markup.append(figure.at((width - figure.width) / 2 if centre else 0, y))
        y += figure.height + gap
    return Figure(width, max(y - gap, 0), "".join(markup))


def row(figures: Iterable[Figure], gap: float = 0, centre: bool = False) -> Figure:
    shown = [figure for figure in figures if figure.markup]
    height = max((figure.height for figure in shown), default=0)
    markup, x = [], 0.0
    for figure in shown:
        markup.append(figure.at(x, (height - figure.height) / 2 if centre else 0))
        x += figure.width + gap
    return Figure(max(x - gap, 0), height, "".join(markup))


def flow(figures: Iterable[Figure], width: float, gap: float) -> Figure:
    """Rows of at most `width`."""
    rows: list[list[Figure]] = [[]]
    for figure in figures:
        if rows[-1] and sum(each.width + gap for each in rows[-1]) + figure.width > width:
            rows.append([])
        rows[-1].append(figure)
    return column((row(each, gap, centre=True) for each in rows), 4)


def boxed(figure: Figure, padding: tuple[float, float], attributes: str, radius: float) -> Figure:
    width, height = figure.width + 2 * padding[0], figure.height + 2 * padding[1]
    box = f'<rect width="{width:.1f}" height="{height:.1f}" rx="{radius}" {attributes}/>'
    return Figure(width, height, f"<g>{box}{figure.at(*padding)}</g>")


def document(figure: Figure, title: str) -> str:
    width, height = round(figure.width + 2), round(figure.height + 2)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" class="llmc" role="img" aria-label="{escape(title)}" '
        f'width="{width}" height="{height}" viewBox="-1 -1 {width} {height}" font-family="{_MONO}">'
        f"<style>{STYLE}</style>{figure.markup}</svg>"
    )


def _wrap(runs: Sequence[Run], width: float, hang: float, prose: bool) -> list[list[Run]]:
    lines: list[list[Run]] = []
    room = 0.0
    for run in runs:
        for word in _words(run, width - hang, prose):
            if not lines or _ems(word._replace(text=word.text.rstrip()), prose) > room:
                room = width - (hang if lines else 0)
                lines.append([])
            lines[-1].append(word)
            room -= _ems(word, prose)
    for line in lines:
        line[-1] = line[-1]._replace(text=line[-1].text.rstrip())
    return lines


def _words(run: Run, width: float, prose: bool) -> Iterable[Run]:
    """Each with the space after it. A word wider than a line is cut."""
    for word in re.findall(r"[^ ]+ ?| ", run.text):
        start, used = 0, 0.0
        for index, character in enumerate(word.rstrip()):
            step = _ems(run._replace(text=character), prose) if len(word) * 1.3 > width else 0
            if used + step > width and index > start:
                yield run._replace(text=word[start:index])
                start, used = index, 0.0
            used += step
        yield run._replace(text=word[start:])


def _ems(run: Run, prose: bool) -> float:
    """A generous estimate, since the reader's fonts are not known."""
    if not prose and run.text.isascii():
        return 0.605 * len(run.text)
    return sum(_em(character, prose) for character in run.text) * (1.08 if prose and run.bold else 1)


def _em(character: str, prose: bool) -> float:
    if not character.isascii():
        if unicodedata.combining(character):
            return 0
        if unicodedata.east_asian_width(character) in "WF":
            return 1.25
        return 0.62 if not prose and (character < "\u0530" or character in "…✕●") else 0.9
    if not prose:
        return 0.605
    if character in " fijlt.,:;'!|I/[]":
        return 0.29
    return 1.0 if character in "MW@%" else 0.84 if character in "mw" else 0.74 if character.isupper() else 0.56
