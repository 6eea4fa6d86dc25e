"""Providers' messages. Each is recognised by its own shape, so that one list may mix them."""

from collections.abc import Callable, Iterable
from typing import Any

from llmcontract.errors import LogError
from llmcontract.traces.conversation import Transcript
from llmcontract.traces.messages import chat, gemini, langchain, pydantic_ai, responses
from llmcontract.traces.values import Json, first, name_of, plain, seconds

DIALECTS = ("openai-chat", "openai-responses", "anthropic", "gemini", "langchain", "pydantic-ai")

_Read = Callable[[Json, Transcript], None]
_READERS: tuple[tuple[Callable[[Json], bool], _Read], ...] = (
    (responses.is_item, responses.read_item),
    (gemini.is_content, gemini.read_content),
    (langchain.is_message, langchain.read_message),
    (chat.is_message, chat.read_message),
    (pydantic_ai.is_message, pydantic_ai.read_message),
    (chat.is_completion, chat.read_completion),
    (responses.is_response, responses.read_response),
    (gemini.is_response, gemini.read_response),
    (gemini.is_adk_event, gemini.read_adk_event),
)
_CONVERSATION_KEYS = (
    *("conversation_id", "conversationId", "conversation", "session_id", "sessionId", "session"),
    *("thread_id", "threadId", "chat_id", "custom_id"),
)
_TIME_KEYS = ("timestamp", "at", "created_at", "time", "ts")
_PLACING_KEYS = frozenset(_CONVERSATION_KEYS + _TIME_KEYS)


def reader_of(message: Json) -> _Read | None:
    if "content" in message and "type" not in message and "parts" not in message and "role" in message:
        return chat.read_message  # by far the commonest
    return next((read for recognises, read in _READERS if recognises(message)), None)


def is_message(value: Json) -> bool:
    return reader_of(value) is not None


def read_message(message: Any, transcript: Transcript) -> None:
    message = plain(message)
    read = reader_of(message) if isinstance(message, dict) else None
    if read is None:
        raise LogError(f"{describe(message)} is not a message in any format that we read")
    read(message, transcript)


def describe(value: Any) -> str:
    if isinstance(value, dict):
        return f"an object with the fields {str(list(value)[:8])[:200]}" if value else "an empty object"
    return "null" if value is None else f"a value of type {type(value).__name__}"


def conversation_key(record: Json) -> str:
    return name_of(first(record, *_CONVERSATION_KEYS))


def time_of(record: Json) -> float | None:
    return seconds(first(record, *_TIME_KEYS))


class Gatherer:
    """Messages in order. Where they name their conversation, each name has its own."""

    def __init__(self) -> None:
        self._current = Transcript()
        self._named: dict[str, Transcript] = {}
        self._has_read = False

    def add(self, part: Json, envelope: Json) -> None:
        if envelope is not part or not _PLACING_KEYS.isdisjoint(part):
            self._place(part, envelope)
        try:
            read_message(part, self._current)
            self._has_read = True
        finally:
            self._current.position += 1

    def _place(self, part: Json, envelope: Json) -> None:
        if key := conversation_key(envelope):
            if key not in self._named:
                self._named[key] = Transcript() if self._named else self._current
            self._current = self._named[key]
            self._current.id = key
        at = time_of(envelope)
        if at is not None or (envelope is not part and (at := time_of(part)) is not None):
            self._current.at = at

    def finish(self) -> Iterable[Transcript]:
        return (self._named.values() or [self._current]) if self._has_read else ()
