"""The table of formats. A new one is a module that defines a `RecordFormat` or `PartFormat`, and a line here."""

from llmcontract.traces import claude_code, mcp, messages, tau
from llmcontract.traces.reader import PartFormat, RecordFormat

MESSAGES = PartFormat("messages", messages.is_message, messages.Gatherer)

# The first that recognises an object reads it, so the loosest comes last.
TABLE: tuple[RecordFormat | PartFormat, ...] = (
    tau.TAU,
    tau.TAU2,
    claude_code.CLAUDE_CODE,
    mcp.MCP,
    MESSAGES,
)

FORMATS: tuple[str, ...] = tuple(
    sorted({*messages.DIALECTS, *(entry.name for entry in TABLE if entry is not MESSAGES)})
)
