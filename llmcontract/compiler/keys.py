"""Values as dictionary keys: equal values give one key, and values of unlike types never do."""

import json
from typing import Any

import msgspec

from llmcontract import limits
from llmcontract.compiler.values import Fault, kind, show

Key = str | int | float | bytes

_canonical = msgspec.json.Encoder(order="sorted").encode


def freeze(value: Any) -> Key:
    """Strings and numbers stand for themselves. Anything else is its canonical JSON, as bytes."""
    if type(value) is str or type(value) is int:
        return value
    if type(value) is not list and type(value) is not dict and kind(value) == "number":
        return _normal(value, 0)  # type: ignore[no-any-return]
    try:
        data = _canonical(value)
        # Whole floats, NaN (written as null) and great depth need a closer look.
        if b".0" not in data and b"null" not in data and _shallow(data):
            return data
    except (TypeError, ValueError, RecursionError):
        pass
    normal = _normal(value, limits.VALUE_DEPTH)
    try:
        try:
            return _canonical(normal)
        except UnicodeEncodeError:  # half an emoji, as a cut message leaves
            return json.dumps(normal, sort_keys=True, separators=(",", ":")).encode()
    except (TypeError, ValueError):
        raise Fault("this value cannot be a key: it has no JSON form") from None


def thaw(key: Key) -> Any:
    return json.loads(key) if isinstance(key, bytes) else key


def twin_fault(key: Key, entries: dict[Any, Any]) -> Fault | None:
    """For a key that is absent: the fault, if it is there as a number when asked for as a string, or the reverse."""
    twin: Key
    if type(key) is str and len(key) < 40 and key.isdecimal():
        twin = int(key)
    elif type(key) is int and key.bit_length() < 130:
        twin = str(key)
    else:
        return None
    return Fault(f"the key is {show(twin)} there, not {show(key)}") if twin in entries else None


def check_depth(value: Any, data: bytes) -> None:
    """`data` is `value` as JSON."""
    if _shallow(data):
        return
    level = [value]
    for _ in range(limits.VALUE_DEPTH + 1):
        level = [
            child
            for item in level
            for child in (item.values() if isinstance(item, dict) else item)
            if isinstance(child, dict | list)
        ]
        if not level:
            return
    raise _too_deep()


def _shallow(data: bytes) -> bool:
    return (
        len(data) <= 2 * limits.VALUE_DEPTH
        or data[0] not in b"[{"
        or data.count(b"[") + data.count(b"{") <= limits.VALUE_DEPTH
    )


def _too_deep() -> Fault:
    return Fault(f"a value is nested past the limit of {limits.VALUE_DEPTH}")


def _normal(value: Any, depth: int) -> Any:
    if depth < 0:
        raise _too_deep()
    match kind(value):
        case "list":
            return [_normal(item, depth - 1) for item in value]
        case "map":
            return {key: _normal(item, depth - 1) for key, item in value.items()}
    return int(value) if type(value) is float and value.is_integer() else value
