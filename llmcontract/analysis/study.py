"""What the checks of one contract share."""

from collections.abc import Sequence
from functools import cached_property

from llmcontract.analysis.alphabet import Alphabet
from llmcontract.analysis.findings import Witness
from llmcontract.analysis.logic import Context, Logic
from llmcontract.analysis.model import Watcher
from llmcontract.analysis.search import Goal, Search
from llmcontract.analysis.stage import only, with_breaks
from llmcontract.compiler.program import Program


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

    def witness(self, watchers: Sequence[Watcher], goal: Goal, serial: bool = False) -> Witness | None:
        """A conversation on the whole contract. It is sought on just these rules first, which is much quicker."""
        found = Search([only(self.program, [watcher.rule for watcher in watchers])], serial=serial).find(goal)
        if found is not None:
            found = self._whole.lift(found, goal)
        return None if found is None else with_breaks(self.program, found)
