"""A support agent whose tools are on an MCP server: this same file, run with `serve`.

playhead record -- python mcp_agent.py
playhead replay last    # starts no server
"""

import asyncio
import json
import os
import sys


def serve() -> None:
    from mcp.server import MCPServer

    server = MCPServer("shop")

    def note(effect: str) -> None:
        print(f"Running {effect}.", file=sys.stderr)

    @server.tool()
    def find_order(order: str) -> str:
        """Look an order up."""
        note("find_order")
        return f"{order}: a lamp, 40 EUR"

    @server.tool()
    def refund(order: str, amount: int) -> str:
        """Refund an order."""
        note("refund")
        return f"Refunded {amount} EUR for {order}."

    server.run()


async def main() -> None:
    from mcp import Client, StdioServerParameters
    from openai import AsyncOpenAI

    shop = StdioServerParameters(
        command=sys.executable, args=[__file__, "serve"], env=dict(os.environ)
    )
    messages = [
        {"role": "system", "content": "You are a polite support agent."},
        {"role": "user", "content": "My lamp, order A-1042, arrived broken."},
    ]
    async with Client(shop) as client, AsyncOpenAI() as model:
        tools = [
            {"type": "function", "function": {"name": tool.name, "parameters": tool.input_schema}}
            for tool in (await client.list_tools()).tools
        ]
        while True:
            reply = await model.chat.completions.create(
                model="gpt-4o", messages=messages, tools=tools
            )
            message = reply.choices[0].message
            if not message.tool_calls:
                print(message.content)
                return
            messages.append(message.model_dump(exclude_none=True))
            for call in message.tool_calls:
                arguments = json.loads(call.function.arguments)
                result = await client.call_tool(call.function.name, arguments)
                text = result.content[0].text
                messages.append({"role": "tool", "tool_call_id": call.id, "content": text})


if __name__ == "__main__":
    serve() if sys.argv[1:] == ["serve"] else asyncio.run(main())
