"""The path that a conversation takes through a contract's rules."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from llmcontract.compiler.program import Program
from llmcontract.projection.observation import Observation
from llmcontract.runtime.engine import Step
from llmcontract.runtime.verdict import Verdict

if TYPE_CHECKING:
    from llmcontract.contract import Contract

_FINISH = "finish"  # no event can have this name


def path_of(contract: Contract, conversation: Iterable[Any]) -> list[Step]:
    """`conversation` holds observations or a provider's messages. It has happened, so nothing in it is refused."""
    guard = contract.guard("observe", clock=lambda: None)
    path = guard.record_steps()
    at = None
    for item in conversation:
        if isinstance(item, Observation):
            guard.feed(item)
            at = at if item.at is None else item.at
        else:
            guard.observe(item)
    return path + unfinished(contract.program, path, guard.finish(at=at))


def unfinished(program: Program, path: Sequence[Step], finish: Verdict) -> list[Step]:
    """A broken step for each obligation that `finish` found open, in the state where `path` left it."""
    broken = {violation.rule for violation in finish.violations}
    steps = []
    for rule in program.rules:
        if rule.name in broken:
            stands = {s.key: s.state if s.target is None else s.target for s in path if s.rule == rule.name}
            steps += [
                Step(rule.name, key, _FINISH, state, None)
                for key, state in (stands or {None: 0}).items()
                if not rule.automaton[state].terminal
            ]
    return steps
