"""An override gives a tool's plain result, and the framework gets it in its own form."""

import asyncio

import pytest

import playhead
from tests.integrations.frameworks.test_mcp_shop import over_http


def llama_index():
    from llama_index.core.tools import BaseTool, ToolMetadata, ToolOutput

    class Find(BaseTool):
        metadata = ToolMetadata("Find an order.", "find")

        def __call__(self, input):
            return ToolOutput(content="old", tool_name="find", raw_input={}, raw_output="old")

    return Find()("A-1042").content


def smolagents():
    from smolagents import LocalPythonExecutor

    executor = LocalPythonExecutor(["os"])
    executor.send_tools({})
    return executor("'old'").output


def pydantic_ai():
    from pydantic_ai import Agent
    from pydantic_ai.models.test import TestModel

    def find():
        return "old"

    done = asyncio.run(Agent(TestModel(), tools=[find]).run("Find it."))
    return done.all_messages()[2].parts[0].content


@pytest.mark.parametrize("use", [llama_index, smolagents, pydantic_ai])
def test_a_tool_takes_its_plain_result(log, use):
    agent = playhead.agent(name="agent")(lambda: use())
    assert agent() == "old"
    with playhead.replay("last", override={"tool": "new"}):
        assert agent() == "new"


def test_an_mcp_tool_takes_its_plain_result(log):
    from mcp import Client
    from mcp.server import MCPServer

    server = MCPServer("shop")

    @server.tool()
    def find() -> str:
        return "old"

    with over_http(server.streamable_http_app()) as (url, _):

        @playhead.agent
        async def agent():
            async with Client(f"{url}/mcp") as client:
                await client.list_tools()
                result = await client.call_tool("find", {})
            return result.content[0].text, result.structured_content

        asyncio.run(agent())
        with playhead.replay("last", override={"tool": "new"}):
            assert asyncio.run(agent()) == ("new", {"result": "new"})
