"""Checking logged conversations against a contract. docs/replay.md lists what is public."""

from llmcontract.replay.outcome import Finding, Outcome
from llmcontract.replay.results import Results, replay

__all__ = ["Finding", "Outcome", "Results", "replay"]
