"""Conversation stores and the audit log. docs/shared-state.md and docs/audit.md describe their formats."""

from llmcontract.storage.base import AuditError, StoreError

__all__ = ["AuditError", "StoreError"]
