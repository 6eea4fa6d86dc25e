"""Reports for programs: JSON Lines, JSON and CSV."""

import csv
import json
from collections.abc import Iterable
from typing import Any

from llmcontract.replay.gaps import describe
from llmcontract.replay.outcome import Outcome
from llmcontract.replay.reports.base import Report
from llmcontract.text import printable

JSON_VERSION = 1
_COLUMNS = (
    "file", "index", "id", "model", "reward", "status",
    "rule", "kind", "action", "message_index", "call_index", "tool", "reason", "change",
)  # fmt: skip
_GROUP_COLUMNS = ("field", "value", "rule", "violations", "conversations", "checked", "rate", "low", "high")


class JsonLinesReport(Report):
    def add(self, outcome: Outcome) -> None:
        self.write(json.dumps(outcome.to_dict()) + "\n")


class JsonReport(Report):
    """One object, written as it goes, so the totals come last."""

    shows_groups = True

    def begin(self) -> None:
        program = self.totals.program
        contract = {"name": program.name, "fingerprint": program.fingerprints.contract}
        self.write(f'{{"version": {JSON_VERSION},\n"contract": {json.dumps(contract)},\n"conversations": [')
        self._separator = "\n"

    def add(self, outcome: Outcome) -> None:
        self.write(self._separator + json.dumps(outcome.to_dict()))
        self._separator = ",\n"

    def end(self) -> None:
        rest = {"totals": self.totals.to_dict(), "errors": self.totals.errors, "warnings": self.totals.warnings()}
        self.write("\n]," + json.dumps(rest, indent=1).removeprefix("{") + "\n")


class CsvReport(Report):
    """A row for each finding, each rule that could not be checked, and each conversation with neither.

    With `by`, it is the table of rules against that field instead.
    """

    shows_groups = True

    def begin(self) -> None:
        self._writer = csv.writer(self, lineterminator="\n")
        self._writer.writerow(_COLUMNS if self.totals.by is None else _GROUP_COLUMNS)

    def add(self, outcome: Outcome) -> None:
        if self.totals.by is not None:
            return
        meta = outcome.meta
        shared = {"file": outcome.file, "index": outcome.index, "id": outcome.id, "status": outcome.status}
        shared |= {"model": meta.get("model"), "reward": meta.get("reward")}
        rows = [finding.to_dict() for finding in outcome.findings]
        rows += [
            {"rule": rule, "kind": "unchecked", "reason": f"The log has no {describe(lacks)}"}
            for rule, lacks in outcome.unchecked.items()
        ]
        for row in rows or [{}]:
            self._row(map((shared | row).get, _COLUMNS))

    def end(self) -> None:
        for name, tally in self.totals.groups.items():
            for rule in self.totals.rules:
                self._row([self.totals.by, name, rule, tally.violations[rule], *tally.rate(rule).to_dict().values()])

    def _row(self, values: Iterable[Any]) -> None:
        self._writer.writerow(map(cell, values))


def cell(value: Any) -> Any:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\n")) else text
