"""Reads a user's turn as consent, a refusal, a request or a mere answer, in the light of what the assistant said."""

from llmcontract.projection.consent.classifier import classify
from llmcontract.projection.consent.reading import KINDS, Reading

__all__ = ["KINDS", "Reading", "classify"]
