"""An injected error goes where one from the tool's own body goes."""

import asyncio

import pytest

import playhead
from tests.integrations.frameworks.test_mcp import (
    connect,
    http,  # noqa: F401
)

pytestmark = pytest.mark.usefixtures("log")


def langgraph(find):
    from langchain_core.messages import AIMessage
    from langchain_core.tools import tool
    from langgraph.graph import MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode

    graph = StateGraph(MessagesState)
    graph.add_node("tools", ToolNode([tool(find)], handle_tool_errors=True))
    graph.set_entry_point("tools")
    asked = AIMessage("", tool_calls=[{"name": "find", "args": {}, "id": "1"}])
    return graph.compile().invoke({"messages": [asked]})["messages"][-1].content


def openai_agents(find):
    from agents import function_tool
    from agents.tool_context import ToolContext

    context = ToolContext(None, tool_name="find", tool_call_id="1", tool_arguments="{}")
    tool = function_tool(find, failure_error_function=lambda _, error: f"Handled: {error}")
    return asyncio.run(tool.on_invoke_tool(context, "{}"))


def llama_index(find):
    from llama_index.core.tools import FunctionTool
    from llama_index.core.tools.calling import call_tool

    return call_tool(FunctionTool.from_defaults(find), {}).content


@pytest.mark.parametrize("use", [langgraph, openai_agents, llama_index])
def test_the_frameworks_handler_gets_the_error(use):
    broken = []

    def find() -> str:
        """Find the order."""
        if broken:
            raise RuntimeError("find failed (an injected fault)")
        return "A-1042"

    program = playhead.agent(name="agent")(lambda: use(find))
    assert program() == "A-1042"
    recording = playhead.load("last")
    with playhead.replay(recording, faults="error@tool"):
        injected = program()
    with playhead.replay(recording, faults="empty@tool"):
        assert program() == ""
    broken.append(True)

    assert injected == program()
    assert "find failed" in injected


def test_pydantic_ai_makes_a_retry_prompt_of_a_timeout_if_the_tool_has_a_limit():
    from pydantic_ai import Agent
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    def model(messages, _):
        heard = messages[-1].parts[0].content
        return ModelResponse([TextPart(heard) if messages[1:] else ToolCallPart("find", {}, "1")])

    agent, broken = Agent(FunctionModel(model), name="support"), []

    @agent.tool_plain(timeout=60)
    async def find() -> str:
        if broken:
            raise TimeoutError
        return "A-1042"

    def program():
        return asyncio.run(agent.run("Where is it?")).output

    assert program() == "A-1042"
    with playhead.replay("last", faults="timeout@tool", match="order"):
        injected = program()
    broken.append(True)
    assert injected == program() == "Timed out after 60 seconds."


def test_a_langchain_retriever_finds_nothing():
    from langchain_core.documents import Document
    from langchain_core.retrievers import BaseRetriever

    class Policies(BaseRetriever):
        def _get_relevant_documents(self, query):
            return [Document("Refunds take a week.")]

    program = playhead.agent(name="agent")(lambda: Policies().invoke("refund"))
    assert program()
    with playhead.replay("last", faults="empty"):
        assert program() == []


def test_an_mcp_tool_fails_as_the_protocol_says(http):  # noqa: F811
    from mcp.shared.exceptions import RequestTimeoutError

    @playhead.agent
    async def agent(name="refund"):
        async with connect(http[0]) as session:
            try:
                return await session.call_tool(name, {"amount": 40})
            except RequestTimeoutError as error:
                return str(error)

    def under(fault):
        with playhead.replay("last", faults=fault):
            return asyncio.run(agent())

    assert not asyncio.run(agent()).is_error
    failed, emptied = under("error@tool"), under("empty@tool")
    assert failed.is_error
    assert "refund failed" in failed.content[0].text
    assert (emptied.is_error, emptied.content) == (False, [])
    assert emptied.structured_content == {"result": ""}
    assert under("timeout@tool") == "Request 'tools/call' timed out"
