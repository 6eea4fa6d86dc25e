"""Tool names and the patterns that match them."""

from collections.abc import Iterable

from llmcontract.compiler.program import READINGS, Event


def split_tool(name: str) -> tuple[str | None, str]:
    """The MCP server, if the name has one, and the tool's own name."""
    if name.startswith("mcp__"):
        server, separator, tool = name[5:].partition("__")
        if server and separator and tool:
            return server, tool
    return None, name


def glob_matches(pattern: str, name: str) -> bool:
    """`*` matches any run of characters. Takes linear time, since the leftmost match of each piece will do."""
    if "*" not in pattern:
        return pattern == name
    first, *middle, last = pattern.split("*")
    position, stop = len(first), len(name) - len(last)
    if position > stop or not name.startswith(first) or not name.endswith(last):
        return False
    for piece in middle:
        found = name.find(piece, position, stop)
        if found < 0:
            return False
        position = found + len(piece)
    return True


def matches_any(patterns: Iterable[str], name: str) -> bool:
    """With or without the name's `mcp__server__` prefix."""
    spellings = _spellings(name)
    return any(glob_matches(pattern, spelling) for pattern in patterns for spelling in spellings)


def _spellings(name: str) -> set[str]:
    """Both a server's name and a tool's may hold `__`, so the prefix may end at the first or at the last."""
    server, tool = split_tool(name)
    return {name} if server is None else {name, tool, name.rpartition("__")[2] or tool}


def sees_tool(event: Event, name: str) -> bool:
    return matches_any(event.tools, name) and not matches_any(event.excepted, name)


def hides(earlier: Iterable[Event], later: Event) -> list[Event]:
    """The events among `earlier` that together match all that `later` does, `where` aside; none if some is left."""
    rivals = [event for event in earlier if event.source == later.source]
    takers: list[Event | None]
    if later.source == "assistant":
        return rivals[:1]
    if later.source == "user":
        takers = [
            next((rival for rival in rivals if reading in (rival.readings or READINGS)), None)
            for reading in later.readings or READINGS
        ]
    else:
        takers = [next((rival for rival in rivals if _takes(rival, pattern, later)), None) for pattern in later.tools]
    found = {taker.name: taker for taker in takers if taker}
    return list(found.values()) if all(takers) else []


def _takes(rival: Event, pattern: str, later: Event) -> bool:
    # Read as a name, a pattern's own `*` is matched only by another `*`: that is containment.
    return matches_any(rival.tools, pattern) and all(
        matches_any(later.excepted, excepted) or _disjoint(excepted, pattern) for excepted in rival.excepted
    )


def _disjoint(one: str, other: str) -> bool:
    if one.startswith("mcp__") or other.startswith("mcp__"):
        return False
    if "*" not in one or "*" not in other:
        return not glob_matches(one, other) and not glob_matches(other, one)
    (head, *_, tail), (other_head, *_, other_tail) = one.split("*"), other.split("*")
    heads_agree = head.startswith(other_head) or other_head.startswith(head)
    return not (heads_agree and (tail.endswith(other_tail) or other_tail.endswith(tail)))
