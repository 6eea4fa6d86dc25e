"""The messages that the proxy writes itself, and what it reads of a client's, in both eras of MCP."""

from typing import Any

from llmcontract.integrations.proxy.frames import Message
from llmcontract.traces.values import Json

CANCELLED = "notifications/cancelled"
_VERSION = "io.modelcontextprotocol/protocolVersion"
_CAPABILITIES = "io.modelcontextprotocol/clientCapabilities"
_INPUT = "llmcontract"  # our key among a result's `inputRequests`
_FORM = {
    "type": "object",
    "properties": {"confirm": {"type": "boolean", "title": "Allow this call"}},
    "required": ["confirm"],
}


def member(value: Any, *path: str) -> Any:
    """None where the path does not exist."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def own_version(request: Json) -> str | None:
    """From 2026-07-28 on there is no handshake, and each request names its version."""
    version = member(request, "params", "_meta", _VERSION)
    return version if isinstance(version, str) else None


def can_be_asked(request: Json, from_handshake: Any) -> bool:
    capabilities = member(request, "params", "_meta", _CAPABILITIES) if own_version(request) else from_handshake
    modes = member(capabilities, "elicitation")
    return isinstance(modes, dict) and ("form" in modes or "url" not in modes)


def error(id: Any, code: int, reason: str) -> Message:
    return Message.of({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": f"llmcontract: {reason}"}})


def refusal(request: Json, feedback: str) -> Message:
    result = {"content": [{"type": "text", "text": feedback}], "isError": True}
    return _result(request, result | {"resultType": "complete"} if own_version(request) else result)


def question(request: Json, token: str, text: str) -> Message:
    asking = {"method": "elicitation/create", "params": {"mode": "form", "message": text, "requestedSchema": _FORM}}
    if own_version(request):
        result = {"resultType": "input_required", "requestState": token, "inputRequests": {_INPUT: asking}}
        return _result(request, result)
    return Message.of({"jsonrpc": "2.0", "id": token, **asking})


def withdrawal(token: str) -> Message:
    return Message.of({"jsonrpc": "2.0", "method": CANCELLED, "params": {"requestId": token}})


def answer_in(frame: Json) -> bool | None:
    """From a response or a retried call. None: the question was dismissed, or failed."""
    answer = member(frame, "params", "inputResponses", _INPUT) if "method" in frame else frame.get("result")
    action = None if "error" in frame else member(answer, "action")
    if action == "accept":
        return member(answer, "content", "confirm") is True
    return False if action == "decline" else None


def without_answer(retry: Json, first: Json) -> Message:
    """The retried call as the server is to see it: with the input that its first request had, if any, and not ours."""
    inputs = ("requestState", "inputResponses")
    params = {key: value for key, value in retry["params"].items() if key not in inputs}
    return Message.of(
        retry | {"params": params | {key: first["params"][key] for key in inputs if key in first["params"]}}
    )


def _result(request: Json, result: Json) -> Message:
    return Message.of({"jsonrpc": "2.0", "id": request["id"], "result": result})
