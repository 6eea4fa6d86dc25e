"""The one place where verdicts are decided.

An observation is judged first, which changes nothing, and then committed. A call is committed only if it is
admitted; everything else has already happened, and is always committed. Both steps run under one lock.
"""

import time
from collections.abc import Callable, Iterable
from threading import RLock
from typing import Any, NamedTuple

from llmcontract import limits
from llmcontract.compiler.keys import Key
from llmcontract.compiler.program import READINGS
from llmcontract.compiler.scope import Scope
from llmcontract.compiler.values import Fault, as_fault
from llmcontract.projection import mentions
from llmcontract.projection.intake import read_arguments, read_result, read_text, result_text, unwrap_result
from llmcontract.runtime import approvals, outlook
from llmcontract.runtime.deferral import LONGEST_TURN, MOST_TURNS, Turn
from llmcontract.runtime.machine import UNKEYED, Branch, Machine, choose
from llmcontract.runtime.memory import Write, weigh
from llmcontract.runtime.plan import Plan
from llmcontract.runtime.route import Route
from llmcontract.runtime.state import Address, CallId, ConversationState, OpenCall
from llmcontract.runtime.verdict import ALLOWED, LIMIT, RuleViolation, Verdict

Classifier = Callable[[str, str], Any]  # a turn and the proposal before it, to a reading
Clock = Callable[[], float | None]
_Move = tuple[Machine, Address, str, int, int]  # with the event, and the states before and after

_KNOWN_READINGS = {reading: reading for reading in READINGS}
_NOT_KEPT = Fault("the call's arguments were not kept")


class Step(NamedTuple):
    """One rule meeting one event, for drawing the path that a conversation took."""

    rule: str
    key: Key | None
    event: str
    state: int
    target: int | None  # None: the rule was broken here


class Engine:
    __slots__ = (
        "__weakref__", "_classifier", "_clock", "_conversation", "_enforcing", "_lock", "_plan", "_scope", "_state",
        "_trail", "_unread",
    )  # fmt: skip

    def __init__(
        self,
        plan: Plan,
        state: ConversationState,
        enforcing: bool = True,
        classifier: Classifier | None = None,
        clock: Clock = time.time,
        conversation: str | None = None,
        defer: bool = False,
    ) -> None:
        """With `defer`, `state` is up to date only after `_catch_up`."""
        self._plan, self._state, self._enforcing = plan, state, enforcing
        self._classifier, self._clock, self._conversation = classifier, clock, conversation
        self._lock = RLock()
        self._scope = scope = Scope(state.memory.cells)
        scope.reader = mentions
        self._trail: list[Step] | None = None
        self._unread: list[Turn] | None = [] if defer and plan.deferral and classifier is None else None

    def user(self, text: str, *, at: float | None = None, reading: str | None = None) -> Verdict:
        """A user's turn. `reading` stands in for the classifier where the answer is known, as from a button."""
        plan, scope = self._plan, self._scope
        route = plan.user
        with self._lock:
            if self._unread is not None and self._defer(text, reading):
                return ALLOWED
            scope.text = text if type(text) is str and len(text) <= limits.MESSAGE_CHARACTERS else read_text(text)
            if plan.keeps_proposal:
                state = self._state
                scope.proposal = state.proposal
                if plan.reads_consent:
                    state.reading = self._read(scope.text, state.proposal, reading)
                    route = plan.user_by_reading[state.reading]
                state.proposal = ""
            return self._step(route, at)

    def assistant(self, text: str, *, at: float | None = None) -> Verdict:
        """What the assistant said to the user."""
        plan = self._plan
        if not plan.hears_assistant:
            return ALLOWED
        with self._lock:
            said = text if type(text) is str and len(text) <= limits.MESSAGE_CHARACTERS else read_text(text)
            if plan.keeps_proposal and type(said) is str and said:
                state = self._state
                proposal = f"{state.proposal}\n{said}" if state.proposal else said
                state.proposal = proposal[-limits.PROPOSAL_CHARACTERS :]
            if plan.assistant.idle:
                return ALLOWED
            if plan.assistant.needs_turns:
                self._catch_up()
            self._scope.text = said
            return self._step(plan.assistant, at)

    def call(
        self,
        name: str,
        args: Any = None,
        id: CallId = None,
        *,
        text: str = "",
        calls: int = 1,
        at: float | None = None,
        idempotent: bool = False,
        happened: bool = False,
    ) -> Verdict:
        """Checks a call and, if it may run, counts it.

        With `idempotent`, a call that is still open under the same id, tool and arguments is not counted again.
        With `happened`, it has already run: it is counted whatever it breaks, as an observing guard would.
        """
        route = self._plan.calls.get(name) or self._plan.call(name)
        if route.idle and not idempotent and id not in self._state.open:
            return ALLOWED
        with self._lock:
            if not happened:
                return self._call(route, args, id, text, calls, at, idempotent, True)
            enforcing, self._enforcing = self._enforcing, False
            try:
                return self._call(route, args, id, text, calls, at, idempotent, True)
            finally:
                self._enforcing = enforcing

    def peek(self, name: str, args: Any = None, *, text: str = "", calls: int = 1, at: float | None = None) -> Verdict:
        """What `call` would answer. Changes nothing, and so opens no approval."""
        route = self._plan.call(name)
        with self._lock:
            return self._call(route, args, None, text, calls, at, False, False)

    def result(self, id: CallId, result: Any = None, *, error: bool = False, at: float | None = None) -> Verdict:
        """The result of the latest open call with this id. Any other result is no event."""
        if id not in self._state.open:
            return ALLOWED
        with self._lock:
            call = self._state.close_call(id)
            if call is None:
                return ALLOWED
            if type(result) is not str:
                result, failed = unwrap_result(result)
                error = error or failed
            route = self._plan.calls.get(call.name) or self._plan.call(call.name)
            route = route.on_error if error else route.on_result
            if route.idle:
                return ALLOWED
            if route.needs_turns:
                self._catch_up()
            scope = self._scope
            scope.tool, scope.server, scope.args, scope.id = route.tool, route.server, call.args, id
            if route.reads_result:
                scope.result = scope.fields = read_result(result)
            if route.reads_text:
                scope.text = result_text(result)
            return self._step(route, at)

    def finish(self, *, at: float | None = None) -> Verdict:
        """The obligations that are still open. Changes nothing, so the conversation may go on to meet them."""
        with self._lock:
            if self._plan.owing:
                self._catch_up()
            self._scope.time = self._time(at) if self._plan.finish_reads_time else None
            violations = outlook.open_obligations(self._plan, self._state, self._scope)
        if not violations:
            return ALLOWED
        may_finish = not self._enforcing or all(violation.action == "warn" for violation in violations)
        return Verdict(may_finish, violations, summary="The conversation is not finished.")

    def allowed_tools(self, names: Iterable[str], *, at: float | None = None) -> list[str]:
        """`names` without the tools that would be blocked now, whatever their arguments."""
        routes = [self._plan.call(name) for name in names]
        if not self._enforcing:
            return [route.name for route in routes]
        with self._lock:
            self._catch_up()
            self._scope.time = self._time(at) if any(route.reads_time for route in routes) else None
            return [route.name for route in routes if outlook.may_be_called(route, self._state, self._scope)]

    def approve(self, id: str, *, by: str = "", reason: str = "") -> None:
        """Lets the call that asked run once, when it is submitted again."""
        with self._lock:
            approvals.answer(self._state.approvals, id, "approved", by, reason)

    def deny(self, id: str, *, by: str = "", reason: str = "") -> None:
        """Refuses the call that asked; `reason` goes into its feedback."""
        with self._lock:
            approvals.answer(self._state.approvals, id, "denied", by, reason)

    def record_steps(self) -> list[Step]:
        """Internal: from now on, every step of every rule is added to this list."""
        self._catch_up()
        self._trail, self._unread = [], None
        return self._trail

    def _adopt(self, state: ConversationState) -> None:
        self._state, self._scope.memory = state, state.memory.cells

    def _defer(self, text: Any, reading: str | None) -> bool:
        unread, state = self._unread, self._state
        assert unread is not None
        can_wait = type(text) is str and len(text) <= LONGEST_TURN and (reading is None or reading in READINGS)
        if not can_wait or len(unread) == MOST_TURNS:
            self._catch_up()
        if can_wait:
            unread.append((text, state.proposal, reading))
            state.proposal = ""
        return can_wait

    def _catch_up(self) -> None:
        """Takes the turns that were left unread."""
        if self._unread and self._plan.deferral:
            scope = self._scope
            routes, self._state.reading = self._plan.deferral.routes(self._unread, self._read)
            for (scope.text, scope.proposal, _), route in zip(self._unread, routes, strict=True):
                self._step(route, None)
            self._unread.clear()

    def _read(self, text: Any, proposal: str, given: str | None) -> str:
        if given is not None:
            if given not in READINGS:
                raise ValueError(f"`reading` is one of {', '.join(READINGS)}, not {given!r}")
            return given
        try:
            reading = (self._classifier or self._plan.classify)(text, proposal) if type(text) is str else "unclear"
            return _KNOWN_READINGS[reading if isinstance(reading, str) else reading.kind]
        except Exception:  # a classifier that fails, or answers something else, has not found consent
            return "unclear"

    def _time(self, at: float | None) -> Any:
        now = self._clock() if at is None else at
        if isinstance(now, int | float):
            return now if type(now) is int else float(now)
        return Fault("no time is known for this event" if now is None else "`at` is not a number of seconds")

    def _call(
        self, route: Route, args: Any, id: CallId, text: str, calls: int, at: float | None, again: bool, commit: bool
    ) -> Verdict:
        state, scope = self._state, self._scope
        digest = None
        if route.needs_turns:
            self._catch_up()
        if route.reads_args or again:
            args = scope.args = scope.fields = read_arguments(args)
            if again or route.asks:
                digest = approvals.call_digest(route.name, args)
            if again and digest and id is not None and id in state.open and state.open[id][-1].digest == digest:
                return ALLOWED
        if route.reads_text:
            scope.text = text if type(text) is str and len(text) <= limits.MESSAGE_CHARACTERS else read_text(text)
        scope.tool, scope.server, scope.id, scope.calls = route.tool, route.server, id, calls

        moves: list[_Move] = []
        writes: list[Write] = []
        violations = self._judge(route, at, moves, writes)
        opening = None
        if route.follows or again or id in state.open:
            opening = self._opening(route, args, digest if again else None)
        full = self._limit_passed(moves, writes, opening) if route.grows or opening else None
        if full or (state.overflow and route.watches):
            violations.append(_at_limit(full or state.overflow))

        verdict = self._decide(route, digest, tuple(violations), commit) if violations else ALLOWED
        if commit and verdict.allowed:
            if full:  # only an observing guard gets here
                state.overflow = full
                return verdict
            if moves or writes:
                self._commit(moves, writes)
            if opening:
                state.open_call(id, opening)
            if digest:
                state.approvals.pop(digest, None)  # needed or not, it covered this one run
        return verdict

    def _opening(self, route: Route, args: Any, digest: str | None) -> OpenCall:
        if not route.keeps_args:
            return OpenCall(route.name, _NOT_KEPT, len(route.name), digest)
        try:
            return OpenCall(route.name, args, len(route.name) + weigh(args), digest)
        except Fault as fault:
            return OpenCall(route.name, fault.again(), len(route.name), digest)

    def _decide(self, route: Route, digest: str | None, violations: tuple[RuleViolation, ...], commit: bool) -> Verdict:
        tool = route.name[:200]
        if self._enforcing:
            actions = [violation.action for violation in violations]
            if "block" in actions:
                return Verdict(False, violations, None, None, f"{tool} was not run, because it breaks the contract.")
            if "ask" in actions:
                return approvals.consult(self._state.approvals, digest, tool, violations, commit)
        return Verdict(True, violations, None, None, f"{tool} was allowed, but it breaks the contract.")

    def _step(self, route: Route, at: float | None) -> Verdict:
        """Judges and commits what has already happened."""
        moves: list[_Move] = []
        writes: list[Write] = []
        violations = self._judge(route, at, moves, writes)
        if route.grows and (full := self._limit_passed(moves, writes, None)):
            self._state.overflow = full
            violations.append(_at_limit(full))
        elif moves or writes:
            self._commit(moves, writes)
        return Verdict(True, tuple(violations)) if violations else ALLOWED

    def _judge(self, route: Route, at: float | None, moves: list[_Move], writes: list[Write]) -> list[RuleViolation]:
        """Adds what the observation in the scope would change to `moves` and `writes`, and gives what it breaks."""
        state, scope = self._state, self._scope
        scope.fuel = limits.LOOP_STEPS  # `scope.refresh()`, without the cost of a call
        if scope.known:
            scope.known.clear()
        if route.reads_time:
            scope.time = self._time(at)
        violations: list[RuleViolation] = []
        for machine, candidates in route.watches:
            address: Address = machine.slot
            try:
                for event, where, column in candidates:  # noqa: B007
                    if where is None or where(scope):
                        break
                else:
                    continue
                if machine.key is not None:
                    address = (machine.slot, machine.key(scope))
                if state.faults and route.is_call:
                    outlook.raise_standing_fault(state, machine.slot, address)
                current = state.instances.get(address, 0)
                move = column.get(current)
                if type(move) is tuple:
                    if machine.registers is None:
                        branch = choose(move, scope)
                    else:
                        branch = _choose_and_bind(machine, address, move, scope, writes)
                    move = None if branch is None else branch.edge.target
                if type(move) is not int:
                    violations.append(self._broken(route, machine, address, event, current))
                elif move != current or machine.keeps_start or state.faults or self._trail is not None:
                    moves.append((machine, address, event, current, move))
            except (Fault, RecursionError) as error:
                violations.append(self._faulted(route, machine, event, as_fault(error)))
        for writer, wheres in route.writers:
            writer.collect(wheres, scope, writes)
        return violations

    def _broken(self, route: Route, machine: Machine, address: Address, event: str, current: int) -> RuleViolation:
        key = address[1] if isinstance(address, tuple) else None
        narrator, reading = self._plan.narrator, self._state.reading
        if self._trail is not None:
            self._trail.append(Step(machine.rule.name, key, event, current, None))
        branches = machine.columns.get(event, {}).get(current)
        if not isinstance(branches, tuple):
            return narrator.out_of_order(machine.slot, current, event, route.name[:200], key, reading)
        conditions = [branch.edge.conditions for branch in branches]
        return narrator.failed(machine.rule, conditions, self._scope, key, reading)

    def _faulted(self, route: Route, machine: Machine, event: str, fault: Fault) -> RuleViolation:
        try:
            key = machine.key(self._scope) if machine.key else None
        except (Fault, RecursionError):
            key = None
        address = machine.slot if key is None else (machine.slot, key)
        state = self._state
        if not route.is_call:  # it happened and the rule missed it, so the rule's state can no longer be trusted
            state.faults[address if len(state.faults) < limits.KEYS else machine.slot] = fault.message
        if self._trail is not None:
            self._trail.append(Step(machine.rule.name, key, event, state.instances.get(address, 0), None))
        return self._plan.narrator.unreadable(machine.rule, fault, key)

    def _limit_passed(self, moves: list[_Move], writes: list[Write], opening: OpenCall | None) -> str | None:
        state = self._state
        size = state.memory.size + state.open_size + (opening.size if opening else 0)
        for write in writes:
            size += write[3]
        keys = len(state.instances) + len(state.faults) + state.memory.keys + len(moves) + len(writes)
        if keys <= limits.KEYS and size <= limits.REMEMBERED_BYTES and state.open_count < limits.OPEN_CALLS:
            return None
        new_instances = sum(
            address not in state.instances and machine.key is not None and (target > 0 or machine.keeps_start)
            for machine, address, _, _, target in moves
        )
        return state.limit_passed(new_instances, writes, opening)

    def _commit(self, moves: list[_Move], writes: list[Write]) -> None:
        state = self._state
        for machine, address, _, current, target in moves:
            if target or machine.keeps_start:
                state.instances[address] = target
            elif current:
                del state.instances[address]
        if writes:
            state.memory.apply(writes)
        if state.faults:
            for machine, address, *_ in moves:
                state.faults.pop(address, None)
                state.faults.pop(machine.slot, None)
        if self._trail is not None:
            for machine, address, event, current, target in moves:
                key = address[1] if isinstance(address, tuple) else None
                self._trail.append(Step(machine.rule.name, key, event, current, target))


def _choose_and_bind(
    machine: Machine, address: Address, branches: tuple[Branch, ...], scope: Scope, writes: list[Write]
) -> Branch | None:
    key = address[1] if isinstance(address, tuple) else UNKEYED
    scope.registers = machine.registers_of(key, scope)
    branch = choose(branches, scope)
    if branch and branch.bindings and machine.registers:
        bound = scope.registers | {register: value(scope) for register, value in branch.bindings}
        writes.append((machine.registers, key, bound, weigh(key) + weigh(bound)))
    return branch


def _at_limit(limit: str | None) -> RuleViolation:
    reason = f"This conversation has reached its limit of {limit}, and a guard refuses rather than forget"
    return RuleViolation(LIMIT, "error", "block", reason, "", "Start a new conversation.")
