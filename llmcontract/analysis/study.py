"""What the checks of one contract share."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from llmcontract.analysis.alphabet import Alphabet
from llmcontract.analysis.findings import Finding, Step, Witness
from llmcontract.analysis.logic import Context, Logic
from llmcontract.analysis.model import Watcher
from llmcontract.analysis.search import Goal, Search
from llmcontract.analysis.stage import only, with_breaks
from llmcontract.compiler.program import Program


class Showing(NamedTuple):
    program: Program
    steps: Witness
    partial: bool  # no conversation was found that gets past the contract's other rules

    def then(self, steps: Sequence[Step]) -> "Showing":
        return self._replace(steps=(*self.steps, *steps))

    def of(self, finding: Finding) -> Finding:
        """The finding with this conversation. If other rules may be what prevents it, it is only a note."""
        finding = finding._replace(witness=with_breaks(self.program, self.steps))
        if not self.partial:
            return finding
        message = f"{finding.message}, unless other rules prevent it"
        return finding._replace(severity="note", message=message, under=tuple(each.name for each in self.program.rules))


class Study:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.alphabet = Alphabet(program.events.values())
        self.logic = Logic()
        self.watchers = [
            Watcher(program, rule, self.alphabet, self.logic, Context(owner=rule.name)) for rule in program.rules
        ]
        self.switched_off: list[str] = []  # rules that cannot be broken with the constants as they are
        self.undecided: dict[str, None] = {}  # sentences, in order

    def give_up(self, sentence: str) -> None:
        self.undecided[sentence] = None

    @cached_property
    def _whole(self) -> Search:
        return Search([self.program])

    def show(self, watchers: Sequence[Watcher], goal: Goal, serial: bool = False) -> Showing | None:
        """A conversation is sought on just these rules first, which is much quicker, and then on them all."""
        part = only(self.program, [watcher.rule for watcher in watchers])
        found = Search([part], serial=serial).find(goal)
        if found is None:
            return None
        lifted = found if len(part.rules) == len(self.program.rules) else self._whole.lift(found, goal)
        return Showing(part, found, True) if lifted is None else Showing(self.program, lifted, False)
