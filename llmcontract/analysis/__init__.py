"""What can be known about a contract before it runs."""

from llmcontract.analysis import lint
from llmcontract.analysis.findings import Finding
from llmcontract.compiler.program import Program

__all__ = ["Finding", "analyse"]


def analyse(program: Program) -> list[Finding]:
    return [*lint.unused_events(program), *lint.memory_loops(program)]
