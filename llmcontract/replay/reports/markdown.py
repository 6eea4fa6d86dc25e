"""The report for a pull request or a job's summary page: the totals first."""

import re

from llmcontract.replay.outcome import Outcome
from llmcontract.replay.reports import wording
from llmcontract.replay.reports.base import Report
from llmcontract.replay.reports.text import plain_text
from llmcontract.replay.reports.wording import Table, one_line

_MARKUP = re.compile(r"[\\`*\[\]<>|&~$#!]|(?<!\w)_|_(?!\w)")


class MarkdownReport(Report):
    """Whatever comes from a log is set as code, where no link, mention or tag comes alive."""

    default_details = 20
    shows_groups = True

    def begin(self) -> None:
        self._details: list[str] = []

    def add(self, outcome: Outcome) -> None:
        if outcome.findings and self.wants_details():
            self.detailed += 1
            self._details.append(_block(plain_text(outcome)))

    def end(self) -> None:
        totals = self.totals
        blocks = [
            f"# {_prose(one_line(totals.program.name))}",
            f"**{wording.conclusion(totals)}** Checked {wording.scope(totals)}.",
            *(f"> {_prose(note)}" for note in (*wording.caveats(totals), *totals.warnings())),
        ]
        if totals.errors:
            blocks.append(_block("\n".join(totals.errors)))
        if len(table := wording.rule_table(totals)) > 1:
            blocks.append(_table(table))
        if totals.by is not None and totals.groups:
            head, *rows = wording.group_table(totals)
            blocks.append(_table([[_code(name) for name in head], *rows]))
        blocks += map(_prose, filter(None, (wording.rules_held(totals), wording.reward_sentence(totals))))
        if self._details:
            blocks += ["## Changes" if totals.comparing else "## Violations", *self._details]
        blocks += filter(None, [wording.omission(totals, self.detailed)])
        self.write("\n\n".join(blocks) + "\n")


def _prose(text: str) -> str:
    return _MARKUP.sub(lambda match: f"\\{match[0]}", text)


def _fence(text: str, at_least: int) -> str:
    return "`" * max([at_least, *(len(run) + 1 for run in re.findall("`+", text))])


def _block(text: str) -> str:
    return f"{_fence(text, 3)}text\n{text}\n{_fence(text, 3)}"


def _code(text: str) -> str:
    # A backslash before a bar would undo the bar's escape, and so end the cell.
    cell = re.sub(r"\\(?=\|)", r"\\ ", text).replace("|", r"\|")
    return f"{_fence(text, 1)} {cell} {_fence(text, 1)}"


def _table(table: Table) -> str:
    head, *rows = table
    lines = [head, ["---", *["---:"] * (len(head) - 1)], *([_prose(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
