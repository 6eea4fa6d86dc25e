"""Listeners that show verdicts in OpenTelemetry and Langfuse: `contract.guard(listeners=[...])`."""

from __future__ import annotations

import json
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any, NamedTuple

from opentelemetry import trace

from llmcontract import __version__
from llmcontract.storage.summary import outcome_of

if TYPE_CHECKING:
    from langfuse import Langfuse

__all__ = ["LangfuseScores", "OpenTelemetrySpans"]

MOST_CONTENT_CHARACTERS = 16_000

_LEVELS = {"refused": "ERROR", "denied": "WARNING", "asked": "WARNING", "warned": "WARNING"}


class _Finding(NamedTuple):
    """An audit entry as both listeners show it."""

    name: str
    outcome: str
    rules: list[str]  # those broken
    explanation: str
    input: str | None
    facts: dict[str, Any]


def _finding(entry: dict[str, Any], content: bool) -> _Finding | None:
    """None for a turn or a result that broke nothing, and for a call that was counted before."""
    kind, verdict = entry["kind"], entry.get("verdict")
    if entry.get("repeat") or not (verdict or kind in ("approve", "deny")):
        return None
    violations = verdict["violations"] if verdict else []
    outcome = outcome_of(verdict) if verdict else "approved" if kind == "approve" else "denied"
    words = ("sentence", "reason", "remedy") if content else ("sentence", "remedy")  # a reason quotes values
    lines = (f"{each['rule']}: {' '.join(filter(None, map(each.get, words)))}".rstrip(": ") for each in violations)
    subject = next((entry[name] for name in ("args", "text", "reason") if name in entry), None) if content else None
    if subject is not None and not isinstance(subject, str):
        subject = json.dumps(subject, ensure_ascii=False)
    facts = {name: entry.get(name) for name in ("contract", "fingerprint", "mode", "kind", "tool", "by")}
    facts["call_id"] = None if entry.get("id") is None else str(entry["id"])
    facts["approval"] = (verdict["approval"] or verdict["approved"]) if verdict else entry["approval"]
    return _Finding(
        _text(f"guardrail {entry['tool'][:200] if kind == 'call' else kind}"),
        outcome,
        list(dict.fromkeys(each["rule"] for each in violations)),
        _text("\n".join(lines)),
        subject and _text(subject),
        {name: _text(value) for name, value in facts.items() if value} | {"outcome": outcome},
    )


def _text(text: str) -> str:
    """One lone surrogate would make an exporter drop its whole batch."""
    return text[:MOST_CONTENT_CHARACTERS].encode(errors="replace").decode()


class OpenTelemetrySpans:
    """One span for each verdict, under the span that is current. `content` adds arguments, texts and reasons."""

    def __init__(self, tracer_provider: trace.TracerProvider | None = None, *, content: bool = False) -> None:
        self._tracer = trace.get_tracer("llmcontract", __version__, tracer_provider)
        self._content = content

    def __call__(self, entry: dict[str, Any]) -> None:
        if (finding := _finding(entry, self._content)) is None:
            return
        attributes = {
            **{f"llmcontract.{name}": value for name, value in finding.facts.items()},
            "llmcontract.rules": finding.rules,
            # Langfuse's span processor drops a span that has no `gen_ai.` attribute.
            "gen_ai.evaluation.name": finding.facts["contract"],
            "gen_ai.evaluation.score.label": finding.outcome,
            "gen_ai.evaluation.explanation": finding.explanation,
            "gen_ai.conversation.id": _text(entry["conversation"] or ""),
            "langfuse.observation.type": "guardrail",
            "langfuse.observation.level": _LEVELS.get(finding.outcome, "DEFAULT"),
            "langfuse.observation.status_message": finding.explanation,
            "langfuse.observation.input": finding.input,
            "langfuse.observation.output": finding.outcome,
        }
        self._tracer.start_span(finding.name, attributes={k: v for k, v in attributes.items() if v}).end()


class LangfuseScores:
    """A guardrail observation for each verdict, with scores: one for the contract, and one for each broken rule."""

    def __init__(self, client: Langfuse | None = None, *, content: bool = False) -> None:
        import langfuse

        self._client = client or langfuse.get_client()
        self._in_session = langfuse.propagate_attributes
        self._content = content

    def __call__(self, entry: dict[str, Any]) -> None:
        if (finding := _finding(entry, self._content)) is None:
            return
        # Inside someone's trace, the session is theirs to name.
        alone = entry["conversation"] and not trace.get_current_span().get_span_context().is_valid
        level: Any = _LEVELS.get(finding.outcome, "DEFAULT")
        with self._in_session(session_id=entry["conversation"]) if alone else nullcontext():
            observation = self._client.start_observation(
                name=finding.name,
                as_type="guardrail",
                input=finding.input,
                output=finding.outcome,
                metadata=finding.facts,
                level=level,
                status_message=finding.explanation or None,
            )
        if "verdict" in entry:
            contract, kept = finding.facts["contract"], finding.outcome in ("allowed", "approved")
            observation.score(name=contract, value=int(kept), data_type="BOOLEAN", comment=finding.explanation or None)
            for rule in () if kept else finding.rules:
                observation.score(name=f"{contract}.{rule}", value=0, data_type="BOOLEAN")
        observation.end()
