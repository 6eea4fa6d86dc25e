"""From what happened in a conversation to the events that a contract names."""
