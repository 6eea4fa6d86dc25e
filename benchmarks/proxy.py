"""A tool call through the proxy against a direct one, with the MCP SDK's client and an echo server built on the SDK.

The two take turns call by call, so both meet the same load. The target is 1.25× the direct median at most. The
contract checks every call and remembers every result.

python benchmarks/proxy.py [CALLS]
"""

import asyncio
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from mcp import Client, StdioServerParameters

TARGET = 1.25
WARM_UP = 30
CONTRACT = """
event Echo = call echo
event Echoed = result echo
event Wipe = call wipe
remember heard = len(@text) on Echoed
protocol before_wiping = nothing_after(Wipe, Echo)
require not_empty on Echo = len(text) > 0 and ($heard ?? 1) > 0
"""
ERAS = {"2025-11-25": "legacy", "2026-07-28": "auto"}


def serve(descriptor):
    import uvicorn
    from mcp.server.mcpserver import MCPServer

    server = MCPServer("echo", log_level="CRITICAL")

    @server.tool()
    async def echo(text: str) -> str:
        return text

    if descriptor is None:
        server.run()
    else:
        config = uvicorn.Config(server.streamable_http_app(), log_level="critical")
        uvicorn.Server(config).run([socket.socket(fileno=descriptor)])


def python(*arguments):
    return StdioServerParameters(command=sys.executable, args=list(arguments))


async def compare(name, direct, proxied, mode, calls):
    """Gives the worst ratio."""
    ratios = []
    async with Client(direct, mode=mode) as plain, Client(proxied, mode=mode) as guarded:
        assert (await guarded.call_tool("echo", {"text": ""})).is_error, "the guard is not in the path"
        for size, text in (("10 B", "x" * 10), ("50 kB", "x" * 50_000)):
            samples = ([], [])
            for number in range(WARM_UP + calls):
                for side in (0, 1) if number % 2 else (1, 0):
                    start = time.perf_counter()
                    result = await (plain, guarded)[side].call_tool("echo", {"text": text})
                    samples[side].append(time.perf_counter() - start)
                    assert result.content[0].text == text
            before, after = (statistics.median(times[WARM_UP:]) * 1000 for times in samples)
            ratios.append(after / before)
            print(
                f"{name:28} {size:>6}  direct {before:6.2f} ms  proxied {after:6.2f} ms  {ratios[-1]:.2f}×", flush=True
            )
    return max(ratios)


async def main(calls):
    ratios = []
    with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as listener:
        Path(folder, "echo.proto").write_text(CONTRACT)
        proxy, echo = ["-m", "llmcontract", "proxy", f"{folder}/echo.proto"], [__file__, "--serve"]
        for era, mode in ERAS.items():
            proxied = python(*proxy, "--", sys.executable, *echo)
            ratios.append(await compare(f"stdio, {era}", python(*echo), proxied, mode, calls))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        url, descriptor = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", listener.fileno()
        with subprocess.Popen([sys.executable, *echo, str(descriptor)], pass_fds=[descriptor]) as server:
            try:
                for era, mode in ERAS.items():
                    ratios.append(await compare(f"HTTP, {era}", url, python(*proxy, "--url", url), mode, calls))
            finally:
                server.terminate()
    return int(max(ratios) > TARGET)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--serve"]:
        serve(int(sys.argv[2]) if sys.argv[2:] else None)
    else:
        sys.exit(asyncio.run(main(int(sys.argv[1]) if sys.argv[1:] else 400)))
