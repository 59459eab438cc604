"""MCP clients, against a real server. Some tests run on version 1 too, which CrewAI brings."""

import asyncio
import contextlib
import functools
import sys
from types import ModuleType

import pytest

import playhead
from tests.integrations.frameworks.example_program import check_example
from tests.integrations.frameworks.stand_in import calls, script
from tests.integrations.frameworks.test_mcp_shop import effects, over_http, over_stdio, shop
from tests.support.libraries import needs
from tests.support.replays import divergence, replayed
from tests.support.server import HangUp

pytestmark = pytest.mark.filterwarnings("ignore:.*is deprecated")
both_versions = pytest.mark.parametrize(
    "version", [2, pytest.param(1, marks=pytest.mark.crewai)], ids=["mcp2", "mcp1"]
)


@pytest.fixture(autouse=True)
def _no_earlier_effects(config):
    effects()


def program(function):
    """Makes a coroutine function into a program that is one run."""

    @functools.wraps(function)
    def run(*args):
        with playhead.run("support"):
            return asyncio.run(function(*args))

    return run


@contextlib.asynccontextmanager
async def session_on(transport, **options):
    from mcp import ClientSession

    async with transport as streams, ClientSession(*streams[:2], **options) as session:
        await session.initialize()
        yield session


@pytest.fixture
def http():
    with over_http(shop().streamable_http_app()) as (url, requests):
        yield f"{url}/mcp", requests


def connect(url, **options):
    from mcp.client.streamable_http import streamable_http_client

    return session_on(streamable_http_client(url), **options)


def hang_up(request):
    raise HangUp


def selectors():
    return [node.selector.partition("#")[0] for node in playhead.load("last").nodes[1:]]


def test_the_example_replays_under_the_commands(server):
    server.respond = script(
        calls(("find_order", {"order": "A-1042"})),
        calls(("refund", {"order": "A-1042", "amount": 40})),
        "Refunded.",
    )
    recording = check_example("mcp_agent.py", server)
    assert recording.select("tool:refund")[0].input == {"order": "A-1042", "amount": 40}


@both_versions
def test_a_stdio_server_is_started_only_for_a_live_tool(log, version):
    @program
    async def support():
        from mcp import stdio_client

        async with session_on(stdio_client(over_stdio())) as session:
            return [
                await session.list_tools(),
                await session.list_resources(),
                await session.list_prompts(),
                await session.get_prompt("greet", {"name": "the customer"}),
                await session.read_resource("shop://policy"),
                await session.call_tool("find_order", {"order": "A"}),
                await session.call_tool("refund", {"amount": 40}),
            ]

    recorded = support()
    assert effects() == ["started", "policy", "find_order", "refund"]
    assert selectors() == [
        "state:mcp.connect",
        "state:mcp.initialize",
        "state:mcp.tools/list",
        "state:mcp.resources/list",
        "state:mcp.prompts/list",
        "state:mcp.prompts/get",
        "retrieval:mcp.resources/read",
        "tool:find_order",
        "tool:refund",
    ]
    assert replayed(support) == recorded
    assert effects() == []
    assert replayed(support, live="tool:refund") == recorded
    assert effects() == ["started", "refund"]


@both_versions
@pytest.mark.parametrize("transport", ["streamable_http", "sse"])
def test_an_http_server_is_contacted_only_for_a_live_tool(log, version, transport):
    from mcp.client.sse import sse_client

    @program
    async def support():
        opened = (
            session_on(sse_client(f"{url}/sse")) if transport == "sse" else connect(f"{url}/mcp")
        )
        async with opened as session:
            return await asyncio.gather(
                session.call_tool("find_order", {"order": "A"}),
                session.call_tool("refund", {"amount": 40}),
                session.call_tool("refund", {"amount": 2}),
            )

    with over_http(getattr(shop(), f"{transport}_app")()) as (url, requests):
        support()
        first = playhead.load("last")
        recorded = support()
        assert playhead.load("last").digest == first.digest
        assert not first.select("http")
        effects(), requests.clear()
        assert replayed(support) == recorded
        assert (effects(), requests) == ([], [])
        assert replayed(support, live="tool:find_order") == recorded
        assert effects() == ["find_order"]


@both_versions
def test_errors_come_back_as_the_librarys_own(log, http, version):
    from datetime import timedelta

    @program
    async def support():
        async with connect(http[0]) as session:
            failed = await session.call_tool("broken")
            with pytest.raises(Exception, match="nknown") as missing:
                await session.read_resource("shop://nothing")
            with pytest.raises(Exception, match=r"(?i)timed out") as late:
                await session.call_tool("slow", {}, 0.05 if version == 2 else timedelta(0, 0.05))
        return failed, [(each.type, each.value.error) for each in (missing, late)]

    recorded = support()
    assert effects() == ["broken"]
    assert replayed(support) == recorded
    assert effects() == []


@both_versions
def test_an_http_server_that_hangs_up_fails_again(log, server, version):
    @program
    async def support():
        try:
            async with connect(f"{server.url}/mcp"):
                return "connected"
        except Exception as error:
            return repr(error)

    server.respond = hang_up
    recorded = support()
    server.stop()
    assert "Error" in recorded
    assert replayed(support) == recorded


def test_a_server_that_cannot_be_started_fails_again(log):
    from mcp import StdioServerParameters, stdio_client

    @program
    async def support():
        with pytest.raises(FileNotFoundError) as raised:
            async with stdio_client(StdioServerParameters(command="./absent")):
                pass
        return str(raised.value)

    assert support() == replayed(support)


@both_versions
def test_trace_context_does_not_count_but_other_metadata_does(log, http, version):
    @program
    async def support(trace, tenant):
        async with connect(http[0]) as session:
            meta = {"traceparent": f"00-{trace * 32}-{trace * 16}-01", "tenant": tenant}
            await session.call_tool("find_order", {"order": "A"}, meta=meta)

    support("1", "north")
    replayed(lambda: support("2", "north"))
    assert "{+south+}" in divergence(lambda: support("1", "south"))


@both_versions
def test_progress_and_notifications_are_heard_again(log, http, version):
    @program
    async def support():
        heard = []

        async def hear(*report):
            heard.append(report)

        async with connect(http[0], message_handler=hear) as session:
            await session.call_tool("pack", progress_callback=hear)
        return heard

    recorded = support()
    assert (1, 2, "half") in recorded
    assert "packing" in str(recorded)
    assert replayed(support) == recorded


@both_versions
def test_sampling_is_part_of_the_tool_that_asked_for_it(log, http, version):
    from mcp import types

    asked = []

    @playhead.llm
    def model():
        asked.append(1)
        return "Short."

    async def sample(context, params):
        text = types.TextContent(type="text", text=model())
        return types.CreateMessageResult(role="assistant", content=text, model="m")

    @program
    async def support():
        async with connect(http[0], sampling_callback=sample) as session:
            return (await session.call_tool("summarise")).content[0].text

    assert support() == "Short."
    recording = playhead.load("last")
    assert recording.select("llm")[0].parent_id == recording.select("tool")[0].id
    assert replayed(support) == replayed(support, live="tool:summarise") == "Short."
    assert asked == [1]


@both_versions
def test_a_session_older_than_the_run_replays_warm_or_cold(log, http, version):
    @playhead.agent
    async def support(session):
        return (await session.call_tool("find_order", {"order": "A"})).content[0].text

    async def main():
        async with connect(http[0]) as session:
            answer = await support(session)
            cold = playhead.load("last")
            await support(session)
            warm = playhead.load("last")
            assert cold.digest == warm.digest
            effects()
            async with playhead.replay(cold):
                assert await support(session) == answer
            assert effects() == []
        async with connect(http[0]) as session:
            async with playhead.replay(warm):
                assert await support(session) == answer
            async with playhead.replay(warm, live="tool:find_order"):
                assert await support(session) == answer
            assert effects() == ["find_order"]

    asyncio.run(main())


def test_a_session_opened_outside_the_recorded_agent_is_real_and_says_so(log, caplog):
    from mcp import Client

    @playhead.agent(exclude=["client"])
    async def support(client):
        return (await client.call_tool("refund", {"amount": 40})).content[0].text

    async def main():
        async with Client(shop()) as client:
            return await support(client)

    assert asyncio.run(main()) == "Refunded 40."
    assert effects() == ["refund"]
    assert replayed(lambda: asyncio.run(main())) == "Refunded 40."
    assert effects() == []
    assert "outside the recorded run" in caplog.text


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_a_server_in_this_process_runs_only_its_live_tools(log, mode):
    from mcp import Client

    @program
    async def support(amount=40):
        async with Client(shop(marked=True), mode=mode) as client:
            return await client.call_tool("refund", {"amount": amount})

    recorded = support()
    assert (effects(), selectors().count("tool:refund")) == (["refund"], 1)
    assert replayed(support) == recorded
    assert "amount" in divergence(lambda: support(41))
    assert effects() == []
    assert replayed(support, live="tool:refund") == recorded
    assert effects() == ["refund"]


def test_a_transport_used_without_a_session_is_refused_in_replay(log, http):
    from mcp import types
    from mcp.client.streamable_http import streamable_http_client
    from mcp.shared.message import SessionMessage

    @program
    async def support():
        async with streamable_http_client(http[0]) as (read, write):
            ping = types.JSONRPCRequest(jsonrpc="2.0", id=1, method="ping")
            await write.send(SessionMessage(ping))
            await read.receive()

    support()
    assert "without a ClientSession" in divergence(support)


@needs("openinference-instrumentation-mcp")
def test_openinference_can_be_on_as_well(log, http):
    from openinference.instrumentation.mcp import MCPInstrumentor
    from opentelemetry.sdk.trace import TracerProvider

    @program
    async def support():
        with TracerProvider().get_tracer("shop").start_as_current_span("support"):
            async with connect(http[0]) as session:
                return await session.call_tool("find_order", {"order": "A"})

    MCPInstrumentor().instrument()
    try:
        recorded = support()
        assert selectors() == ["state:mcp.connect", "state:mcp.initialize", "tool:find_order"]
        assert replayed(support) == replayed(support, live="tool") == recorded
        assert effects() == ["find_order"] * 2
    finally:
        MCPInstrumentor().uninstrument()


@pytest.mark.parametrize("stdio", [False, True], ids=["http", "stdio"])
def test_the_openai_agents_sdk_replays_without_its_server(log, http, server, stdio):
    from agents import Agent, OpenAIChatCompletionsModel, Runner
    from agents.mcp import MCPServerStdio, MCPServerStreamableHttp
    from openai import AsyncOpenAI

    @program
    async def support():
        async with (
            MCPServerStdio(over_stdio().model_dump(), client_session_timeout_seconds=60)
            if stdio
            else MCPServerStreamableHttp({"url": http[0]}) as tools,
            AsyncOpenAI(base_url=server.url, api_key="unused") as client,
        ):
            model = OpenAIChatCompletionsModel("gpt-4o", client)
            agent = Agent("clerk", model=model, mcp_servers=[tools])
            return (await Runner.run(agent, "Where is order A?")).final_output

    check_framework(support, http, server, stdio)


@pytest.mark.parametrize("stdio", [False, True], ids=["http", "stdio"])
def test_pydantic_ai_replays_without_its_server(log, http, server, stdio):
    from fastmcp.client.transports import StdioTransport
    from pydantic_ai import Agent
    from pydantic_ai.mcp import MCPToolset
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    @program
    async def support():
        provider = OpenAIProvider(base_url=server.url, api_key="unused")
        child = over_stdio()
        where = StdioTransport(child.command, child.args, child.env) if stdio else http[0]
        tools = MCPToolset(where, init_timeout=60)
        agent = Agent(OpenAIChatModel("gpt-4o", provider=provider), toolsets=[tools])
        return (await agent.run("Where is order A?")).output

    check_framework(support, http, server, stdio)


@pytest.mark.parametrize("framework", ["agents", "pydantic_ai"])
def test_a_framework_sees_the_same_failure_to_connect(log, server, framework):
    from agents.mcp import MCPServerStreamableHttp
    from pydantic_ai.mcp import MCPToolset

    @program
    async def support():
        url = f"{server.url}/mcp"
        tools = MCPServerStreamableHttp({"url": url}) if framework == "agents" else MCPToolset(url)
        try:
            async with tools:
                return "connected"
        except Exception as error:
            return repr(error)

    server.respond = hang_up
    recorded = support()
    server.stop()
    assert "Error" in recorded
    assert replayed(support) == recorded


def test_a_transport_imported_before_init_is_hooked(http, monkeypatch):
    playhead.init(disable=["mcp"])
    from mcp.client.streamable_http import streamable_http_client

    monkeypatch.setitem(sys.modules, "shop_client", early := ModuleType("shop_client"))
    early.transport = streamable_http_client
    playhead.init(disable=[])

    @program
    async def support():
        async with session_on(early.transport(http[0])) as session:
            return await session.call_tool("refund", {"amount": 40})

    assert support() == replayed(support)
    assert selectors() == ["state:mcp.connect", "state:mcp.initialize", "tool:refund"]
    assert effects() == ["refund"]


def test_a_package_of_the_same_name_is_left_alone():
    from playhead.integrations import crewai, mcp

    assert mcp.install(None, ModuleType("mcp")) is False
    assert crewai.install(None, ModuleType("crewai")) is False


def check_framework(support, http, server, stdio):
    done = ["started"] * stdio + ["find_order"]
    server.respond = script(calls(("find_order", {"order": "A"})), "Found.")
    assert support() == "Found."
    assert (effects(), selectors().count("tool:find_order")) == (done, 1)
    server.stop(), http[1].clear()
    assert replayed(support) == "Found."
    assert (effects(), http[1]) == ([], [])
    assert replayed(support, live="tool:find_order") == "Found."
    assert effects() == done
