"""A call's arguments with the types that its tool will receive.

Frameworks turn `"7"` into 7 where a tool takes a number. Were the guard to judge the text, `per order_id` would take
two calls on one order for calls on two.
"""

from contextlib import suppress
from typing import Any

from pydantic import TypeAdapter, ValidationError

from llmcontract.projection.intake import read_arguments

_CONVERTERS: dict[str, TypeAdapter[Any]] = {
    "integer": TypeAdapter(int),
    "number": TypeAdapter(float),
    "boolean": TypeAdapter(bool),
}
_TYPES_THAT_FIT = {str: {"string"}, bool: {"boolean"}, int: {"integer", "number"}, float: {"integer", "number"}}


def as_received(args: Any, schema: Any) -> Any:
    """`args`, converted as the tool's JSON Schema asks. What cannot be read is left for the guard to refuse."""
    read = read_arguments(args)
    return _converted(read, [schema], schema) if isinstance(read, dict) and isinstance(schema, dict) else args


def _converted(value: Any, schemas: list[Any], root: dict[str, Any]) -> Any:
    choices = [choice for schema in schemas for choice in _choices(schema, root, set())]
    if not choices:
        return value
    if isinstance(value, dict):
        return {key: _converted(item, [_field(each, key) for each in choices], root) for key, item in value.items()}
    if isinstance(value, list):
        return [_converted(item, [_item(each, n) for each in choices], root) for n, item in enumerate(value)]
    types = {name for each in choices for name in _listed(each.get("type"))}
    if type(value) in _TYPES_THAT_FIT and types.isdisjoint(_TYPES_THAT_FIT[type(value)]):
        for name, converter in _CONVERTERS.items():
            if name in types:
                with suppress(ValidationError):
                    return converter.validate_python(value)
    return value


def _choices(schema: Any, root: dict[str, Any], followed: set[str]) -> list[dict[str, Any]]:
    if not isinstance(schema, dict):
        return []
    inner = [each for key in ("anyOf", "oneOf", "allOf") for each in _listed(schema.get(key))]
    if isinstance(reference := schema.get("$ref"), str) and reference not in followed:
        followed.add(reference)
        target: Any = root
        for step in reference.split("/")[1:]:
            target = target.get(step) if isinstance(target, dict) else None
        inner.append(target)
    return [schema, *(choice for each in inner for choice in _choices(each, root, followed))]


def _field(schema: dict[str, Any], key: str) -> Any:
    return (schema.get("properties") or {}).get(key, schema.get("additionalProperties"))


def _item(schema: dict[str, Any], position: int) -> Any:
    first = _listed(schema.get("prefixItems"))
    return first[position] if position < len(first) else schema.get("items")


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]
