"""Every check of a contract, in one call."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from llmcontract.analysis import lint, rules
from llmcontract.analysis.alphabet import MOST_PATTERN_STATES
from llmcontract.analysis.conflicts import Conflicts
from llmcontract.analysis.findings import Finding, listed
from llmcontract.analysis.logic import MOST_CASES
from llmcontract.analysis.study import Study
from llmcontract.compiler.program import Program

if TYPE_CHECKING:
    from llmcontract.analysis.tools import Tool


class Analysis(NamedTuple):
    findings: list[Finding]  # in the order of the source
    undecided: list[str]  # the questions that were given up, and why
    approximate: list[str]  # the rules with conditions that were only partly looked into


def examine(program: Program, tools: "Sequence[Tool] | None" = None) -> Analysis:
    study = Study(program)
    findings = [*lint.unused_events(program), *lint.memory_loops(program)]
    if study.alphabet.complete:
        findings += rules.impossible_events(study)
        findings += [finding for watcher in study.watchers for finding in rules.check_rule(study, watcher)]
        findings += Conflicts(study).findings()
    else:
        study.give_up(f"what the rules allow: their tool patterns overlap in more than {MOST_PATTERN_STATES:,} ways")
    if inexact := [watcher.name for watcher in study.watchers if not watcher.exact]:
        study.give_up(f"which conditions of {listed(inexact)} hold together: there are more than {MOST_CASES:,} cases")
    if tools is not None:
        from llmcontract.analysis.fit import check_tools

        findings += check_tools(program, tools)
    order = {source: position for position, source in enumerate(program.sources)}
    findings.sort(key=lambda found: (found.severity == "finding", order.get(found.span.file, len(order)), found.span.start))
    approximate = [
        watcher.name
        for watcher in study.watchers
        if any(watcher.rule.terms()) or any(event.where for event in watcher.events)
    ]
    return Analysis(findings, list(study.undecided), approximate)


def analyse(program: Program, tools: "Sequence[Tool] | None" = None) -> list[Finding]:
    return examine(program, tools).findings
