"""The colours of every diagram."""

from typing import NamedTuple


class Colour(NamedTuple):
    light: str
    dark: str


COLOURS = {
    "sheet": Colour("#f4f5f7", "#0f1318"),
    "card": Colour("#ffffff", "#171c23"),
    "state": Colour("#f4f6f9", "#222933"),
    "border": Colour("#d5dae1", "#343d49"),
    "line": Colour("#667180", "#8f9bab"),
    "ink": Colour("#1b222c", "#e6ebf1"),
    "muted": Colour("#5a6573", "#9aa6b5"),
    "send": Colour("#1c58c9", "#82b3ff"),
    "receive": Colour("#0b7355", "#5bd3a8"),
    "refuse": Colour("#bd2231", "#ff929a"),
    "broken": Colour("#fde3e5", "#4d2027"),
    "path": Colour("#ffe9a3", "#43370f"),
    "now": Colour("#8a5700", "#f2c14e"),
}
SIGN_COLOURS = {"!": "send", "?": "receive", "": "muted"}
