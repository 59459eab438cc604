import asyncio
import dataclasses
import json
import uuid
from functools import partial
from types import SimpleNamespace

import pydantic
import pytest

import playhead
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
from tests.support.replays import divergence, replayed
from tests.support.server import Reply


@pytest.fixture(scope="module")
def ai():
    return pytest.importorskip("pydantic_ai")


@pytest.fixture
def shop(ai, log, server, monkeypatch):
    """Two tools that leave a trace in `effects`, and a way to make agents that have them."""
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
    effects = []

    def find_order(order_id: int) -> Order:
        effects.append("find_order")
        return Order(id=order_id, total=40)

    async def refund(order_id: int, amount: int) -> str:
        effects.append("refund")
        return f"{amount} sent"

    def agent(name="support", api="chat", http_client=None, **options):
        kind = OpenAIChatModel if api == "chat" else OpenAIResponsesModel
        model = kind("gpt-4o", provider=OpenAIProvider(http_client=http_client))
        return ai.Agent(model, name=name, **{"tools": [find_order, refund], **options})

    round_trip = partial(replay_alone, server, effects)
    return SimpleNamespace(effects=effects, refund=refund, agent=agent, round_trip=round_trip)


def returns(result):
    parts = [part for message in result.all_messages() for part in message.parts]
    return [part.content for part in parts if part.part_kind == "tool-return"]


TREE = [
    "agent:support",
    " step:model_request",
    "  llm",
    " step:call_tools",
    "  tool:find_order",
    "  tool:refund",
    " step:model_request",
    "  llm",
    " step:call_tools",
]


def test_the_example_records_and_replays_under_the_commands(ai, server):
    server.respond = script(calls(FIND), calls(REFUND), "Refund sent.")
    assert check_example("pydantic_ai_agent.py", server).select("agent:support")


@pytest.mark.parametrize("api", ["responses", "chat"])
def test_parallel_tools_are_stubbed_and_give_their_own_types(shop, server, api):
    server.respond = script(calls(FIND, REFUND), "Refund sent.")

    def program():
        result = shop.agent(api=api).run_sync("Order 7?")
        return result.output, returns(result), result.usage.tool_calls

    assert shop.round_trip(program) == ("Refund sent.", [Order(id=7, total=40), "40 sent"], 2)
    assert tree() == TREE
    assert select("tool:refund")[0].input == REFUND[1]
    assert playhead.load("last").output == "Refund sent."
    assert select("step:call_tools")[1].output == {"output": "Refund sent."}


def test_only_the_live_tool_runs(shop, server):
    server.respond = script(calls(FIND, REFUND), "Refund sent.")
    shop.agent().run_sync("Order 7?")
    shop.effects.clear()
    replayed(lambda: shop.agent().run_sync("Order 7?"), live="tool:refund")
    assert shop.effects == ["refund"]


def test_a_tools_exception_ends_the_run_again(ai, shop, server):
    server.respond = script(calls(("pay", {})))

    def pay(ctx: ai.RunContext) -> str:
        shop.effects.append("pay")
        raise Declined(51)

    def program():
        with pytest.raises(Declined) as raised:
            shop.agent(tools=[pay]).run_sync("Pay.", deps={"private": uuid.uuid4()})
        return raised.value.code

    assert shop.round_trip(program) == 51
    assert playhead.load("last").status == "error"
    assert "private" not in json.dumps(playhead.load("last").root.error_data)


@pytest.mark.parametrize("relents", [True, False])
def test_a_retry_that_a_tool_asks_for_is_no_failure(ai, shop, server, relents):
    server.respond = script(calls(("pay", {"n": 1})), calls(("pay", {"n": 2})), "Paid.")

    def pay(n: int) -> str:
        shop.effects.append("pay")
        if n == 1 or not relents:
            raise ai.ModelRetry("Try another card.")
        return "paid"

    def program():
        try:
            return shop.agent(tools=[pay]).run_sync("Pay.").output
        except ai.UnexpectedModelBehavior:
            return "gave up"

    assert shop.round_trip(program) == ("Paid." if relents else "gave up")
    assert [node.failed for node in select("tool:pay")] == [False, False]


@pytest.mark.parametrize("way", ["declared", "raised", "deferred"])
def test_a_run_stops_for_a_deferred_tool_and_is_resumed(ai, shop, server, way):
    server.respond = script(calls(("pay", {})), "Paid.")

    def pay(ctx: ai.RunContext) -> str:
        shop.effects.append("pay")
        if way == "deferred":
            raise ai.CallDeferred({"ticket": 3})
        if not ctx.tool_call_approved:
            raise ai.ApprovalRequired({"ticket": 3})
        return "paid"

    @playhead.agent
    def program():
        tool = ai.Tool(pay, requires_approval=way == "declared")
        agent = shop.agent(tools=[tool], output_type=[str, ai.DeferredToolRequests])
        paused = agent.run_sync("Pay.")
        answers = ai.DeferredToolResults(
            calls={call.tool_call_id: "paid" for call in paused.output.calls},
            approvals={call.tool_call_id: True for call in paused.output.approvals},
        )
        done = agent.run_sync(message_history=paused.all_messages(), deferred_tool_results=answers)
        return paused.output.metadata, returns(done)

    metadata, returned = shop.round_trip(program)
    assert returned == ["paid"]
    assert way == "declared" or metadata == {"call_0_pay": {"ticket": 3}}
    assert not any(node.failed for node in playhead.load("last").nodes)


@pytest.mark.parametrize("api", ["responses", "chat"])
@pytest.mark.parametrize("way", ["run_stream", "run_stream_sync", "run_stream_events", "iter"])
def test_a_streamed_run_gives_the_same_pieces(ai, shop, server, api, way):
    server.respond = script(calls(FIND, REFUND), "Refund sent.")

    async def read(agent):
        if way == "run_stream":
            async with agent.run_stream("Order 7?") as result:
                return [text async for text in result.stream_text(debounce_by=None)]
        if way == "run_stream_events":
            async with agent.run_stream_events("Order 7?") as events:
                return [type(event) async for event in events]
        kinds = []
        async with agent.iter("Order 7?") as run:
            async for node in run:
                if agent.is_model_request_node(node) or agent.is_call_tools_node(node):
                    async with node.stream(run.ctx) as events:
                        kinds += [type(event) async for event in events]
        return kinds

    def program():
        if way != "run_stream_sync":
            return asyncio.run(read(shop.agent(api=api)))
        with shop.agent(api=api).run_stream_sync("Order 7?") as result:
            return list(result.stream_text(debounce_by=None))

    assert len(shop.round_trip(program)) >= 3
    assert tree()[:8] == TREE[:8]
    assert playhead.load("last").output == "Refund sent."


@pytest.mark.parametrize("debounce_by", [None, 0.1])
def test_a_stream_that_is_left_early_replays(shop, server, debounce_by):
    server.respond = script("Refund sent.")

    async def program():
        async with shop.agent().run_stream("Order 7?") as result:
            async for text in result.stream_text(debounce_by=debounce_by):
                return text

    assert shop.round_trip(lambda: asyncio.run(program())).startswith("Refund")


def test_a_changed_prompt_diverges_in_a_streamed_run(shop, server):
    server.respond = script(calls(REFUND), "Refund sent.")

    async def program(instructions):
        async with shop.agent(instructions=instructions).run_stream_events("Order 7?") as events:
            return [event async for event in events]

    asyncio.run(program("Be polite."))
    assert "{+brusque" in divergence(lambda: asyncio.run(program("Be brusque.")))
    assert shop.effects == ["refund"]


def test_structured_output_is_the_agents_output_and_no_tool(shop, server):
    server.respond = script(calls(("final_result", {"id": 7, "total": 40})))
    output = shop.round_trip(lambda: shop.agent(output_type=Order).run_sync("Order 7?").output)
    assert output == playhead.load("last").output == Order(id=7, total=40)
    assert not select("tool")


def test_an_output_function_is_a_tool(ai, shop, server):
    server.respond = script(*(calls(("final_result", {"total": n})) for n in (0, 40)))

    def book(total: int) -> Order:
        shop.effects.append("book")
        if not total:
            raise ai.ModelRetry("Give a total.")
        return Order(id=7, total=total)

    output = shop.round_trip(lambda: shop.agent(output_type=book).run_sync("Book.").output)
    assert output == select("tool:book")[1].output == Order(id=7, total=40)


@pytest.mark.parametrize("debounce_by", [None, 0.1])
def test_an_output_function_does_not_run_for_partial_output_either(ai, shop, server, debounce_by):
    server.respond = script("Refund sent.")

    def shout(text: str) -> str:
        shop.effects.append("shout")
        return text.upper()

    async def program():
        async with shop.agent(output_type=ai.TextOutput(shout)).run_stream("7?") as result:
            return [each async for each in result.stream_output(debounce_by=debounce_by)]

    assert shop.round_trip(lambda: asyncio.run(program()))[-1] == "REFUND SENT."


@pytest.mark.parametrize("then_retries", [False, True])
def test_an_agent_used_in_a_tool_is_stubbed_and_its_usage_still_counts(
    ai, shop, server, then_retries
):
    server.respond = script(calls(("billing", {})), calls(REFUND), "Paid.", "Done.")

    async def billing(ctx: ai.RunContext) -> str:
        output = (await shop.agent("clerk").run("Refund 7.", usage=ctx.usage)).output
        if then_retries:
            raise ai.ModelRetry(output)
        return output

    def program():
        return shop.agent(tools=[billing]).run_sync("Order 7?").usage

    usage = shop.round_trip(program)
    assert (usage.requests, usage.input_tokens) == (4, 44)
    assert tree()[4:6] == ["  tool:billing", "   agent:clerk"]
    assert replayed(program, live="tool:billing") == usage
    assert shop.effects == ["refund"]


def test_a_stub_enqueues_and_emits_what_its_tool_did(ai, shop, server):
    server.respond = script(calls(("pay", {})), "Paid.")

    @dataclasses.dataclass(kw_only=True)
    class Progress(ai.CustomEvent):
        percent: int

    async def pay(ctx: ai.RunContext) -> str:
        shop.effects.append("pay")
        await ctx.emit(Progress(percent=50))
        ctx.enqueue("Mention the receipt.")
        return "paid"

    async def program():
        async with shop.agent(tools=[pay]).run_stream_events("Pay.") as events:
            return [each async for each in events if isinstance(each, Progress)]

    assert [each.percent for each in shop.round_trip(lambda: asyncio.run(program()))] == [50]
    assert "Mention the receipt." in server.requests[-1].body.decode()


@pytest.mark.parametrize("kind", ["subclass", "wrapper", "own", "prefixed"])
def test_no_toolset_runs_its_tool_and_each_makes_one_node(ai, shop, server, kind):
    name = "shop_refund" if kind == "prefixed" else "refund"
    server.respond = script(calls((name, REFUND[1])), "Paid.")
    plain = ai.FunctionToolset([shop.refund])

    class Audited:
        async def call_tool(self, called, arguments, context, definition):
            shop.effects.append("audit")
            return await super().call_tool(called, arguments, context, definition)

    class Subclass(Audited, ai.FunctionToolset): ...

    class Wrapper(Audited, ai.WrapperToolset): ...

    class Own(ai.AbstractToolset):
        id = "own"

        async def get_tools(self, ctx):
            return await plain.get_tools(ctx)

        async def call_tool(self, name, tool_args, ctx, tool):
            return await shop.refund(**tool_args)

    toolset = {
        "subclass": Subclass([shop.refund]),
        "wrapper": Wrapper(plain),
        "own": Own(),
        "prefixed": plain.prefixed("shop"),
    }[kind]
    shop.round_trip(lambda: returns(shop.agent(tools=[], toolsets=[toolset]).run_sync("7?")))
    assert [(node.name, node.output) for node in select("tool")] == [("refund", "40 sent")]


@pytest.mark.parametrize("api", ["responses", "chat"])
def test_invented_ids_and_timestamps_do_not_count(shop, monkeypatch, api):
    monkeypatch.delenv("OPENAI_BASE_URL")
    unnamed, bodies = calls(REFUND), []
    unnamed["tool_calls"][0]["id"] = ""

    @playhead.agent
    def program():
        client = mock_client(script(unnamed, "Paid.", "Welcome."), bodies)
        agent = shop.agent(api=api, http_client=client)
        first = agent.run_sync("Order 7?")
        return agent.run_sync("Thanks.", conversation=first.conversation), first.all_messages()

    program()
    first = playhead.load("last").digest
    shop.round_trip(lambda: program()[0].output)
    assert len(bodies) == 6
    assert "pyd_ai_" in json.dumps(bodies[1])
    assert bodies[1] != bodies[4]
    assert playhead.load("last").digest == first


def test_an_id_from_the_model_counts(shop, server):
    digests = set()
    for call_id in ("call_a", "call_b"):
        turn = calls(REFUND)
        turn["tool_calls"][0]["id"] = call_id
        server.respond = script(turn, "Paid.")
        shop.agent().run_sync("Order 7?")
        digests.add(playhead.load("last").digest)
    assert len(digests) == 2


def test_a_marked_function_keeps_its_schema_and_is_one_node(ai, shop, server):
    server.respond = script(calls(REFUND), "Paid.")

    def refund(ctx: ai.RunContext, order_id: int, amount: int = 1) -> str:
        """Send money back."""
        shop.effects.append("refund")
        return "sent"

    marked = ai.Tool(playhead.tool(refund))
    assert marked.tool_def == ai.Tool(refund).tool_def
    shop.round_trip(lambda: shop.agent(tools=[marked]).run_sync("Order 7?").output)
    assert len(select("tool")) == 1


def test_an_agent_is_still_named_after_its_variable(shop, server):
    concierge = shop.agent(name=None)

    async def program(concierge):
        async with concierge.iter("Hello.") as run:
            return [node async for node in run]

    asyncio.run(program(concierge))
    assert concierge.name == playhead.load("last").name == "concierge"


def test_the_librarys_own_spans_are_the_same_in_replay(ai, shop, server):
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
    from pydantic_ai.capabilities import Instrumentation

    server.respond = script(calls(FIND, REFUND), "Paid.")
    provider, spans = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(spans))

    def program():
        spans.clear()
        tracing = Instrumentation(ai.InstrumentationSettings(tracer_provider=provider))
        shop.agent(capabilities=[tracing]).run_sync("Order 7?")
        return sorted(span.name for span in spans.get_finished_spans())

    assert "execute_tool refund" in shop.round_trip(program)
    assert tree() == TREE


def test_a_toolset_made_before_the_hook_went_in_is_stubbed(ai, shop, server):
    server.respond = script(calls(REFUND), "Paid.")
    playhead.init(disable=["pydantic_ai"])

    class Early(ai.FunctionToolset):
        async def call_tool(self, name, tool_args, ctx, tool):
            return await shop.refund(**tool_args)

    agent = shop.agent(tools=[], toolsets=[Early([shop.refund])])
    playhead.init()
    shop.round_trip(lambda: agent.run_sync("Order 7?").output)
    assert len(select("tool:refund")) == 1


class Ticket(pydantic.BaseModel):
    text: str
    id: uuid.UUID = pydantic.Field(default_factory=uuid.uuid4)


def test_a_default_that_the_programs_own_model_draws_is_served_again(shop, server):
    server.respond = script(
        *(calls((name, {"text": "Lost."})) for name in ("file", "final_result"))
    )

    def file(ticket: Ticket) -> str:
        return "filed"

    shop.round_trip(lambda: shop.agent(tools=[file], output_type=Ticket).run_sync("7?").output)
    assert playhead.load("last").output.text == "Lost."


def test_a_tool_that_timed_out_times_out_again(ai, shop, server):
    server.respond = script(calls(("slow", {})), "Too slow.")

    async def slow() -> str:
        shop.effects.append("slow")
        await asyncio.Event().wait()

    shop.round_trip(lambda: shop.agent(tools=[ai.Tool(slow, timeout=0.05)]).run_sync("7?").output)
    assert b"Timed out" in server.requests[-1].body


def test_a_marked_tool_may_return_a_whole_result(shop, server):
    server.respond = script(calls(REFUND), "Paid.")

    @playhead.tool
    def delegate():
        return shop.agent().run_sync("Order 7?")

    @playhead.agent
    def program():
        return returns(delegate())

    assert shop.round_trip(program) == ["40 sent"]


def test_a_provider_error_is_raised_again(ai, shop, server):
    server.respond = lambda _: Reply({"error": {"message": "No such model."}}, status=404)

    def program():
        with pytest.raises(ai.ModelHTTPError) as raised:
            shop.agent().run_sync("Order 7?")
        return raised.value.status_code

    assert shop.round_trip(program) == 404


def test_a_tool_that_cancels_the_run_cancels_it_again(ai, shop, server):
    server.respond = script(calls(("stop", {})), "Never.")

    async def stop(ctx: ai.RunContext) -> str:
        shop.effects.append("stop")
        ctx.cancel()
        return "stopped"

    def program():
        with pytest.raises(ai.RunCancelled) as raised:
            shop.agent(tools=[stop]).run_sync("Stop.")
        return str(raised.value)

    assert "cancelled" in shop.round_trip(program)
