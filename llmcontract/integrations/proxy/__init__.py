"""The MCP proxy. All of it is internal: its public face is `llmcontract proxy`.

`session` decides what becomes of each message and does no I/O; `relay` moves the bytes, to a `child` or over `http`.
"""
