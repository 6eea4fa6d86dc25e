"""A server on the MCP SDK. It appends the name of each tool that runs to the file $DESK_RAN."""

import os
from typing import Annotated

import anyio
from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from pydantic import BaseModel, Field


class Name(BaseModel):
    name: str


def build(log):
    server = MCPServer("desk", log_level="CRITICAL")

    def ran(what):
        with open(log, "a", encoding="utf-8") as file:
            print(what, file=file)
        return what

    @server.tool()
    def login() -> dict[str, str]:
        ran("login")
        return {"name": "pat"}

    @server.tool()
    def look(account: str) -> str:
        return ran(f"look {account}")

    @server.tool()
    def pay(amount: int) -> str:
        return ran(f"pay {amount}")

    @server.tool()
    def delete_file(path: str) -> str:
        return ran(f"delete {path}")

    @server.tool()
    def locate(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]) -> str:
        return region

    def asking() -> Elicit[Name]:
        return Elicit("Your name?", Name)

    @server.tool()
    def ask_name(answer: Annotated[Name, Resolve(asking)]) -> str:
        return ran(f"hello {answer.name}")

    @server.tool()
    async def count(ctx: Context) -> str:
        for step in (1, 2):
            await ctx.report_progress(step, 2)
        return "counted"

    @server.tool()
    async def hang(ctx: Context) -> str:
        try:
            await ctx.report_progress(0)
            await anyio.sleep_forever()
        finally:
            ran("cancelled")

    @server.tool()
    async def announce(ctx: Context) -> str:
        await ctx.session.send_tool_list_changed()
        return "announced"

    return server


if __name__ == "__main__":
    build(os.environ["DESK_RAN"]).run()
