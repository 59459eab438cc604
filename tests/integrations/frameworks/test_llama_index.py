import asyncio
import json
from functools import partial
from types import SimpleNamespace

import pydantic
import pytest

import playhead
from tests.integrations.frameworks.example_program import check_example
from tests.integrations.frameworks.shop import replay_scripted
from tests.integrations.frameworks.stand_in import calls, reply, script
from tests.support.libraries import needs
from tests.support.replays import divergence, replayed

FIND = ("find_order", {"order": 7})
REFUND = ("refund", {"order": 7, "amount": 40})
POLICY = "Refunds take five days. Returns are free. Vouchers never expire. Call us on weekdays."

# LlamaIndex looks at every attribute of an agent, deprecated ones included.
pytestmark = pytest.mark.filterwarnings("ignore::pydantic.PydanticDeprecationWarning")


class Verdict(pydantic.BaseModel):
    amount: int


def running(function):
    """Makes a program of a coroutine function. A replay that hangs fails."""
    return lambda *args: asyncio.run(asyncio.wait_for(function(*args), 60))


def parent_of(recording, selector):
    parent_id = recording.select(selector)[0].parent_id
    return next(f"{node.kind}:{node.name}" for node in recording.nodes if node.id == parent_id)


@pytest.fixture(scope="module")
def li():
    """The tokenizer's data comes with the package and no test uses NLTK, so none downloads."""
    import workflows
    from llama_index import core
    from llama_index.core import node_parser, tools
    from llama_index.core.agent import workflow
    from llama_index.llms.openai import OpenAI

    names = {}
    for module in (node_parser, tools, workflows.events, workflows, core, workflow):
        names.update(vars(module))
    return SimpleNamespace(**names | {"OpenAI": OpenAI})


@pytest.fixture
def shop(li, server):
    effects = []

    def find_order(order: int) -> dict:
        """Look an order up."""
        effects.append("find_order")
        if order == 0:
            raise KeyError("no such order")
        return {"paid": 40}

    async def refund(order: int, amount: int) -> str:
        """Pay an order back."""
        effects.append("refund")
        return f"Sent {amount}."

    def llm():
        return li.OpenAI("gpt-4o", api_base=f"{server.url}/v1", api_key="unused", max_retries=0)

    def agent(kind=li.FunctionAgent, **options):
        return kind(**{"tools": [find_order, refund], "llm": llm(), **options})

    def asking(**options):
        @running
        async def program():
            return str(await agent(**options).run("Refund 7."))

        return program

    round_trip = partial(replay_scripted, server, effects)
    return SimpleNamespace(
        effects=effects, llm=llm, agent=agent, asking=asking, refund=refund, round_trip=round_trip
    )


@pytest.fixture
def build_index(li, shop):
    class Counted(li.MockEmbedding):
        def _get_query_embedding(self, query):
            shop.effects.append("embed")
            return self._get_text_embedding(query)

        async def _aget_query_embedding(self, query):
            return self._get_query_embedding(query)

        def _get_text_embedding(self, text):
            return [1.0, text.count("Refund"), text.count("Return"), text.count("Voucher")]

    def build():
        index = li.VectorStoreIndex.from_documents(
            [li.Document(text=POLICY)],
            embed_model=Counted(embed_dim=4),
            transformations=[li.TokenTextSplitter(chunk_size=8, chunk_overlap=0)],
        )
        index.set_index_id("policy")
        return index

    return build


def test_the_example_records_and_replays_under_the_commands(server):
    server.respond = script(calls(FIND), calls(REFUND), "All done.")
    recording = check_example("llama_index_agent.py", server)
    assert len(recording.select("agent:support")) == 1


def test_a_run_is_a_tree_whose_steps_hold_their_events(log, shop):
    answer, recording = shop.round_trip(shop.asking(name="clerk"), calls(REFUND), "All done.")
    assert (answer, recording.name, recording.status) == ("All done.", "clerk", "ok")
    assert parent_of(recording, "llm") == "step:run_agent_step"
    assert parent_of(recording, "tool:refund") == "step:call_tool"
    (tool,), (step,) = recording.select("tool"), recording.select("step:call_tool")
    assert (tool.input, tool.output) == (REFUND[1], "Sent 40.")
    assert step.input["ToolCall"]["tool_name"] == "refund"
    assert step.output["ToolCallResult"]["tool_output"].content == "Sent 40."
    assert shop.round_trip(shop.asking(name="clerk"), calls(REFUND), "All done.")[1].digest == (
        recording.digest
    )


def test_parallel_calls_replay_in_their_order_and_live_runs_only_one(log, shop):
    program = shop.asking()
    refunds = [("refund", {"order": 7, "amount": amount}) for amount in range(5)]
    shop.round_trip(program, calls(FIND, *refunds), "All done.")
    for _ in range(3):
        replayed(program, live="tool:find_order")
    assert shop.effects == ["find_order"] * 3


def test_the_model_is_told_of_a_tools_error_again(log, shop, server):
    _, recording = shop.round_trip(shop.asking(), calls(("find_order", {"order": 0})), "Sorry.")
    assert type(recording.select("tool")[0].error) is KeyError
    assert b"no such order" in server.requests[-1].body


def test_streamed_events_are_the_same_and_a_divergence_ends_the_stream(log, shop):
    @running
    async def program(prompt="Be polite."):
        handler = shop.agent(system_prompt=prompt).run("Refund 7.")
        seen = [getattr(each, "delta", type(each)) async for each in handler.stream_events()]
        return seen, str(await handler)

    (seen, _), _ = shop.round_trip(program, calls(REFUND), "All done.")
    assert "done." in seen
    assert "{+brusque" in divergence(lambda: program("Be brusque."))


def test_a_stream_left_early_and_cancelled_is_no_failure(log, shop, li):
    async def stall() -> str:
        """Wait."""
        shop.effects.append("stall")
        await asyncio.Event().wait()

    @running
    async def program():
        handler = shop.agent(tools=[stall]).run("Wait.")
        async for event in handler.stream_events():
            if isinstance(event, li.ToolCall):
                break
        await handler.cancel_run()
        return event.tool_name

    name, recording = shop.round_trip(program, calls(("stall", {})))
    assert (name, recording.status) == ("stall", "ok")


def test_structured_output_comes_back(log, shop):
    @running
    async def program():
        result = await shop.agent(output_cls=Verdict, streaming=False).run("Refund 7.")
        return result.get_pydantic_model(Verdict)

    verdict, _ = shop.round_trip(program, calls(REFUND), "All done.", '{"amount": 40}')
    assert verdict == Verdict(amount=40)


def test_an_agent_in_a_tool_is_stubbed_with_it(log, shop):
    async def ask_clerk(question: str) -> str:
        """Ask the clerk."""
        return str(await shop.agent(name="clerk").run(question))

    turns = calls(("ask_clerk", {"question": "Refund?"})), calls(REFUND), "Sent.", "All done."
    _, recording = shop.round_trip(shop.asking(tools=[ask_clerk]), *turns)
    assert parent_of(recording, "agent:clerk") == "tool:ask_clerk"


def test_a_handoff_still_hands_off(log, shop, li):
    @running
    async def program():
        desk = shop.agent(name="desk", description="Greets.", tools=[])
        clerk = shop.agent(name="clerk", description="Refunds.")
        result = await li.AgentWorkflow([desk, clerk], root_agent="desk").run(user_msg="Refund 7.")
        return result.current_agent_name

    handoff = ("handoff", {"to_agent": "clerk", "reason": "money"})
    name, recording = shop.round_trip(program, calls(handoff), calls(REFUND), "All done.")
    assert name == "clerk"
    assert recording.select("step:handoff")[0].input == handoff[1]


def test_what_a_tool_did_to_the_context_is_done_again(log, shop, li):
    async def note(ctx: li.Context, text: str) -> str:
        """Take a note."""
        shop.effects.append("note")
        (await ctx.store.get("state"))["notes"].append(text)
        async with ctx.store.edit_state() as state:
            del state["state"]["draft"]
        await ctx.store.set("last", {"text": text})
        ctx.write_event_to_stream(li.Event(progress=text))
        raise ValueError("out of paper")

    @running
    async def program():
        agent = shop.agent(tools=[note], initial_state={"notes": [], "draft": {"page": 1}})
        handler = agent.run("Note it.")
        progress = [each.progress async for each in handler.stream_events() if "progress" in each]
        await handler
        return progress, await handler.ctx.store.get("state"), await handler.ctx.store.get("last")

    result, recording = shop.round_trip(program, calls(("note", {"text": "hi"})), "Noted.")
    assert result == (["hi"], {"notes": ["hi"]}, {"text": "hi"})
    assert recording.select("tool:note")[0].input == {"text": "hi"}
    assert replayed(program, live="tool:note") == result


def test_an_approval_is_asked_for_again_and_another_answer_diverges(log, shop, li):
    async def wire(ctx: li.Context) -> str:
        """Wire money."""
        shop.effects.append("wire")
        question = li.InputRequiredEvent(prefix="Sure?")
        answer = await ctx.wait_for_event(li.HumanResponseEvent, waiter_event=question)
        return f"They said {answer.response}."

    @running
    async def program(response="yes"):
        handler, asked = shop.agent(tools=[wire]).run("Wire it."), []
        async for event in handler.stream_events():
            if isinstance(event, li.InputRequiredEvent):
                asked.append(event.prefix)
                handler.ctx.send_event(li.HumanResponseEvent(response=response))
        return asked, str(await handler)

    result, recording = shop.round_trip(program, calls(("wire", {})), "Wired.")
    assert result == (["Sure?"], "Wired.")
    assert not any(node.failed for node in recording.nodes)
    assert "{+no+}" in divergence(lambda: program("no"))


def test_ids_that_a_react_agent_invents_do_not_count(log, shop, li):
    turns = (
        f"Thought: Pay.\nAction: refund\nAction Input: {json.dumps(REFUND[1])}",
        "Thought: Done.\nAnswer: All done.",
    )
    first, second = (shop.round_trip(shop.asking(kind=li.ReActAgent), *turns)[1] for _ in range(2))
    assert first.digest == second.digest
    assert len(first.select("tool:refund")) == 1


def test_a_workflow_of_ones_own_fans_out_fails_and_compares_its_result(log, shop, li):
    from workflows.retry_policy import retry_policy, stop_after_attempt, wait_fixed

    class Work(li.Event):
        amount: int

    class Done(li.Event):
        text: str

    class Payout(li.Workflow):
        failed = False

        @li.step(retry_policy=retry_policy(wait=wait_fixed(0), stop=stop_after_attempt(3)))
        async def split(self, ctx: li.Context, ev: li.StartEvent) -> Work | None:
            if not self.failed:
                self.failed = True
                raise ConnectionError
            for amount in range(4):
                ctx.send_event(Work(amount=amount))

        @li.step
        def pay(self, ev: Work) -> Done:
            return Done(text=li.FunctionTool.from_defaults(shop.refund)(7, ev.amount).content)

        @li.step
        async def join(self, ctx: li.Context, ev: Done) -> li.StopEvent | None:
            if done := ctx.collect_events(ev, [Done] * 4):
                return li.StopEvent(result=self.separator.join(each.text for each in done))

    @running
    async def program(separator=" "):
        workflow = Payout()
        workflow.separator = separator
        return await workflow.run(llm=shop.llm())

    _, recording = shop.round_trip(program, "")
    assert recording.input == {"StartEvent": {"llm": "<OpenAI>"}}
    assert [node.failed for node in recording.select("step:split")] == [True, False]
    assert "result" in divergence(lambda: program(" and "))


def test_no_method_of_a_tool_class_runs_and_callbacks_do(log, shop, li):
    heard = []

    class Plain(li.BaseTool):
        metadata = li.ToolMetadata("Plain.", "plain")

        def __call__(self, input):
            shop.effects.append("plain")
            return li.ToolOutput("plain", content="Fine.", raw_input={}, raw_output=1)

    class Audited(li.FunctionTool):
        async def acall(self, *args, **kwargs):
            shop.effects.append("audit")
            return await super().acall(*args, **kwargs)

    def ping() -> str:
        return "pong"

    pinging = li.FunctionTool.from_defaults(ping, callback=heard.append)
    program = shop.asking(tools=[Plain(), Audited.from_defaults(shop.refund), pinging])
    turns = calls(("plain", {"input": "x"})), calls(REFUND), calls(("ping", {})), "All done."
    _, recording = shop.round_trip(program, *turns)
    assert [node.name for node in recording.select("tool")] == ["plain", "refund", "ping"]
    assert (heard, pinging.fn) == (["pong", "pong"], ping)


def test_a_retrieval_holds_its_chunks_and_an_index_built_in_the_run_keeps_its_ids(
    log, shop, li, build_index
):
    @playhead.agent
    def program(top_k=1):
        engine = build_index().as_query_engine(llm=shop.llm(), similarity_top_k=top_k)
        response = engine.query("Refund?")
        (found,) = response.source_nodes
        assert list(response.metadata) == [found.node_id]
        ids.append(found.node_id)
        return str(response), type(found).__name__, found.score

    ids = []
    (_, kind, score), recording = shop.round_trip(program, "Five days.")
    (node,) = recording.select("retrieval")
    assert (kind, ids[0]) == ("NodeWithScore", ids[1])
    assert node.input == {"query": "Refund?", "similarity_top_k": 1}
    assert [(each.node_id, each.text, each.score) for each in node.output] == [
        (ids[0], "Refunds take five days.", score)
    ]
    assert node.attributes["gen_ai.data_source.id"] == "policy"
    assert shop.round_trip(program, "Five days.")[1].digest == recording.digest


def test_neighbours_are_found_in_an_index_that_was_built_again(log, shop, build_index, server):
    from llama_index.core.postprocessor import PrevNextNodePostprocessor

    def engine(top_k=1):
        index = build_index()
        neighbours = PrevNextNodePostprocessor(docstore=index.docstore, mode="next")
        return index.as_query_engine(
            llm=shop.llm(), similarity_top_k=top_k, node_postprocessors=[neighbours]
        )

    first, second, wider = engine(), engine(), engine(top_k=2)
    server.respond = script("Five days.")
    assert len(first.query("Refund?").source_nodes) == 2
    assert len(replayed(lambda: second.query("Refund?")).source_nodes) == 2
    assert shop.effects == ["embed"]
    assert "similarity_top_k" in divergence(lambda: wider.query("Refund?"))


def test_a_query_engine_tool_gives_its_response_with_equal_digests(log, shop, li, build_index):
    def recorded():
        # Only the best chunk: the store breaks a tie by node id, which is random.
        engine = build_index().as_query_engine(llm=shop.llm(), similarity_top_k=1)
        tool = li.QueryEngineTool.from_defaults(engine, name="policy")

        @running
        async def program():
            result = await shop.agent(tools=[tool]).run("How long?")
            response = result.tool_calls[0].tool_output.raw_output
            return type(response), list(response.metadata)

        turns = calls(("policy", {"input": "Refund?"})), "Five days.", "All done."
        return shop.round_trip(program, *turns)

    ((kind, _), first), (_, second) = recorded(), recorded()
    assert (kind, first.digest) == (li.Response, second.digest)
    assert parent_of(first, "retrieval") == "agent:RetrieverQueryEngine"


def test_a_marked_function_keeps_its_schema_and_is_one_node(log, shop, li):
    plain = li.FunctionTool.from_defaults(shop.refund)
    marked = li.FunctionTool.from_defaults(playhead.tool(shop.refund))
    assert marked.metadata.to_openai_tool() == plain.metadata.to_openai_tool()
    _, recording = shop.round_trip(shop.asking(tools=[marked]), calls(REFUND), "All done.")
    assert len(recording.select("tool")) == 1


def test_the_official_url_replays(log, shop, li):
    import httpx2

    def respond(request):
        assert request.url.host == "api.openai.com"
        sent = SimpleNamespace(json=json.loads(request.content))
        turn = calls(REFUND) if len(sent.json["messages"]) == 1 else "All done."
        return httpx2.Response(200, json=reply(sent, turn))

    def program():
        client = httpx2.AsyncClient(transport=httpx2.MockTransport(respond))
        llm = li.OpenAI("gpt-4o", api_key="unused", async_http_client=client)
        return shop.asking(llm=llm, streaming=False)()

    first, second = (shop.round_trip(program, "")[1] for _ in range(2))
    assert first.digest == second.digest
    assert len(first.select("llm")) == 2


@needs("openinference-instrumentation-llama-index")
def test_openinference_sees_tools_and_retrievers_in_a_replay_too(shop, li, build_index):
    from openinference.instrumentation.llama_index import LlamaIndexInstrumentor
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    # The tools are older than the hooks, too.
    playhead.init(disable=["llama_index"])
    search = li.RetrieverTool.from_defaults(build_index().as_retriever(), name="search")
    program = shop.asking(tools=[li.FunctionTool.from_defaults(shop.refund), search])
    playhead.init()
    spans, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    LlamaIndexInstrumentor().instrument(tracer_provider=provider)
    try:
        turns = calls(REFUND), calls(("search", {"input": "Refund?"})), "All done."
        _, recording = shop.round_trip(program, *turns)
    finally:
        LlamaIndexInstrumentor().uninstrument()
    counts = [len(recording.select(kind)) for kind in ("agent", "tool", "retrieval", "llm")]
    assert counts == [1, 2, 1, 3]
    names = [span.name for span in spans.get_finished_spans()]
    assert (names.count("FunctionTool.acall"), names.count("RetrieverTool.acall")) == (2, 2)


@pytest.mark.parametrize("editing", [True, False])
def test_the_programs_own_memory_ends_up_the_same_after_a_tool_changes_state(
    log, shop, li, editing
):
    from llama_index.core.memory import ChatMemoryBuffer

    async def count(ctx: li.Context) -> str:
        """Count."""
        if editing:
            async with ctx.store.edit_state() as state:
                state["count"] = 1
        else:
            await ctx.store.set("count", 1)
        return "Counted."

    @running
    async def program():
        memory = ChatMemoryBuffer.from_defaults()
        handler = shop.agent(tools=[count]).run("Count.", memory=memory)
        await handler
        return await handler.ctx.store.get("count"), len(memory.get_all())

    assert shop.round_trip(program, calls(("count", {})), "Done.")[0][0] == 1


def test_racing_tools_change_the_state_and_are_collected_in_their_recorded_order(log, shop, li):
    async def tally(ctx: li.Context, amount: int) -> str:
        """Tally."""
        async with ctx.store.edit_state() as state:
            state["state"]["seen"].append(amount)
        return "Tallied."

    def count(amount: int) -> int:
        """Count."""
        return amount

    @running
    async def program():
        handler = shop.agent(tools=[tally, count], initial_state={"seen": []}).run("Tally.")
        order = [call.tool_id for call in (await handler).tool_calls]
        return order, await handler.ctx.store.get("state")

    wanted = [(("tally", "count")[amount % 2], {"amount": amount}) for amount in range(8)]
    for _ in range(4):
        (_, state), _ = shop.round_trip(program, calls(*wanted), "Done.")
        assert sorted(state["seen"]) == [0, 2, 4, 6]


def test_a_tool_over_a_streaming_engine_gives_its_whole_answer(log, shop, li, build_index):
    engine = build_index().as_query_engine(llm=shop.llm(), streaming=True)
    tool = li.QueryEngineTool.from_defaults(engine)

    @running
    async def awaited():
        return str((await tool.acall("Refund?")).raw_output)

    for program in (awaited, lambda: str(tool.call("Refund?").raw_output)):
        assert shop.round_trip(program, "Five days.")[0] == "Five days."
