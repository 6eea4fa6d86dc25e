"""What every report is."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from llmcontract.errors import LogError
from llmcontract.replay.outcome import Finding, Outcome
from llmcontract.replay.totals import Totals
from llmcontract.runtime.engine import Step

Draw = Callable[[Finding, Sequence[Step]], str]  # the finding's rule, with that path marked, as inline SVG


class Style(NamedTuple):
    details: int | None = None  # how many conversations to show in context; None: the format's own number
    width: int = 100
    colour: bool = False
    draw: Draw | None = None


class Report:
    """Is given each outcome in turn, once `totals` has counted it, and writes as early as it can."""

    default_details: float = 0
    shows_groups = False

    def __init__(self, write: Callable[[str], object], totals: Totals, style: Style) -> None:
        self.write, self.totals, self.style = write, totals, style
        self.most_details = self.default_details if style.details is None or not self.default_details else style.details
        self.detailed = 0  # conversations so far

    def wants_details(self) -> bool:
        return self.detailed < self.most_details

    def begin(self) -> None:
        pass

    def add(self, outcome: Outcome) -> None:
        raise NotImplementedError

    def add_error(self, error: LogError) -> None:
        pass

    def end(self) -> None:
        pass
