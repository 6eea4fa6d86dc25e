"""What tracers put in a span's input and output: any provider's form, as JSON that may be quoted more than once."""

from collections.abc import Iterator
from typing import Any

from llmcontract.errors import LogError
from llmcontract.projection.observation import Observation
from llmcontract.traces import messages
from llmcontract.traces.conversation import Transcript, Turn
from llmcontract.traces.messages import gemini, langchain, pydantic_ai
from llmcontract.traces.values import Json, first, from_repr, name_of, result_text, unquoted

_HOLDERS = ("messages", "contents", "generations", "message", "input", "prompt", "output", "kwargs")

Entries = list[Observation | Turn]


def shown(payload: Any) -> Any:
    """None for what OpenInference was told to hide."""
    return None if payload == "__REDACTED__" else payload


def entries_in(payload: Any, role: str) -> Entries:
    """What a model's input or output holds, in whichever provider's form. Bare text is taken to be in `role`."""
    transcript = Transcript()
    tools: set[str] = set()
    for message in _messages_in(payload, role):
        if isinstance(message.get("parts"), list):
            message = message | {"parts": [_without_stand_in_id(part, tools) for part in message["parts"]]}
        messages.read_message(message, transcript)
        transcript.position += 1
    return transcript.entries


def _without_stand_in_id(part: Any, tools: set[str]) -> Any:
    """For want of an id, tracers write the tool's name and the part's position, which a result does not share."""
    if not isinstance(part, dict) or part.get("type") not in ("tool_call", "tool_call_response"):
        return part
    tools.add(name_of(part.get("name")))
    tool, _, number = name_of(part.get("id")).rpartition("_")
    return part | {"id": None, "name": tool} if tool and tool in tools and number.isdecimal() else part


def _messages_in(payload: Any, role: str) -> Iterator[Any]:
    value = unquoted(payload)
    if isinstance(value, list):
        if value and all(isinstance(item, dict) and _is_block(item) for item in value):
            yield {"role": role, "content": value}
        else:
            for item in value:
                if not _is_tool_definition(item):
                    yield from _messages_in(item, role)
    elif isinstance(value, dict):
        if messages.is_message(value):
            yield value
        elif value.get("type") in ("tool_use", "tool_call", "function"):
            yield {"role": role, "content": [value]}
        elif inner := first(value, *_HOLDERS):
            yield from _messages_in(inner, role)
        elif first(value, "tool_calls", "toolCalls", "function_call") or isinstance(value.get("content"), list):
            yield {"role": role, "content": value.get("text"), **value}
        elif role == "assistant" and isinstance(payload, str):  # structured output
            yield {"role": role, "content": payload}
    elif isinstance(value, str) and value:
        if value.startswith(('[{"', '{"')):
            raise LogError("the messages of a span are cut short or are not valid JSON")
        yield {"role": role, "content": value}


def _is_block(item: Json) -> bool:
    return isinstance(item.get("type"), str) and "role" not in item and not messages.is_message(item)


def _is_tool_definition(item: Any) -> bool:
    """Langfuse's handler for LangChain lists the tools after the messages, in the tool's role."""
    content = item.get("content") if isinstance(item, dict) and item.get("role") == "tool" else None
    return (
        isinstance(content, dict)
        and "tool_call_id" not in item
        and ("function" in content or "input_schema" in content)
    )


def arguments_in(payload: Any) -> Any:
    """A tool span's input. Tracers that decorate a function record how it was called."""
    value = unquoted(payload)
    if isinstance(value, str):
        value = unquoted(from_repr(value))
    if not isinstance(value, dict):
        return payload
    if isinstance(value.get("kwargs"), dict) and ("input_str" in value or value.get("args") == []):
        return value["inputs"] if isinstance(value.get("inputs"), dict) else value["kwargs"]
    is_positional = value.keys() == {"args", "kwargs"} and isinstance(value["args"], list)
    return None if is_positional else value  # without their names, no rule can read them


def sent_as_user(payload: Any) -> str | None:
    """The text that a pydantic-ai tool adds to its result, which reaches the model in the user's role."""
    value = unquoted(payload) if "tool-return" in str(payload) else None
    content = value.get("content") if isinstance(value, dict) and value.get("kind") == "tool-return" else None
    return pydantic_ai.prompt_text(content) if content else None


def tool_output_in(payload: Any) -> tuple[Any, bool | None, str]:
    """A tool's output without the message that some tracers leave around it: the output, its failure, its call's id."""
    value = unquoted(payload)
    if isinstance(value, dict):
        inner = value["output"] if isinstance(value.get("output"), dict) else value
        kind, message = langchain.opened(inner) or ("", inner)
        if kind == "tool" or ("tool_call_id" in message and "content" in message):
            return message["content"], message.get("status") == "error" or None, name_of(message.get("tool_call_id"))
        if value.get("kind") == "tool-return" and "return_value" in value:  # pydantic-ai's `ToolReturn`
            return value["return_value"], None, ""
        if {"name", "response"} <= value.keys() <= {"id", "name", "response"}:
            return *gemini.outcome_of(value["response"]), name_of(value.get("id"))
        if isinstance(value.get("content"), list):
            return value, bool(first(value, "isError", "is_error")) or None, ""
    # JSON text stays as the tool wrote it, unless it was quoted again or is a list of content parts.
    is_parts = isinstance(value, list) and not result_text(value).startswith("[")
    return (value if is_parts or (isinstance(payload, str) and payload.startswith('"')) else payload), None, ""
