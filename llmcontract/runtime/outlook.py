"""Questions about where a conversation stands that change nothing: what is owed, and what could be called."""

from collections.abc import Iterator

from llmcontract.compiler.keys import Key
from llmcontract.compiler.scope import Scope
from llmcontract.compiler.values import Fault, as_fault
from llmcontract.runtime.feedback import MissedEvent
from llmcontract.runtime.machine import Column, Machine, choose
from llmcontract.runtime.plan import Plan
from llmcontract.runtime.route import Candidate, Route
from llmcontract.runtime.state import Address, ConversationState
from llmcontract.runtime.verdict import RuleViolation


class _Undecided(Fault):
    """The answer depends on a call that has not been made yet."""


_UNKNOWN = _Undecided("not known yet")


def raise_standing_fault(state: ConversationState, slot: int, address: Address) -> None:
    if message := state.faults.get(address) or state.faults.get(slot):
        raise MissedEvent(f"it could not read an earlier event ({message})")


def _instances(machine: Machine, state: ConversationState) -> Iterator[tuple[Key | None, int]]:
    if machine.key is None:
        yield None, state.instances.get(machine.slot, 0)
        return
    for address, current in state.instances.items():
        if isinstance(address, tuple) and address[0] == machine.slot:
            yield address[1], current


def open_obligations(plan: Plan, state: ConversationState, scope: Scope) -> tuple[RuleViolation, ...]:
    violations = []
    scope.refresh()
    for machine in map(plan.machine, plan.owing):
        rule = machine.rule
        if rule.at_finish is None or machine.at_finish is None:
            violations += [
                plan.narrator.unfinished(machine.slot, current, key)
                for key, current in _instances(machine, state)
                if not rule.automaton[current].terminal
            ]
            continue
        try:
            if not machine.at_finish(scope):
                failed = plan.narrator.failed(rule, [(rule.at_finish,)], scope, None, None)
                violations.append(failed._replace(kind="unfinished"))
        except (Fault, RecursionError) as error:
            violations.append(plan.narrator.unreadable(rule, as_fault(error), None))
    return tuple(violations)


def may_be_called(route: Route, state: ConversationState, scope: Scope) -> bool:
    """False only when some rule is sure to block the tool."""
    if state.overflow and route.watches:
        return False
    scope.refresh()
    scope.tool, scope.server = route.tool, route.server
    scope.args = scope.fields = scope.text = scope.calls = scope.id = _UNKNOWN
    return all(
        _may_pass(machine, candidates, state, scope)
        for machine, candidates in route.watches
        if machine.rule.action == "block"
    )


def _may_pass(machine: Machine, candidates: tuple[Candidate, ...], state: ConversationState, scope: Scope) -> bool:
    for _, where, column in candidates:
        try:
            matches = where is None or where(scope)
        except _Undecided:
            if _may_move(machine, column, state, scope):
                return True
            continue
        except (Fault, RecursionError):
            return False
        if matches:
            return _may_move(machine, column, state, scope)
    return True


def _may_move(machine: Machine, column: Column, state: ConversationState, scope: Scope) -> bool:
    key: Key | None = None
    try:
        key = machine.key(scope) if machine.key else None
    except _Undecided:  # the call may name any instance, or start one
        return machine.slot not in state.faults and (
            0 in column or any(current in column for _, current in _instances(machine, state))
        )
    except (Fault, RecursionError):
        return False
    address = machine.slot if key is None else (machine.slot, key)
    try:
        raise_standing_fault(state, machine.slot, address)
        move = column.get(state.instances.get(address, 0))
        if not isinstance(move, tuple):
            return move is not None
        scope.registers = machine.registers_of(key, scope)
        return choose(move, scope) is not None
    except _Undecided:
        return True
    except (Fault, RecursionError):
        return False
