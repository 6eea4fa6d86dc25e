"""The guard that users hold: the engine, with the conveniences that need other layers."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast, overload

from llmcontract.compiler.values import Fault
from llmcontract.errors import Refused
from llmcontract.projection.observation import Observation
from llmcontract.runtime.engine import Engine
from llmcontract.runtime.verdict import Verdict

_Function = TypeVar("_Function", bound=Callable[..., Any])
_NOT_LOGGED = Fault("the log does not hold this call's arguments")


class Guard(Engine):
    """Holds one conversation to a contract. Safe under threads and tasks. Get one from `Contract.guard`."""

    __slots__ = ()

    @property
    def conversation(self) -> str | None:
        return self._conversation

    def observe(self, message: Any, *, at: float | None = None) -> list[Verdict]:
        """Takes a provider's message as it is, and gives one verdict for each call in it, in order."""
        from llmcontract.traces import observations_of

        verdicts = []
        for observation in observations_of(message):
            verdict = self.feed(observation if at is None else observation._replace(at=at))
            if observation.source == "call":
                verdicts.append(verdict)
        return verdicts

    def feed(self, observation: Observation) -> Verdict:
        """Takes one observation of a conversation that was read from a log."""
        source, text, tool, args, id, calls, at, _, _, reading, refused = observation
        if source == "call":
            args = _NOT_LOGGED if args is None else args
            if refused:  # it never ran, so it must count for nothing
                return Verdict(False, self.peek(tool, args, text=text, calls=calls, at=at).violations)
            return self.call(tool, args, id, text=text, calls=calls, at=at)
        if source == "user":
            return self.user(text, at=at, reading=reading)
        if source == "assistant":
            return self.assistant(text, at=at)
        return self.result(id, text, error=source == "error", at=at)

    def snapshot(self) -> dict[str, Any]:
        """The conversation's state, fit for `json.dumps` and for `Contract.guard(snapshot=...)`."""
        from llmcontract.runtime.snapshot import take

        with self._lock:
            return take(self._plan, self._state, self._conversation)

    @contextmanager
    def transaction(self) -> Iterator[dict[str, Any]]:
        """Internal: makes the steps inside one, and gives an adapter's notes, which are kept with the state."""
        with self._lock:
            yield self._state.notes

    @overload
    def tool(self, function: _Function, /) -> _Function: ...
    @overload
    def tool(self, /, *, name: str | None = None, feedback: bool = False) -> Callable[[_Function], _Function]: ...
    def tool(self, function: Any = None, /, *, name: str | None = None, feedback: bool = False) -> Any:
        """Guards a sync or async function. A refusal raises Refused or, with `feedback`, is returned as text."""
        if function is None:
            return lambda function: _guarded(self, function, name, feedback)
        return _guarded(self, function, name, feedback)


def _guarded(guard: Guard, function: _Function, name: str | None, feedback: bool) -> _Function:
    import inspect

    tool, signature = name or function.__name__, inspect.signature(function)

    def admit(positional: tuple[Any, ...], named: dict[str, Any]) -> tuple[str, Verdict]:
        bound = signature.bind(*positional, **named)
        bound.apply_defaults()
        args: dict[str, Any] = {}
        for parameter, value in bound.arguments.items():
            if signature.parameters[parameter].kind is inspect.Parameter.VAR_KEYWORD:
                args = value | args
            elif parameter not in ("self", "cls"):
                args[parameter] = value
        id = os.urandom(8).hex()
        verdict = guard.call(tool, args, id)
        if not verdict and not feedback:
            raise Refused(verdict)
        return id, verdict

    @contextmanager
    def reporting_failure(id: str) -> Iterator[None]:
        try:
            yield
        except BaseException as error:  # a cancelled call has failed too
            guard.result(id, str(error), error=True)
            raise

    @functools.wraps(function)
    def run(*positional: Any, **named: Any) -> Any:
        id, verdict = admit(positional, named)
        if not verdict:
            return verdict.feedback
        with reporting_failure(id):
            result = function(*positional, **named)
        guard.result(id, result)
        return result

    @functools.wraps(function)
    async def run_async(*positional: Any, **named: Any) -> Any:
        id, verdict = admit(positional, named)
        if not verdict:
            return verdict.feedback
        with reporting_failure(id):
            result = await function(*positional, **named)
        guard.result(id, result)
        return result

    return cast(_Function, run_async if inspect.iscoroutinefunction(function) else run)
