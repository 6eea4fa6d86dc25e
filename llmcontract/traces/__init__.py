"""From logs and provider messages to observations: one small reader per format, and one way into wrappers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from llmcontract.traces.conversation import Conversation
from llmcontract.traces.live import observations_of

if TYPE_CHECKING:
    from llmcontract.traces.batch import Batch, batches, read_conversations
    from llmcontract.traces.formats import FORMATS

__all__ = ["FORMATS", "Batch", "Conversation", "batches", "observations_of", "read_conversations"]

# A live guard needs only `observations_of`, and should not pay for importing the file readers.
_LAZY = {"FORMATS": "formats", "Batch": "batch", "batches": "batch", "read_conversations": "batch"}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)
