"""SARIF 2.1.0, for code-scanning tools. The results come first, so that they can be written as they are found."""

import json
import os
from pathlib import Path
from typing import Any
from urllib.parse import quote

from llmcontract import __version__
from llmcontract.replay.outcome import NEWLY_ALLOWED, Outcome
from llmcontract.replay.reports import wording
from llmcontract.replay.reports.base import Report
from llmcontract.text import printable

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_LEVELS = {"block": "error", "ask": "warning", "warn": "warning"}


class SarifReport(Report):
    def begin(self) -> None:
        self.write(f'{{"$schema": "{_SCHEMA}", "version": "2.1.0", "runs": [{{\n"results": [')
        self._separator = "\n"
        self._rules = {rule.name: (rule.sentence, rule.action) for rule in self.totals.program.rules}

    def add(self, outcome: Outcome) -> None:
        for finding in outcome.findings:
            self._rules.setdefault(finding.rule, (finding.sentence, finding.action))
            result = {
                "ruleId": finding.rule,
                "level": "note" if finding.change == NEWLY_ALLOWED else _LEVELS[finding.action],
                "message": _message(
                    f"Conversation {outcome.index}, {wording.place(finding)}: {wording.summary(finding)}"
                ),
                "locations": [_location(outcome)],
                "properties": {"index": outcome.index, "id": outcome.id, **finding.to_dict()},
            }
            self.write(self._separator + json.dumps(result))
            self._separator = ",\n"

    def end(self) -> None:
        totals = self.totals
        rules = [
            {
                "id": name,
                "shortDescription": _message(sentence or name),
                "defaultConfiguration": {"level": _LEVELS[action]},
            }
            for name, (sentence, action) in self._rules.items()
        ]
        notes = [("error", error) for error in totals.errors]
        notes += [("warning", note) for note in (*wording.caveats(totals), *totals.warnings())]
        invocation = {
            "executionSuccessful": not totals.error_count,
            "toolExecutionNotifications": [{"level": level, "message": _message(text)} for level, text in notes],
        }
        rest = {
            "tool": {"driver": {"name": "llmcontract", "version": __version__, "rules": rules}},
            "invocations": [invocation],
        }
        self.write("\n]," + json.dumps(rest, indent=1).removeprefix("{") + "]}\n")


def _message(text: str) -> dict[str, str]:
    """Even in a plain message, viewers make a link of `[text](target)`, and a placeholder of `{0}`."""
    return {"text": printable(text).replace("](", "] (").replace("{", "{{").replace("}", "}}")}


def _location(outcome: Outcome) -> dict[str, Any]:
    path = Path(outcome.file)
    uri = path.as_uri() if path.is_absolute() else quote(os.fsencode(path.as_posix()))
    return {
        "physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": outcome.line or 1}},
        "logicalLocations": [{"name": f"conversation {outcome.index}", "kind": "element"}],
    }
