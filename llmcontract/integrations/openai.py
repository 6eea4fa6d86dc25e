"""A guard for a hand-written loop on OpenAI's Chat Completions or Responses API."""

from collections.abc import Sequence
from typing import Any

from llmcontract.errors import Error
from llmcontract.integrations.frameworks.adapter import ConversationError, Question
from llmcontract.integrations.frameworks.loop import Message, Outcome, Request, ToolLoop
from llmcontract.traces.messages import chat
from llmcontract.traces.values import plain

__all__ = ["ConversationError", "GuardedTools", "Question"]

_RUN_BY_THE_CLIENT = ("computer_call", "local_shell_call", "shell_call", "apply_patch_call")


class GuardedTools(ToolLoop):
    """Takes a completion or its message, or a response or its output, and answers in the same API's format."""

    def _requests(self, reply: Any) -> list[Request]:
        reply = plain(reply)
        if isinstance(reply, dict):
            reply = [reply["choices"][0]["message"]] if "choices" in reply else reply.get("output", [reply])
        requests = []
        for item in map(plain, reply):
            kind = item.get("type")
            if kind == "function_call":
                requests.append(Request(item["name"], item.get("arguments"), item["call_id"], kind))
            elif kind == "custom_tool_call":
                requests.append(Request(item["name"], {"input": item.get("input")}, item["call_id"], kind))
            elif item.get("function_call") or (kind in _RUN_BY_THE_CLIENT and not _is_hosted(item)):
                raise Error(f"GuardedTools cannot run a {kind or 'legacy function_call'}; offer it as a function tool")
            for call in map(chat.call_of, item.get("tool_calls") or ()):
                requests.append(Request(call.tool, call.args, call.id or ""))
        return requests

    def _results(self, requests: Sequence[Request], outcomes: Sequence[Outcome]) -> list[Message]:
        return [
            {"type": f"{request.kind}_output", "call_id": request.id, "output": outcome.content}
            if request.kind
            else {"role": "tool", "tool_call_id": request.id, "content": outcome.content}
            for request, outcome in zip(requests, outcomes, strict=True)
        ]


def _is_hosted(item: dict[str, Any]) -> bool:
    return str((item.get("environment") or {}).get("type")).startswith("container")
