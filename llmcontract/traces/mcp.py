"""MCP's JSON-RPC frames: bare, in anyone's envelope, or as our proxy records them."""

from collections.abc import Iterable
from typing import Any, TypeGuard

from llmcontract.errors import LogError
from llmcontract.traces.conversation import Call, Transcript
from llmcontract.traces.messages import conversation_key, time_of
from llmcontract.traces.reader import PartFormat
from llmcontract.traces.values import Json, first, name_of, plain

_CONTENT = ("content", "structuredContent", "structured_content", "isError", "toolResult")


def is_frame(value: Json) -> bool:
    return "jsonrpc" in value or (value.get("method") == "tools/call" and "params" in value) or _is_answer(value)


def _is_answer(value: Json) -> bool:
    """Our proxy's record of a question that it put to the user."""
    return value.get("dir") == "user" and ("text" in value or "reading" in value)


def read_frame(frame: Json, transcript: Transcript, refused: bool = False) -> None:
    if _is_answer(frame):
        if frame.get("reading") not in (None, "confirms", "declines", "requests", "informs", "unclear"):
            raise LogError("the reading of a user's answer is neither 'confirms' nor 'declines'")
        transcript.assistant(frame.get("proposal") or "")
        transcript.user(frame.get("text") or "", frame.get("reading"))
    elif frame.get("method") == "tools/call":
        params = plain(frame.get("params")) or {}
        args = params.get("arguments")
        transcript.assistant("", [Call(params.get("name"), {} if args is None else args, frame.get("id"), refused)])
    elif (error := frame.get("error")) is not None:
        transcript.result(frame.get("id"), error.get("message", error) if isinstance(error, dict) else error, True)
    elif _is_tool_result(result := frame.get("result")):
        output = result.get("content") or first(result, "structuredContent", "structured_content", "toolResult")
        transcript.result(frame.get("id"), output, bool(first(result, "isError", "is_error")))


def _is_tool_result(result: Any) -> TypeGuard[Json]:
    """Answers to elicitation (`action`) and sampling (`role`) have content too, under ids of the server's choosing."""
    return (
        isinstance(result, dict)
        and any(key in result for key in _CONTENT)
        and "action" not in result
        and "role" not in result
        and result.get("resultType") != "input_required"
    )


class _Session:
    def __init__(self, id: str, meta: Json) -> None:
        self.transcript = Transcript("mcp", id, dict(meta))
        self.open: dict[str, Any] = {}  # request id to the id of the call that it continues, mostly itself
        self.suspended: dict[tuple[str, str], Any] = {}  # calls that wait for a retry or a task's result

    def add(self, frame: Json, refused: bool) -> None:
        method, request = frame.get("method"), repr(frame.get("id"))
        params = frame.get("params") if isinstance(frame.get("params"), dict) else {}
        if method == "tools/call":
            self._call(frame, request, params or {}, refused)
        elif method == "tasks/result" and params and (key := ("task", name_of(params.get("taskId")))) in self.suspended:
            self.open[request] = self.suspended.pop(key)
        elif _is_answer(frame):
            read_frame(frame, self.transcript)
        elif method is None and request in self.open:
            self._respond(frame, request)

    def _call(self, frame: Json, request: str, params: Json, refused: bool) -> None:
        key = ("retry", repr((params.get("name"), params.get("arguments")))) if self.suspended else None
        if key in self.suspended and not refused and ("requestState" in params or "inputResponses" in params):
            self.open[request] = self.suspended.pop(key)  # the same call, now with the input that the server wanted
            return
        read_frame(frame, self.transcript, refused)
        if not refused:
            self.open[request] = (frame.get("id"), params.get("name"), params.get("arguments"))

    def _respond(self, frame: Json, request: str) -> None:
        result = frame.get("result")
        id, *call = self.open[request]
        if frame.get("error") is not None or _is_tool_result(result):
            del self.open[request]
            read_frame({**frame, "id": id}, self.transcript)
        elif isinstance(result, dict) and result.get("resultType") == "input_required":
            self.suspended["retry", repr(tuple(call))] = self.open.pop(request)
        elif isinstance(result, dict) and isinstance(result.get("task"), dict):
            self.suspended["task", name_of(result["task"].get("taskId"))] = self.open.pop(request)


class _Gatherer:
    """One conversation for each id on the envelopes or, without ids, for each handshake."""

    def __init__(self) -> None:
        self._sessions: list[_Session] = []
        self._current: dict[str, _Session] = {}
        self._asked_by: dict[str, _Session] = {}  # responses need not repeat the conversation's id
        self._meta: Json = {}
        self._position = -1

    def add(self, part: Json, envelope: Json) -> None:
        self._position += 1
        key, method, request = conversation_key(envelope), part.get("method"), repr(part.get("id"))
        result = part.get("result")
        if method == "initialize":
            self._current.pop("", None)
        elif isinstance(result, dict) and isinstance(result.get("serverInfo"), dict):
            self._meta = {"server": result["serverInfo"].get("name")}
        if method in ("tools/call", "tasks/result") or _is_answer(part):
            if key not in self._current:
                self._current[key] = _Session(key, self._meta)
                self._sessions.append(self._current[key])
            self._asked_by[request] = self._current[key]
        elif method is not None or first(envelope, "dir", "sender") == "client":
            return  # the client answers the server's requests, whose ids may equal those of its own calls
        session = self._current.get(key) if key or method or _is_answer(part) else self._asked_by.get(request)
        if session is not None:
            session.transcript.position = self._position
            if (at := time_of(envelope)) is not None:
                session.transcript.at = at
            session.add(part, envelope.get("refused") is True)

    def finish(self) -> Iterable[Transcript]:
        for session in self._sessions or [_Session("", self._meta)]:
            if not any(seen.source == "assistant" for seen in session.transcript.observations()):
                session.transcript.lacks.add("assistant")
            yield session.transcript


MCP = PartFormat("mcp", is_frame, _Gatherer)
