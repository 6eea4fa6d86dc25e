"""Taking back a call that was counted and then never ran.

A hook is asked before the host's own permission prompt, which may still refuse. So while such a call is in doubt, the
record keeps the state from before it and each step since, and the steps can be taken again without it.
"""

import json
from typing import Any

from llmcontract.runtime.engine import Engine
from llmcontract.runtime.snapshot import take
from llmcontract.runtime.verdict import ALLOWED, Verdict
from llmcontract.storage.doubts import Restore, refusal_in_doubt
from llmcontract.storage.operations import RESULTS, Operation, perform, portable
from llmcontract.storage.record import Record

# Past either, the calls in doubt stay counted.
MOST_STEPS = 200
MOST_BYTES = 2_000_000


def perform_undoably(engine: Engine, record: Record, operation: Operation, restore: Restore) -> Verdict:
    kind, id = operation["kind"], operation.get("id")
    if kind == "withdraw":
        operation["undone"] = _withdraw(engine, record, id, restore)
        return ALLOWED
    if (refusal := refusal_in_doubt(engine, record, operation, restore)) is not None:
        return refusal
    doubtful = operation.get("provisional") and not engine._plan.call(operation["tool"]).idle
    undo = record.undo
    if undo is None and doubtful:
        before = take(engine._plan, engine._state, engine._conversation)
        before.update(approvals=[], notes={})
        undo = {"before": before, "steps": [], "calls": [], "size": 0}
    verdict = perform(engine, operation)
    if undo is None or not verdict or operation.get("repeat") or kind in ("approve", "deny", "finish"):
        return verdict

    if doubtful:
        undo["calls"].append(id)
    elif kind in RESULTS and id in undo["calls"]:
        undo["calls"].remove(id)
    if undo["calls"]:
        unread = kind in RESULTS and not engine._plan.call(operation.get("tool", "")).follows
        step = portable(operation | {"text": ""} if unread else operation)
        undo["steps"].append(step | {"happened": True} if kind == "call" else step)
        undo["size"] += len(json.dumps(step))
    record.undo = undo if undo["calls"] and len(undo["steps"]) <= MOST_STEPS and undo["size"] <= MOST_BYTES else None
    return verdict


def _withdraw(engine: Engine, record: Record, id: Any, restore: Restore) -> bool:
    undo = record.undo
    if undo is None or id not in undo["calls"]:
        call = engine._state.close_call(id)
        return call is not None and engine._plan.call(call.name).idle
    steps = undo["steps"]
    del steps[max(place for place, step in enumerate(steps) if step["kind"] == "call" and step["id"] == id)]
    undo["calls"].remove(id)
    approvals, notes = engine._state.approvals, engine._state.notes  # an approval that the call used stays used
    engine._adopt(restore(undo["before"]))
    for step in steps:
        perform(engine, dict(step))
    engine._state.approvals, engine._state.notes = approvals, notes
    record.undo = undo if undo["calls"] else None
    return True
