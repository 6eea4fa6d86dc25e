"""JUnit XML: one test case for each conversation, and one for each input that could not be read."""

from xml.sax.saxutils import escape, quoteattr

from llmcontract.errors import LogError
from llmcontract.replay.outcome import Outcome
from llmcontract.replay.reports import wording
from llmcontract.replay.reports.base import Report
from llmcontract.replay.reports.spool import Spool
from llmcontract.replay.reports.text import plain_text
from llmcontract.text import printable


class JUnitReport(Report):
    default_details = 1_000

    def begin(self) -> None:
        self._cases = Spool()  # the suite's counts must come before them
        self._skipped = 0

    def add(self, outcome: Outcome) -> None:
        body = ""
        if outcome.findings:
            rules = ", ".join(dict.fromkeys(finding.rule for finding in outcome.findings))
            if self.wants_details():
                self.detailed += 1
                text = plain_text(outcome)
            else:
                text = "\n".join(f"{wording.place(each)}: {wording.summary(each)}" for each in outcome.findings)
            body = f"<failure {_attributes(type='violation', message=rules)}>{escape(printable(text))}</failure>"
        elif outcome.unchecked:
            self._skipped += 1
            body = f"<skipped {_attributes(message=' '.join(wording.not_checkable(outcome)))}/>"
        self._add_case(outcome.file, f"conversation {outcome.index}{wording.own_id(outcome)}", body)

    def add_error(self, error: LogError) -> None:
        body = f"<error {_attributes(type='input', message=str(error))}/>"
        self._add_case("input", f"unreadable input {self.totals.error_count}", body)

    def end(self) -> None:
        totals = self.totals
        counts = _attributes(
            name=totals.program.name,
            tests=totals.all.conversations + totals.error_count,
            failures=totals.with_findings,
            errors=totals.error_count,
        )
        self.write(f'<?xml version="1.0" encoding="UTF-8"?>\n<testsuites {counts}>\n')
        self.write(f'<testsuite {counts} skipped="{self._skipped}">\n')
        for line in self._cases.lines():
            self.write(line)
        self._cases.close()
        notes = [wording.conclusion(totals), *wording.caveats(totals), *totals.warnings()]
        text = "\n".join(filter(None, [*notes, wording.omission(totals, self.detailed)]))
        self.write(f"<system-out>{escape(printable(text))}</system-out>\n</testsuite>\n</testsuites>\n")

    def _add_case(self, group: str, name: str, body: str) -> None:
        self._cases.add(f"<testcase {_attributes(classname=group, name=name)}>{body}</testcase>\n")


def _attributes(**values: object) -> str:
    return " ".join(f"{name}={quoteattr(printable(str(value)))}" for name, value in values.items())
