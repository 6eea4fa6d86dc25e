"""Hold LLM agents to written procedures."""
