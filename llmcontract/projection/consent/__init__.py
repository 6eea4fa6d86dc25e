"""Reads a user's turn as consent, refusal, a request or a mere answer."""

from llmcontract.projection.consent.classifier import KINDS, Reading, classify

__all__ = ["KINDS", "Reading", "classify"]
