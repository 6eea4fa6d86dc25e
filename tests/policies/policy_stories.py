"""Made-up conversations in the shapes that τ²-bench's tools answer in, and two ways to run them."""

import json
from typing import Any, NamedTuple

from policy_replay import CONSENT_RULES, load, violations

from llmcontract import read_conversations

HOLD = "YOU ARE BEING TRANSFERRED TO A HUMAN AGENT. PLEASE HOLD ON."


class Call(NamedTuple):
    tool: str
    args: dict[str, Any]
    answer: Any


class Message(NamedTuple):
    role: str
    text: str = ""
    calls: tuple[Call, ...] = ()


def user(text):
    return Message("user", text)


def agent(text):
    return Message("assistant", text)


def call(tool, answer, **args):
    return Message("assistant", calls=(Call(tool, args, answer),))


def together(*messages, text=""):
    return Message("assistant", text, tuple(one for message in messages for one in message.calls))


def failing(message, why="try again"):
    return message._replace(calls=tuple(one._replace(answer=f"Error: {why}") for one in message.calls))


def agreed(proposal):
    return [agent(f"{proposal} Shall I proceed?"), user("Yes, please.")]


TRANSFER = call("transfer_to_human_agents", "Transfer successful", summary="Wants a person.")
SUM = call("calculate", "2.0", expression="1 + 1")


def as_text(answer):
    return answer if isinstance(answer, str) else json.dumps(answer)


def contract_for(name, consent):
    contract = load(name)
    return contract if consent else contract.only(*set(contract.rules) - CONSENT_RULES)


def broken_live(contract, story):
    """Failures are handed over as plain results, as a harness that does not mark them would."""
    guard, verdicts = contract.guard(), []
    for message in story:
        if not message.calls:
            verdicts.append((guard.user if message.role == "user" else guard.assistant)(message.text))
        around = {"text": message.text, "calls": len(message.calls)}
        verdicts += [guard.call(one.tool, one.args, str(n), **around) for n, one in enumerate(message.calls)]
        verdicts += [guard.result(str(n), as_text(one.answer)) for n, one in enumerate(message.calls)]
    return rules_of(violation for verdict in [*verdicts, guard.finish()] for violation in verdict.violations)


def broken_in_replay(contract, story, folder):
    """The story as a τ-bench log, in which every call has run."""
    log = []
    for message in story:
        calls = [
            {"id": str(n), "type": "function", "function": {"name": one.tool, "arguments": json.dumps(one.args)}}
            for n, one in enumerate(message.calls)
        ]
        log.append({"role": message.role, "content": message.text or None, "tool_calls": calls or None})
        log += [
            {"role": "tool", "tool_call_id": str(n), "name": one.tool, "content": as_text(one.answer)}
            for n, one in enumerate(message.calls)
        ]
    path = folder / "run.json"
    path.write_text(json.dumps([{"task_id": 0, "trial": 0, "reward": 0, "info": {}, "traj": log}]), encoding="utf-8")
    (run,) = read_conversations(path)
    return rules_of(violation for violation, _ in violations(contract, run.observations))


def rules_of(found):
    found = list(found)
    assert [violation.reason for violation in found if violation.kind == "error"] == []
    return {violation.rule for violation in found}
