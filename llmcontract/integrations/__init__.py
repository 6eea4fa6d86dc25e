"""Adapters that put a guard into an agent framework, an MCP connection or a hook. Each imports only its own."""
