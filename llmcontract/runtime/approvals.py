"""A person's answers to `else ask`. One answer covers one tool with exactly those arguments, once."""

import os
from hashlib import sha256
from typing import Any, NamedTuple

from llmcontract import limits
from llmcontract.compiler.keys import freeze
from llmcontract.compiler.values import Fault
from llmcontract.errors import ApprovalError
from llmcontract.runtime.verdict import RuleViolation, Verdict


class Approval(NamedTuple):
    id: str  # random, so that it means nothing in any other conversation
    tool: str
    status: str = "pending"  # then approved or denied
    by: str = ""
    reason: str = ""


def call_digest(name: str, args: Any) -> str | None:
    """None for arguments that cannot be read: nobody could say what they were approving."""
    try:
        frozen = freeze([name, args])
    except Fault:
        return None
    assert isinstance(frozen, bytes)
    return sha256(frozen).hexdigest()


def consult(
    approvals: dict[str, Approval], digest: str | None, tool: str, violations: tuple[RuleViolation, ...], commit: bool
) -> Verdict:
    """The verdict on a call that breaks only rules which ask. The caller uses up an approval once the call is in."""
    not_run = f"{tool} was not run"
    if digest is None:
        return Verdict(False, violations, summary=f"{not_run}: its arguments cannot be read, so none can approve it.")
    approval = approvals.get(digest)
    if approval is None and commit:
        if len(approvals) >= limits.APPROVALS:
            summary = f"{not_run}: this conversation is at its limit of {limits.APPROVALS:,} unused approvals."
            return Verdict(False, violations, summary=summary)
        approval = approvals[digest] = Approval(os.urandom(12).hex(), tool)
    if approval is None or approval.status == "pending":
        summary = f"{not_run}: it needs a person's approval."
        return Verdict(False, violations, approval.id if approval else None, summary=summary)
    if approval.status == "approved":
        return Verdict(True, violations, approved=approval.id)
    if commit:
        del approvals[digest]
    because = f" ({approval.reason})" if approval.reason else ""
    return Verdict(False, violations, summary=f"{not_run}: a person denied it{because}. Do not retry it.")


def answer(approvals: dict[str, Approval], id: str, status: str, by: str, reason: str) -> None:
    for digest, approval in approvals.items():
        if approval.id == id:
            if (approval.status, status) == ("denied", "approved"):
                raise ApprovalError(f"approval {id} was denied; the call must ask again")
            approvals[digest] = approval._replace(status=status, by=str(by), reason=str(reason))
            return
    raise ApprovalError(f"this conversation is not waiting on approval {id!r}: it is unknown, or was used")
