"""The MCP server that the tests use, on either version of the library. Run it to serve stdio."""

import contextlib
import os
import socket
import sys
import threading
from pathlib import Path

_in_this_process = []


def note(effect):
    """A replay diverts its own process's writes, so only a server of its own uses a file."""
    if __name__ != "__main__":
        _in_this_process.append(effect)
        return
    with open("effects.txt", "a") as file:
        print(effect, file=file)


def effects():
    """What the server has done since this was last asked."""
    path = Path("effects.txt")
    done = path.read_text().split() if path.exists() else []
    path.unlink(missing_ok=True)
    done += _in_this_process
    _in_this_process.clear()
    return done


def shop(*, marked=False):
    """If `marked`, one tool is a `@playhead.tool` too, which a replay would refuse to run."""
    import anyio
    from mcp import types

    import playhead

    try:
        from mcp.server.mcpserver import Context, MCPServer
    except ImportError:
        from mcp.server.fastmcp import Context
        from mcp.server.fastmcp import FastMCP as MCPServer

    server = MCPServer("shop", log_level="CRITICAL")

    @server.tool()
    def find_order(order: str) -> dict[str, int]:
        note("find_order")
        return {order: 40}

    @server.tool()
    @(playhead.tool if marked else lambda function: function)
    def refund(amount: int) -> str:
        note("refund")
        return f"Refunded {amount}."

    @server.tool()
    def broken() -> str:
        note("broken")
        raise ValueError("out of order")

    @server.tool()
    async def slow() -> str:
        await anyio.sleep_forever()

    @server.tool()
    async def pack(context: Context) -> str:
        await context.report_progress(1, 2, "half")
        await context.info("packing")
        return "packed"

    @server.tool()
    async def summarise(context: Context) -> str:
        text = types.TextContent(type="text", text="Summarise.")
        asked = [types.SamplingMessage(role="user", content=text)]
        answer = await context.session.create_message(
            asked, max_tokens=9, related_request_id=context.request_id
        )
        return answer.content.text

    @server.resource("shop://policy")
    def policy() -> str:
        note("policy")
        return "Refunds within 30 days."

    @server.prompt()
    def greet(name: str) -> str:
        return f"Greet {name}."

    return server


def over_stdio():
    from mcp import StdioServerParameters

    return StdioServerParameters(command=sys.executable, args=[__file__], env=dict(os.environ))


@contextlib.contextmanager
def over_http(app):
    """Serves on loopback. Gives the address, and a list of the requests' methods."""
    import uvicorn

    requests = []

    async def counting(scope, receive, send):
        if scope["type"] == "http":
            requests.append(scope["method"])
        await app(scope, receive, send)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(counting, log_config=None, ws="none"))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}", requests
        finally:
            server.should_exit = True
            thread.join(10)


if __name__ == "__main__":
    note("started")
    shop(marked=True).run()
