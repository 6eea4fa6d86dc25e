"""Counts over a whole replay. Their size does not depend on the number of conversations."""

import json
from collections import Counter
from typing import Any

from llmcontract.compiler.program import Program
from llmcontract.errors import LogError
from llmcontract.replay.outcome import NEWLY_ALLOWED, NEWLY_BLOCKED, Outcome
from llmcontract.replay.rates import Rate
from llmcontract.syntax.diagnostics import did_you_mean
from llmcontract.text import shorten

MAX_GROUPS = 1_000  # values of the `by` field; later ones are counted together
MAX_ERRORS_KEPT = 100
NO_VALUE, OTHER_VALUES = "(none)", "(other)"
_FIELDS_KEPT = 50


class Tally:
    """Of some conversations."""

    def __init__(self) -> None:
        self.conversations = 0
        self.statuses: Counter[str] = Counter()
        self.violations: Counter[str] = Counter()  # by rule, like the next two
        self.broke: Counter[str] = Counter()  # conversations
        self.unchecked: Counter[str] = Counter()  # conversations, in which it was not seen broken either
        self.scored: Counter[tuple[bool, str]] = Counter()  # by whether the benchmark passed it, and status

    def add(self, outcome: Outcome) -> None:
        self.conversations += 1
        self.statuses[outcome.status] += 1
        if outcome.violations or outcome.unchecked:
            rules = [finding.rule for finding in outcome.violations]
            self.violations.update(rules)
            self.broke.update(dict.fromkeys(rules, 1))
            self.unchecked.update(rule for rule in outcome.unchecked if rule not in rules)
        if (passed := outcome.passed) is not None:
            self.scored[passed, outcome.status] += 1

    def rate(self, rule: str | None = None) -> Rate:
        """Conversations that broke the rule, or any rule, among those where that is known."""
        if rule is None:
            return Rate(self.statuses["violated"], self.conversations - self.statuses["unchecked"])
        return Rate(self.broke[rule], self.conversations - self.unchecked[rule])

    def broke_among(self, passed: bool) -> Rate:
        """Conversations that broke a rule, among those that the benchmark passed, or failed."""
        broke = self.scored[passed, "violated"]
        return Rate(broke, broke + self.scored[passed, "clean"] + self.scored[passed, "unchecked"])

    def to_dict(self, rules: list[str]) -> dict[str, Any]:
        statuses = ("clean", "violated", "unchecked")
        rewards = {
            name: {status: self.scored[passed, status] for status in statuses}
            for name, passed in (("passed", True), ("failed", False))
        }
        return {
            "conversations": self.conversations,
            **{status: self.statuses[status] for status in statuses},
            "rate": self.rate().to_dict(),
            "rules": {
                rule: {
                    "violations": self.violations[rule],
                    "unchecked": self.unchecked[rule],
                    "rate": self.rate(rule).to_dict(),
                }
                for rule in rules
            },
            "rewards": rewards if self.scored else None,
        }


class Totals:
    def __init__(self, program: Program, by: str | None = None, comparing: bool = False) -> None:
        self.program, self.by, self.comparing = program, by, comparing
        self.all = Tally()
        self.files = self.calls = 0
        self.with_findings = 0  # conversations
        self.lacking: Counter[tuple[str, tuple[str, ...]]] = Counter()  # conversations, by rule and what it lacks
        self.changes: Counter[str] = Counter()  # calls and finishes, by direction
        self.changes_by_rule: Counter[tuple[str, str]] = Counter()
        self.error_count = 0
        self.errors: list[str] = []
        self._groups: dict[str, Tally] = {}
        self._file: str | None = None
        self._matched: set[str] = set()
        self._fields = {"file", "format"}

    def add(self, item: Outcome | LogError) -> None:
        if isinstance(item, LogError):
            self._add_error(item)
        else:
            self._add_outcome(item)

    def _add_outcome(self, outcome: Outcome) -> None:
        self.all.add(outcome)
        self.calls += outcome.calls
        self.files += outcome.file != self._file
        self.with_findings += bool(outcome.findings)
        self._file = outcome.file
        self._matched |= outcome.matched
        if outcome.unchecked:
            self.lacking.update(outcome.unchecked.items())
        if outcome.changes:
            self.changes.update(change for _, change in {(f.position, f.change or "") for f in outcome.changes})
            self.changes_by_rule.update((finding.rule, finding.change or "") for finding in outcome.changes)
        if self.by is not None:
            group = self.group_of(outcome)
            if group not in self._groups:
                self._groups[group] = Tally()
            self._groups[group].add(outcome)
            if len(self._fields) < _FIELDS_KEPT:
                self._fields.update(outcome.meta)

    def _add_error(self, error: LogError) -> None:
        self.error_count += 1
        if len(self.errors) < MAX_ERRORS_KEPT:
            self.errors.append(str(error))

    def group_of(self, outcome: Outcome) -> str:
        value = {"file": outcome.file, "format": outcome.format}.get(self.by or "", outcome.meta.get(self.by or ""))
        if isinstance(value, float) and value.is_integer():  # writers differ over 1 and 1.0
            value = int(value)
        group = NO_VALUE if value is None else value if isinstance(value, str) else json.dumps(value)
        return group if group in self._groups or len(self._groups) < MAX_GROUPS else OTHER_VALUES

    @property
    def groups(self) -> dict[str, Tally]:
        """In order of name, numbers by size, and those without a name last."""

        def order(name: str) -> tuple[bool, int, str]:
            return name in (NO_VALUE, OTHER_VALUES), len(name) if name.isdigit() else 0, name

        return {name: self._groups[name] for name in sorted(self._groups, key=order)}

    @property
    def rules(self) -> list[str]:
        """The contract's, and the stand-in for a limit if one was reached."""
        return list(dict.fromkeys([*(rule.name for rule in self.program.rules), *self.all.broke]))

    @property
    def broken_rules(self) -> list[str]:
        """The most often broken first."""
        return sorted(filter(self.all.broke.get, self.rules), key=lambda rule: -self.all.broke[rule])

    def warnings(self) -> list[str]:
        if not self.all.conversations:
            return []
        name, warnings = self.program.name, []
        names_tools = any(event.tools for event in self.program.events.values())
        if not self._matched:
            warnings.append(f"no event of {name} matched anything in these logs; is it the right contract?")
        elif names_tools and self.calls and "call" not in self._matched:
            warnings.append(f"no event of {name} matched any tool call in these logs; check the tools' names")
        return warnings

    def grouping_warning(self) -> str | None:
        if self.by is None or list(self._groups) != [NO_VALUE]:
            return None
        fields = sorted(self._fields - {self.by})
        hint = did_you_mean(self.by, fields, shorten(f"they have {', '.join(fields)}", 300))
        return f"no conversation has the field `{self.by}`; {hint}"

    def to_dict(self) -> dict[str, Any]:
        fields = {"files": self.files, "calls": self.calls, **self.all.to_dict(self.rules)}
        if self.by is not None:
            groups = {name: tally.to_dict(self.rules) for name, tally in self.groups.items()}
            fields["by"] = {"field": self.by, "groups": groups}
        if self.comparing:
            fields["newly_blocked"], fields["newly_allowed"] = self.changes[NEWLY_BLOCKED], self.changes[NEWLY_ALLOWED]
        return fields | {"errors": self.error_count}
