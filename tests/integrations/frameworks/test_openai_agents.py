import asyncio
import contextlib
import dataclasses
import itertools
import json
import threading
import time
import uuid
from functools import partial
from types import SimpleNamespace

import pydantic
import pytest

import playhead
from playhead.boundary.patches import Patches
from playhead.integrations import openai_agents
from playhead.integrations.openai_agents import runs
from tests.integrations.frameworks.example_program import check_example
from tests.integrations.frameworks.responses_stand_in import mock_client, script
from tests.integrations.frameworks.shop import (
    FIND,
    REFUND,
    Declined,
    Order,
    replay_alone,
    select,
    tree,
)
from tests.integrations.frameworks.stand_in import calls
from tests.support.libraries import needs
from tests.support.replays import divergence, replayed
from tests.support.server import event_stream


@pytest.fixture(scope="module")
def agents():
    return pytest.importorskip("agents")


@pytest.fixture
def shop(agents, log, server, monkeypatch):
    """Two tools that leave a trace in `effects`, and a way to make agents that have them."""
    import openai

    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
    effects = []

    @agents.function_tool
    def find_order(order_id: int) -> Order:
        effects.append("find_order")
        return Order(id=order_id, total=40)

    @agents.function_tool
    async def refund(order_id: int, amount: int) -> str:
        effects.append("refund")
        return f"{amount} sent"

    def agent(name="support", api="responses", http_client=None, **options):
        kinds = {"responses": "OpenAIResponsesModel", "chat": "OpenAIChatCompletionsModel"}
        model = getattr(agents, kinds[api])("gpt-4o", openai.AsyncOpenAI(http_client=http_client))
        return agents.Agent(name, model=model, **{"tools": [find_order, refund], **options})

    def run(agent, text="Order 7?", **options):
        return asyncio.run(agents.Runner.run(agent, text, **options))

    round_trip = partial(replay_alone, server, effects)
    return SimpleNamespace(
        effects=effects, refund=refund, agent=agent, run=run, round_trip=round_trip
    )


def test_the_example_records_and_replays_under_the_commands(agents, server):
    server.respond = script(calls(FIND), calls(REFUND), "Refund sent.")
    assert check_example("openai_agents_agent.py", server).select("agent:support")


@pytest.mark.parametrize("api", ["responses", "chat"])
def test_parallel_tools_are_stubbed_and_give_their_own_types(shop, server, api):
    server.respond = script(calls(FIND, REFUND), "Refund sent.")

    def program():
        result = shop.run(shop.agent(api=api))
        outputs = [item.output for item in result.new_items if hasattr(item, "output")]
        return result.final_output, outputs, result.context_wrapper.usage.total_tokens

    assert shop.round_trip(program) == ("Refund sent.", [Order(id=7, total=40), "40 sent"], 28)
    assert tree() == [
        "agent:support",
        " step:support",
        "  llm",
        "  tool:find_order",
        "  tool:refund",
        " step:support",
        "  llm",
    ]
    assert select("tool:refund")[0].input == REFUND[1]
    assert playhead.load("last").output == "Refund sent."


def test_only_the_live_tool_runs(shop, server):
    server.respond = script(calls(FIND, REFUND), "Refund sent.")
    shop.run(shop.agent())
    shop.effects.clear()
    replayed(lambda: shop.run(shop.agent()), live="tool:refund")
    assert shop.effects == ["refund"]


def test_a_tools_exception_is_recorded_and_reaches_the_error_handler(agents, shop, server):
    server.respond = script(calls(("pay", {})), "Sorry.")
    handled = []

    def explain(context, error):
        handled.append((type(error), error.code))
        return str(error)

    @agents.function_tool(failure_error_function=explain)
    def pay() -> str:
        shop.effects.append("pay")
        raise Declined(51)

    shop.round_trip(lambda: shop.run(shop.agent(tools=[pay])).final_output)
    assert handled == [(Declined, 51)] * 2
    assert select("tool:pay")[0].failed


def test_a_failed_run_replays_and_stores_nothing_of_the_context(agents, shop, server):
    server.respond = script(calls(("pay", {})))

    @agents.function_tool(failure_error_function=None)
    def pay() -> str:
        shop.effects.append("pay")
        raise Declined(51)

    def program():
        with pytest.raises(agents.UserError, match="pay") as raised:
            shop.run(shop.agent(tools=[pay]), context={"private": uuid.uuid4()})
        return str(raised.value)

    shop.round_trip(program)
    assert playhead.load("last").status == "error"
    assert "private" not in json.dumps(playhead.load("last").root.error_data)


def test_a_tool_that_timed_out_times_out_again(agents, shop, server):
    server.respond = script(calls(("slow", {})), "Too slow.")

    @agents.function_tool(timeout=0.05)
    async def slow() -> str:
        shop.effects.append("slow")
        await asyncio.Event().wait()

    outputs = shop.round_trip(lambda: shop.run(shop.agent(tools=[slow])).to_input_list())
    assert "timed out" in outputs[2]["output"]


@pytest.mark.parametrize("kind", ["blocking", "stubborn", "hand-built", "hand-built and quick"])
def test_a_tool_with_a_deadline_ends_as_it_did(agents, shop, server, kind):
    server.respond = script(calls(("slow", {})), "Done.")

    def blocking() -> str:
        shop.effects.append(kind)
        time.sleep(0.2)
        return "late"

    async def stubborn() -> str:
        shop.effects.append(kind)
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        return "late"

    async def by_hand(context, arguments):
        shop.effects.append(kind)
        if kind == "hand-built":
            await asyncio.Event().wait()
        return "in time"

    if kind == "blocking":
        tool = agents.function_tool(blocking, name_override="slow")
    elif kind == "stubborn":
        tool = agents.function_tool(stubborn, name_override="slow")
    else:
        tool = agents.FunctionTool("slow", "", {"type": "object", "properties": {}}, by_hand)
    tool.timeout_seconds = 0.05

    def program():
        return shop.run(shop.agent(tools=[tool])).new_items[1].output

    output = shop.round_trip(program)
    assert {"stubborn": "late", "hand-built and quick": "in time"}.get(kind, "timed out") in output


@pytest.mark.parametrize("api", ["responses", "chat"])
def test_a_streamed_run_gives_the_same_events(agents, shop, server, api):
    server.respond = script(calls(FIND, REFUND), "Refund sent.")

    async def program():
        result = agents.Runner.run_streamed(shop.agent(api=api), "Order 7?")
        return [
            event.data.type if event.type == "raw_response_event" else event.type
            async for event in result.stream_events()
        ], result.final_output

    events, output = shop.round_trip(lambda: asyncio.run(program()))
    assert "response.output_text.delta" in events
    assert output == playhead.load("last").output == "Refund sent."
    assert tree()[:4] == ["agent:support", " step:support", "  llm", "  tool:find_order"]


@pytest.mark.parametrize("held", [False, True])
def test_a_streamed_run_that_is_cancelled_replays(agents, shop, server, held):
    whole, release = script("Refund sent."), threading.Event()

    def in_two_parts(body):
        yield from itertools.islice(body, 3)
        release.wait(20)
        yield from body

    server.respond = (lambda r: event_stream(in_two_parts(whole(r).body))) if held else whole

    async def program():
        result = agents.Runner.run_streamed(shop.agent(), "Order 7?")
        words = []
        async for event in result.stream_events():
            if event.type == "raw_response_event" and hasattr(event.data, "delta"):
                words.append(event.data.delta)
                result.cancel()
        return words

    assert shop.round_trip(lambda: asyncio.run(program())) == ["Refund"]
    release.set()


@pytest.mark.parametrize("how", ["add_input", "steer"])
def test_a_message_that_is_sent_during_a_run_replays(agents, shop, server, how):
    if not hasattr(agents, "RunInputQueue"):
        pytest.skip("this version of the SDK takes no message during a run")
    server.respond = script("Refund sent.", "Order 8 too.")

    async def program():
        queue, waiting = agents.RunInputQueue(), ["And order 8?"]
        config = agents.RunConfig(input_queue=queue)
        result = agents.Runner.run_streamed(shop.agent(), "Order 7?", run_config=config)
        async for event in result.stream_events():
            if waiting and event.type == "raw_response_event":
                getattr(queue, how)(waiting.pop())
        return result.final_output, result.to_input_list(), queue.pending_input

    _, history, pending = shop.round_trip(lambda: asyncio.run(program()))
    assert "And order 8?" in json.dumps(history)
    assert not pending


def test_a_divergence_gets_out_of_the_background_task(agents, shop, server):
    server.respond = script(calls(REFUND), "Refund sent.")

    async def program(instructions):
        result = agents.Runner.run_streamed(shop.agent(instructions=instructions), "Order 7?")
        return [event async for event in result.stream_events()]

    asyncio.run(program("Be polite."))
    assert "{+brusque" in divergence(lambda: asyncio.run(program("Be brusque.")))
    assert shop.effects == ["refund"]


def test_structured_output_is_the_agents_output(agents, shop, server):
    server.respond = script('{"id": 7, "total": 40}')

    def program():
        return agents.Runner.run_sync(shop.agent(output_type=Order), "Order 7?").final_output

    assert shop.round_trip(program) == playhead.load("last").output == Order(id=7, total=40)


def test_an_agent_used_as_a_tool_is_stubbed_and_its_usage_still_counts(shop, server):
    server.respond = script(calls(("billing", {"input": "7"})), calls(REFUND), "Paid.", "Done.")

    def program():
        billing = shop.agent("clerk").as_tool("billing", "Refunds")
        return shop.run(shop.agent(tools=[billing])).context_wrapper.usage

    assert shop.round_trip(program).requests == 4
    assert tree()[3:8] == [
        "  tool:billing",
        "   agent:clerk",
        "    step:clerk",
        "     llm",
        "     tool:refund",
    ]
    assert replayed(program, live="tool:billing").requests == 4
    assert shop.effects == ["refund"]


def test_a_handoff_is_a_change_of_step(agents, shop, server):
    server.respond = script(calls(("transfer_to_billing", {})), calls(REFUND), "Paid.")
    handed = []

    def program():
        handoff = agents.handoff(shop.agent("billing"), on_handoff=lambda _: handed.append(True))
        return shop.run(shop.agent(handoffs=[handoff])).last_agent.name

    assert shop.round_trip(program) == "billing"
    assert len(handed) == 2
    assert [step.name for step in select("step")] == ["support", "billing", "billing"]
    assert select("step")[0].output["handoff"] == "billing"


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("streamed", [False, True])
def test_a_run_pauses_for_approval_and_is_resumed(agents, shop, server, nested, streamed):
    turns = [calls(REFUND), "Paid."]
    server.respond = script(
        *([calls(("billing", {"input": "7"})), *turns, "Paid."] if nested else turns)
    )

    async def run(agent, given):
        if not streamed:
            return await agents.Runner.run(agent, given)
        result = agents.Runner.run_streamed(agent, given)
        async for _ in result.stream_events():
            pass
        return result

    @playhead.agent
    async def program():
        agent = shop.agent("clerk", tools=[dataclasses.replace(shop.refund, needs_approval=True)])
        if nested:
            agent = shop.agent(tools=[agent.as_tool("billing", "Refunds")])
        paused = await run(agent, "Order 7?")
        state = await agents.RunState.from_string(agent, paused.to_state().to_string())
        state.approve(state.get_interruptions()[0])
        return (await run(agent, state)).final_output

    assert shop.round_trip(lambda: asyncio.run(program())) == "Paid."
    assert shop.effects == ["refund"]
    assert select("agent")[1].output["awaiting_approval"][0]["tool"] == "refund"
    assert not any(node.failed for node in playhead.load("last").nodes)


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("asks_a_model", [False, True])
def test_a_guardrail_trips_again(agents, shop, server, streamed, asks_a_model):
    server.respond = script("No.")

    @agents.input_guardrail
    async def on_topic(context, agent, text):
        if asks_a_model:
            await agents.Runner.run(shop.agent("judge"), text)
        return agents.GuardrailFunctionOutput("off topic", tripwire_triggered=True)

    async def run(agent):
        if not streamed:
            await agents.Runner.run(agent, "Homework?")
        async for _ in agents.Runner.run_streamed(agent, "Homework?").stream_events():
            pass

    def program():
        with pytest.raises(agents.InputGuardrailTripwireTriggered) as raised:
            asyncio.run(run(shop.agent(input_guardrails=[on_topic])))
        return raised.value.guardrail_result.output.output_info

    assert shop.round_trip(program) == "off topic"
    assert playhead.load("last").status == "error"


def test_hooks_and_tool_guardrails_run_around_a_stub(agents, shop, server):
    server.respond = script(calls(REFUND), "Paid.")

    def program():
        seen = []

        class Hooks(agents.RunHooks):
            async def on_tool_end(self, context, agent, tool, result):
                seen.append((tool.name, result))

        @agents.tool_output_guardrail
        def hide(data):
            return agents.ToolGuardrailFunctionOutput.reject_content(f"not {data.output}")

        tool = dataclasses.replace(shop.refund, tool_output_guardrails=[hide])
        shop.run(shop.agent(tools=[tool]), hooks=Hooks())
        return seen

    assert shop.round_trip(program) == [("refund", "not 40 sent")]


def test_replay_reads_the_recorded_history_and_leaves_the_session_alone(agents, shop, server):
    server.respond = script("Hello.")
    session = agents.SQLiteSession("customer", "sessions.db")
    shop.run(shop.agent(), "First.", session=session)
    shop.round_trip(lambda: shop.run(shop.agent(), "Second.", session=session).final_output)
    assert len(select("state:session.get_items")[0].output["items"]) == 2
    assert len(asyncio.run(session.get_items())) == 4


def test_a_compaction_is_stubbed_and_its_usage_still_counts(agents, shop, server):
    import openai

    summary = {"type": "compaction", "id": "cmp_1", "encrypted_content": "x"}
    server.respond = script("Hello.", [summary])

    def program():
        session = agents.OpenAIResponsesCompactionSession(
            "customer",
            agents.SQLiteSession("customer", "sessions.db"),
            client=openai.AsyncOpenAI(),
            compaction_mode="input",
            should_trigger_compaction=lambda _: True,
        )
        return shop.run(shop.agent(), session=session).context_wrapper.usage.total_tokens

    assert shop.round_trip(program) == 28
    assert select("state:session.run_compaction")


def test_a_sandboxs_command_does_not_run_again(agents, shop, server, monkeypatch):
    from agents.sandbox import SandboxAgent, SandboxRunConfig
    from agents.sandbox.capabilities import Shell
    from agents.sandbox.capabilities.tools.shell_tool import ExecCommandTool
    from agents.sandbox.sandboxes.unix_local import UnixLocalSandboxClient

    def run(self, args, command, original=ExecCommandTool._run):
        shop.effects.append(args.cmd)
        return original(self, args, command)

    monkeypatch.setattr(ExecCommandTool, "_run", run)
    server.respond = script(calls(("exec_command", {"cmd": "echo ran"})), "Done.")

    def program():
        agent = SandboxAgent(name="coder", model=shop.agent().model, capabilities=[Shell()])
        config = agents.RunConfig(sandbox=SandboxRunConfig(client=UnixLocalSandboxClient()))
        return shop.run(agent, run_config=config).final_output

    assert shop.round_trip(program) == "Done."
    assert shop.effects == ["echo ran"]


def test_a_session_in_memory_is_filled_in_replay_too(agents, shop, server):
    server.respond = script("Hello.")

    @playhead.agent
    def program():
        session = agents.SQLiteSession("customer")
        for text in ("First.", "Second."):
            shop.run(shop.agent(), text, session=session)
        return len(asyncio.run(session.get_items()))

    assert shop.round_trip(program) == 4


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("api", ["responses", "chat"])
def test_the_cache_key_for_the_official_url_does_not_count(
    agents, shop, monkeypatch, api, streamed
):
    monkeypatch.delenv("OPENAI_BASE_URL")
    bodies = []

    @playhead.agent
    async def program():
        client = mock_client(script(calls(REFUND), "Paid."), bodies)
        agent = shop.agent(api=api, http_client=client)
        if not streamed:
            return await agents.Runner.run(agent, "Order 7?")
        result = agents.Runner.run_streamed(agent, "Order 7?")
        async for _ in result.stream_events():
            pass
        return result

    asyncio.run(program())
    first = playhead.load("last").digest
    shop.round_trip(lambda: asyncio.run(program()).final_output)
    assert len(bodies) == 4
    assert bodies[0]["prompt_cache_key"] != bodies[2]["prompt_cache_key"]
    assert playhead.load("last").digest == first


@pytest.mark.parametrize("wraps", [False, True])
def test_a_hand_built_tool_is_one_node(agents, shop, server, wraps):
    server.respond = script(calls(REFUND), "Paid.")

    async def invoke(context, arguments):
        shop.effects.append("by hand")
        return await shop.refund.on_invoke_tool(context, arguments) if wraps else "40 sent"

    tool = agents.FunctionTool("refund", "", shop.refund.params_json_schema, invoke)
    shop.round_trip(lambda: shop.run(shop.agent(tools=[tool])).to_input_list())
    assert [node.output for node in select("tool")] == ["40 sent"]


def test_a_marked_function_keeps_its_schema_and_is_one_node(agents, shop, server):
    server.respond = script(calls(REFUND), "Paid.")

    def refund(context: agents.RunContextWrapper, order_id: int, amount: int = 1) -> str:
        """Send money back."""
        shop.effects.append("refund")
        return "sent"

    plain, marked = agents.function_tool(refund), agents.function_tool(playhead.tool(refund))
    assert marked.params_json_schema == plain.params_json_schema
    assert marked.description == plain.description
    shop.round_trip(lambda: shop.run(shop.agent(tools=[marked])).final_output)
    assert len(select("tool")) == 1


def test_an_mcp_server_without_a_client_session_is_stubbed(agents, shop, server):
    from agents.mcp import MCPServer
    from mcp import types

    server.respond = script(calls(REFUND), "Paid.")

    class InProcess(MCPServer):
        name = "shop"

        async def connect(self): ...
        async def cleanup(self): ...
        async def list_prompts(self): ...
        async def get_prompt(self, name, arguments=None): ...

        async def list_tools(self, run_context=None, agent=None):
            return [types.Tool(name="refund", input_schema={"type": "object"})]

        async def call_tool(self, tool_name, arguments, meta=None):
            shop.effects.append(tool_name)
            return types.CallToolResult(content=[types.TextContent(type="text", text="sent")])

    agent = shop.agent(tools=[], mcp_servers=[InProcess()])
    shop.round_trip(lambda: shop.run(agent).to_input_list())
    assert shop.effects == [node.name for node in select("tool")] == ["refund"]


def native_tool(agents, kind, effects):
    """A tool of this kind, and the rest of an item that calls it."""

    def work(*_):
        effects.append(kind)
        return "done"

    if kind == "shell":
        return agents.ShellTool(executor=work), {"action": {"commands": ["ls"]}}
    if kind == "local_shell":
        action = {"type": "exec", "command": ["ls"], "env": {}}
        return agents.LocalShellTool(executor=work), {"action": action}
    if kind == "custom_tool":
        return agents.CustomTool("sql", "Runs SQL", work), {"name": "sql", "input": "select 1"}
    if kind == "apply_patch":
        editor = SimpleNamespace(create_file=work, update_file=work, delete_file=work)
        operation = {"type": "delete_file", "path": "a.txt"}
        return agents.ApplyPatchTool(editor=editor), {"operation": operation}
    methods = dict.fromkeys(agents.Computer.__abstractmethods__, work)
    screen = type("Screen", (agents.Computer,), {**methods, "environment": "mac"})
    screen.dimensions = (8, 8)
    call = {"action": {"type": "screenshot"}, "pending_safety_checks": []}
    return agents.ComputerTool(screen()), call


@pytest.mark.parametrize("kind", ["shell", "local_shell", "custom_tool", "apply_patch", "computer"])
def test_native_tools_that_run_locally_are_stubbed(agents, shop, server, kind):
    tool, rest = native_tool(agents, kind, shop.effects)
    item = {"type": f"{kind}_call", "id": "item_1", "call_id": "call_1", "status": "completed"}
    server.respond = script([item | rest], "Done.")
    ended = []

    class Hooks(agents.RunHooks):
        async def on_tool_end(self, context, agent, used, result):
            ended.append(used is tool)

    shop.round_trip(lambda: shop.run(shop.agent(tools=[tool]), hooks=Hooks()).to_input_list())
    assert shop.effects == [kind]
    assert ended == [True, True]
    assert [node.output for node in select("tool")] == ["done"]


@pytest.fixture
def tracing(agents):
    """The SDK's own tracing, switched on and with no processor."""
    from agents.tracing.provider import DefaultTraceProvider

    before, provider = agents.tracing.get_trace_provider(), DefaultTraceProvider()
    provider.set_disabled(False)
    agents.set_trace_provider(provider)
    yield provider
    provider.shutdown()
    agents.set_trace_provider(before)


def test_the_sdks_trace_upload_arrives_and_is_no_node(agents, shop, server, tracing):
    from agents.tracing.processors import BackendSpanExporter, BatchTraceProcessor

    model = script(calls(REFUND), "Paid.")
    server.respond = lambda request: {} if "traces" in request.path else model(request)
    exporter = BackendSpanExporter(api_key="unused", endpoint=f"{server.url}/v1/traces/ingest")
    tracing.set_processors([BatchTraceProcessor(exporter)])

    @playhead.agent
    def program():
        output = shop.run(shop.agent()).final_output
        tracing.force_flush()
        return output

    shop.round_trip(program)
    uploads = [request.json["data"] for request in server.requests if "traces" in request.path]
    spans = [item.get("span_data", {}).get("type") for upload in uploads for item in upload]
    assert spans.count("function") == len(select("tool")) == 1
    assert not select("http")


@needs("openinference-instrumentation-openai-agents")
def test_openinference_sees_the_same_spans_in_replay(shop, server, tracing):
    from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    server.respond = script(calls(REFUND), "Paid.")
    provider, spans = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(spans))

    def program():
        spans.clear()
        shop.run(shop.agent())
        return [span.name for span in spans.get_finished_spans()]

    OpenAIAgentsInstrumentor().instrument(tracer_provider=provider)
    try:
        assert "refund" in shop.round_trip(program)
    finally:
        OpenAIAgentsInstrumentor().uninstrument()
    assert [len(select(kind)) for kind in ("agent", "llm", "tool")] == [1, 2, 1]


def test_tools_made_before_the_hook_went_in_are_stubbed(shop, server):
    server.respond = script(calls(REFUND), "Paid.")
    playhead.init(disable=["openai_agents"])
    agent = shop.agent(tools=[dataclasses.replace(shop.refund)])
    playhead.init()
    shop.round_trip(lambda: shop.run(agent).final_output)
    assert len(select("tool:refund")) == 1


def test_a_programs_own_agents_package_is_left_alone():
    own = type(json)("agents")
    own.Runner = own.Agent = Order
    assert openai_agents.install(Patches(lambda *_: ""), own) is False


def test_the_hook_does_not_fit_if_the_sdk_calls_tools_another_way(agents, monkeypatch):
    batch = agents.run_internal.tool_execution._FunctionToolBatchExecutor
    monkeypatch.setattr(batch, "_invoke_tool_and_run_post_invoke", lambda self: None)
    with pytest.raises(TypeError, match="no longer uses _invoke_function_tool"):
        openai_agents.install(Patches(lambda *_: ""), agents)


def test_the_hook_does_not_fit_if_the_sdk_streams_another_way(agents, monkeypatch):
    runner = agents.run.AgentRunner
    monkeypatch.setattr(runner, "run_streamed", lambda self: self._elsewhere())
    monkeypatch.setattr(runner, "_elsewhere", lambda self: self._elsewhere(), raising=False)
    with pytest.raises(TypeError, match="run_streamed no longer uses start_streaming"):
        runs.install(Patches(lambda *_: ""), agents)


class Ticket(pydantic.BaseModel):
    text: str
    id: uuid.UUID = pydantic.Field(default_factory=uuid.uuid4)


def test_a_default_that_the_programs_own_model_draws_is_served_again(shop, server):
    server.respond = script('{"text": "Lost."}')
    shop.round_trip(lambda: shop.run(shop.agent(output_type=Ticket)).final_output)
    assert playhead.load("last").output.text == "Lost."


@pytest.mark.parametrize("streamed", [False, True])
def test_a_run_that_has_used_up_its_turns_fails_again(agents, shop, server, streamed):
    server.respond = script(calls(REFUND))

    async def run():
        if not streamed:
            await agents.Runner.run(shop.agent(), "7?", max_turns=1)
        async for _ in agents.Runner.run_streamed(shop.agent(), "7?", max_turns=1).stream_events():
            pass

    def program():
        with pytest.raises(agents.MaxTurnsExceeded) as raised:
            asyncio.run(run())
        return len(raised.value.run_data.new_items)

    assert shop.round_trip(program) == 2
    assert playhead.load("last").status == "error"


@pytest.mark.parametrize("marked", [False, True])
@pytest.mark.parametrize("count", [1, 3, 6])
def test_a_streamed_run_that_is_abandoned_replays(agents, shop, server, marked, count):
    server.respond = script(calls(REFUND), "Refund sent.")

    async def program():
        seen = []
        async for event in agents.Runner.run_streamed(shop.agent(), "Order 7?").stream_events():
            seen.append(event.type)
            if len(seen) == count:
                return seen

    chosen = playhead.agent(program) if marked else program
    assert len(shop.round_trip(lambda: asyncio.run(chosen()))) == count


def test_a_result_that_looks_like_stored_effects_is_only_a_result(agents, shop, server):
    server.respond = script(calls(("fetch", {})), "Done.")
    page = {"result": "other", "playhead.effects": [["usage"]]}
    tool = agents.function_tool(lambda: page, name_override="fetch")
    assert shop.round_trip(lambda: shop.run(shop.agent(tools=[tool])).new_items[1].output) == page
