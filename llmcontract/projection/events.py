"""Which of a contract's events an observation could be, before any `where` is asked."""

from collections.abc import Iterable

from llmcontract.compiler.patterns import sees_tool
from llmcontract.compiler.program import Event


def candidates(events: Iterable[Event], source: str, detail: str = "") -> list[Event]:
    """`detail` is the tool's name, or how a user turn was read."""
    from_source = [event for event in events if event.source == source]
    if source == "assistant":
        return from_source
    if source == "user":
        return [event for event in from_source if not event.readings or detail in event.readings]
    return [event for event in from_source if sees_tool(event, detail)]
