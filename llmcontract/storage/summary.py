"""What an auditor asks of a log: under which rules the agent ran, what was stopped, and who let what through."""

from collections import Counter, defaultdict
from typing import Any

from llmcontract.storage.verifying import Chain
from llmcontract.traces.audit import voided

OUTCOMES = ("allowed", "warned", "approved", "asked", "refused")


def outcome_of(verdict: dict[str, Any]) -> str:
    """One of OUTCOMES. `warned` is whatever broke a rule and went ahead without an approval."""
    if verdict["allowed"]:
        return "approved" if verdict["approved"] else "warned" if verdict["violations"] else "allowed"
    return "asked" if verdict["approval"] else "refused"


def summarise(chain: Chain) -> dict[str, Any]:
    void = voided(chain.read())
    kinds: Counter[str] = Counter()
    calls = Counter(dict.fromkeys(OUTCOMES, 0))
    rules: dict[str, Counter[str]] = defaultdict(Counter)
    contracts: dict[tuple[str, ...], dict[str, Any]] = {}
    approvals: dict[str, dict[str, Any]] = {}
    conversations, redacted = set(), 0
    for entry in Chain(chain.path).read():
        if entry["line"] > chain.last[0] and not chain.problems:  # written since the head was taken
            break
        if entry.get("entry") in void or entry.get("repeat"):
            continue
        kinds[kind := entry["kind"]] += 1
        if kind == "torn":
            continue
        conversations.add(entry["conversation"] or entry["run"])
        redacted += bool(entry.get("redacted"))
        rules_used = {name: entry[name] for name in ("contract", "fingerprint", "mode")}
        contracts.setdefault(tuple(rules_used.values()), rules_used | {"first": entry["time"]})["last"] = entry["time"]
        if verdict := entry.get("verdict"):
            outcome = outcome_of(verdict)
            calls[outcome] += kind == "call"
            for violation in verdict["violations"]:
                rules[violation["rule"]]["unfinished" if violation["kind"] == "unfinished" else outcome] += 1
        _follow_approval(approvals, entry)
    return {
        "file": chain.path,
        "intact": not chain.problems,
        "problems": chain.problems,
        "lines": chain.lines,
        "head": chain.head,
        "redacted_lines": redacted,
        "void_lines": len(void),
        "conversations": len(conversations),
        "contracts": list(contracts.values()),
        "kinds": dict(kinds),
        "calls": dict(calls),
        "rules": {rule: dict(counts) for rule, counts in sorted(rules.items())},
        "approvals": list(approvals.values()),
    }


def _follow_approval(approvals: dict[str, dict[str, Any]], entry: dict[str, Any]) -> None:
    verdict = entry.get("verdict") or {}
    id = entry.get("approval") or verdict.get("approval") or verdict.get("approved")
    if id is None:
        return
    asked = {"id": id, "conversation": entry["conversation"], "tool": entry["tool"], "line": entry["line"]}
    approval = approvals.setdefault(id, asked | {"answer": None, "by": "", "reason": "", "time": None, "used": False})
    if entry["kind"] in ("approve", "deny"):
        approval["answer"] = "approved" if entry["kind"] == "approve" else "denied"
        approval.update({name: entry[name] for name in ("by", "reason", "time")})
    approval["used"] |= bool(verdict.get("approved"))
