"""Plays Claude Code: sends the documented JSON to the command hook or to the Agent SDK's callbacks."""

import asyncio
import contextlib
import io
import itertools
import json
import os
from unittest import mock

from llmcontract import Contract
from llmcontract.cli import run_hook

OPS = """
contract ops
event Search = call WebSearch
event Backup = call backup
event Drop = call drop_table
event Pay = call pay
event Order = result get_order
event Cancel = call cancel
event Deploy = call deploy
event Begin = call begin
event Commit = call commit
event Yes = user confirms
event Turn = user
remember status = status on Order
remember proposal = @proposal on Turn
protocol six = at_most(6, Search)
protocol backup_first = precedes(Backup, Drop)
protocol two_payments = at_most(2, Pay)
protocol consent = fresh(Yes, Deploy, Turn)
protocol closed = responds(Begin, Commit)
require small "Large payments need a person." on Pay = amount <= 100 else ask
require pending on Cancel = $status == "pending"
require named on Deploy = (target ?? "") in ($proposal ?? "")
require short on Search = len(query ?? "") < 10 else warn
"""


def run_command(arguments, data, project=""):
    """One run of the command, in this process: its exit code, answer and stderr."""
    data = data if isinstance(data, bytes) else json.dumps(data).encode()
    out, err = io.StringIO(), io.StringIO()
    with (
        mock.patch.dict(os.environ, CLAUDE_PROJECT_DIR=str(project)),
        mock.patch("sys.stdin", io.TextIOWrapper(io.BytesIO(data))),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        code = run_hook([str(argument) for argument in arguments])
    return code, json.loads(out.getvalue() or "null"), err.getvalue()


def decision(answer):
    return answer.get("hookSpecificOutput", {}).get("permissionDecision", "pass")


def reason(answer):
    return answer["hookSpecificOutput"]["permissionDecisionReason"]


class Session:
    def __init__(self, folder, contract=None):
        self.folder, self.id = folder, "session-1"
        self.transcript = folder / "session-1.jsonl"
        self.contract = contract or folder / "ops.proto"
        self.log, self.database = folder / "audit.jsonl", folder / "state.db"
        self.store = f"sqlite:///{self.database}?timeout=0.05"
        self.arguments = [self.contract, "--store", self.store, "--audit", self.log]
        self.last, self._ids = {}, (f"toolu_{number:02}" for number in itertools.count())
        (folder / "ops.proto").write_text(OPS)

    def event(self, name, **fields):
        common = {"session_id": self.id, "transcript_path": str(self.transcript), "cwd": str(self.folder)}
        return common | {"permission_mode": "default", "hook_event_name": name} | fields

    def send(self, name, **fields):
        code, answer, _ = run_command(self.arguments, self.event(name, **fields))
        assert code == 0
        return answer

    def pre(self, tool, args=None, **fields):
        self.last = {"tool_name": tool, "tool_input": args or {}, "tool_use_id": next(self._ids)} | fields
        return self.send("PreToolUse", **self.last)

    def post(self, response="ok", call=None):
        return self.send("PostToolUse", **call or self.last, tool_response=response, duration_ms=3)

    def run(self, tool, args=None, response="ok", **fields):
        if (decided := decision(self.pre(tool, args, **fields))) == "pass":
            self.post(response)
        return decided

    def show_prompt(self):
        return self.send("PermissionRequest", **{k: v for k, v in self.last.items() if k != "tool_use_id"})

    def prompt(self, text):
        return self.send("UserPromptSubmit", prompt=text)

    def stop(self, text="Done.", active=False, **fields):
        return self.send("Stop", last_assistant_message=text, stop_hook_active=active, **fields)

    def write(self, role, content, path=None, **fields):
        path = path or self.transcript
        path.parent.mkdir(parents=True, exist_ok=True)
        content = [{"type": "text", "text": content}] if role == "assistant" else content
        with path.open("a") as file:
            print(json.dumps({"type": role, "message": {"role": role, "content": content}, **fields}), file=file)

    def write_result(self, text, call=None, is_error=True, path=None, **fields):
        id = (call or self.last)["tool_use_id"]
        block = {"type": "tool_result", "tool_use_id": id, "content": text, "is_error": is_error}
        self.write("user", [block], path, **fields)


class SdkSession(Session):
    def __init__(self, folder):
        from llmcontract.integrations.claude_agent import ContractHooks

        super().__init__(folder)
        self.adapter = ContractHooks(Contract.parse(OPS), audit=self.log)
        self.hooks = self.adapter.hooks()

    def send(self, name, **fields):
        return asyncio.run(self.send_async(name, **fields))

    async def send_async(self, name, **fields):
        if name not in self.hooks:
            return {}
        (callback,) = self.hooks[name][0].hooks
        return await callback(self.event(name, **fields), fields.get("tool_use_id"), {"signal": None})
