"""LangChain's tools, retrievers and chains, and the agents that `create_agent` builds."""

import asyncio
import json
from typing import Annotated

import httpx2
import pydantic
import pytest

import playhead
from tests.integrations.frameworks.example_program import check_example
from tests.integrations.frameworks.stand_in import calls, reply, script
from tests.support.libraries import needs
from tests.support.replays import divergence, replayed
from tests.support.server import Request

QUESTION = {"messages": [("user", "Where is order A-17?")]}
BOTH = calls(("find_order", {"order": "A-17"}), ("refund", {"order": "A-17", "amount": 40}))
FIND = calls(("find_order", {"order": "A-17"}))


@pytest.fixture(scope="module", autouse=True)
def _library():
    pytest.importorskip("langchain.agents")
    pytest.importorskip("langchain_openai")


@pytest.fixture
def effects():
    return []


@pytest.fixture
def model(server):
    from langchain_openai import ChatOpenAI

    # A connection that is kept would outlive its event loop.
    return ChatOpenAI(
        model="gpt-4o",
        base_url=f"{server.url}/v1",
        api_key="unused",
        http_async_client=httpx2.AsyncClient(limits=httpx2.Limits(max_keepalive_connections=0)),
    )


@pytest.fixture
def tools(effects):
    from langchain_core.tools import tool

    @tool
    def find_order(order: str) -> dict:
        """Look an order up."""
        effects.append("find_order")
        return {"order": order, "total": 40}

    @tool
    def refund(order: str, amount: int) -> str:
        """Send money back."""
        effects.append("refund")
        return f"Refunded {amount}."

    return [find_order, refund]


def agent_of(model, tools, **options):
    from langchain.agents import create_agent

    return create_agent(model, tools, **{"name": "support", **options})


def round_trip(program, effects):
    """Record twice, and replay. No effect may happen again, and every digest must be equal."""
    program()
    first = playhead.load("last")
    result = program()
    recording = playhead.load("last")
    assert recording.id != first.id
    assert recording.digest == first.digest
    effects.clear()
    assert replayed(program) == result
    assert effects == []
    return result, recording


def paths(recording):
    by_id = {node.id: node for node in recording.nodes}

    def path(node):
        own = node.kind if node.kind == "llm" else f"{node.kind}:{node.name}"
        return f"{path(by_id[node.parent_id])}/{own}" if node.parent_id else own

    return sorted(map(path, recording.nodes))


def test_the_example_records_and_replays_under_the_commands(server):
    server.respond = script(BOTH, "Refunded.")
    recording = check_example("langgraph_agent.py", server)
    assert recording.root.attributes["gen_ai.conversation.id"] == "ticket-1"


@pytest.mark.parametrize("form", ["invoke", "ainvoke"])
def test_parallel_tool_calls_replay_without_running(log, server, model, tools, effects, form):
    server.respond = script(BOTH, "Refunded.")
    agent = agent_of(model, tools)

    def program():
        return agent.invoke(QUESTION) if form == "invoke" else asyncio.run(agent.ainvoke(QUESTION))

    _, recording = round_trip(program, effects)
    assert [each.removeprefix("agent:support/") for each in paths(recording)] == [
        "agent:support",
        *["step:model"] * 2,
        *["step:model/llm"] * 2,
        *["step:tools"] * 2,
        "step:tools/tool:find_order",
        "step:tools/tool:refund",
    ]
    (refund,) = recording.select("tool:refund")
    assert (refund.input, refund.output) == ({"order": "A-17", "amount": 40}, "Refunded 40.")
    assert recording.output["messages"][-1].content == "Refunded."


def test_only_a_live_tool_runs(log, server, model, tools, effects):
    server.respond = script(BOTH, "Refunded.")
    agent = agent_of(model, tools)
    agent.invoke(QUESTION)
    effects.clear()
    replayed(lambda: agent.invoke(QUESTION), live="tool:refund")
    assert effects == ["refund"]


def test_a_message_that_the_graph_gave_an_id_can_be_sent_again(log, server, model):
    from langchain_core.messages import HumanMessage

    question, agent = {"messages": [HumanMessage("Hello")]}, agent_of(model, [])
    result = agent.invoke(question)
    assert replayed(lambda: agent.invoke(question)) == result


def test_a_tool_that_raises_raises_again(log, server, model, effects):
    from langchain_core.tools import tool

    @tool
    def find_order(order: str) -> str:
        """Look an order up."""
        effects.append("find_order")
        raise KeyError(order)

    server.respond = script(FIND)
    agent = agent_of(model, [find_order])

    def program():
        with pytest.raises(KeyError) as raised:
            agent.invoke(QUESTION)
        return raised.value.args

    assert round_trip(program, effects)[1].status == "error"


def test_callbacks_error_handling_and_artifacts_come_out_the_same(log, effects):
    from langchain_core.callbacks import BaseCallbackHandler
    from langchain_core.tools import StructuredTool, ToolException

    class Listener(BaseCallbackHandler):
        def on_tool_end(self, output, **_):
            heard.append(output)

    def find(order: str):
        """Look an order up."""
        effects.append(order)
        if order == "none":
            raise ToolException("Try another number.")
        return "Found.", {"total": 40}

    heard = []
    found = StructuredTool.from_function(
        find, handle_tool_error=True, response_format="content_and_artifact"
    )

    def program():
        heard.clear()
        with playhead.run("both"):
            for order in ("A-17", "none"):
                call = {"type": "tool_call", "id": "1", "name": "find", "args": {"order": order}}
                found.invoke(call, {"callbacks": [Listener()]})
        return [(each.content, each.artifact, each.status) for each in heard]

    assert round_trip(program, effects)[0] == [
        ("Found.", {"total": 40}, "success"),
        ("Try another number.", None, "error"),
    ]


@pytest.mark.parametrize("form", ["invoke", "ainvoke"])
@pytest.mark.parametrize(
    "kind", ["_run", "_arun", "static", "mixin", "invoke", "super", "simple", "runnable", "marked"]
)
def test_no_kind_of_tool_runs_in_replay(log, effects, kind, form):
    from langchain_core.runnables import RunnableLambda
    from langchain_core.tools import BaseTool, Tool, tool

    def work(order: str) -> str:
        """Do it."""
        effects.append(order)
        return "Done."

    class Plain(BaseTool):
        name: str = "work"
        description: str = "Do it."

        def _run(self, order: str, run_manager=None):
            return work(order)

    class Async(Plain):
        async def _arun(self, order: str):
            return work(order)

    class Static(Plain):
        _run = staticmethod(work)

    class Mixin:
        def _run(self, order: str):
            return work(order)

    class Mixed(Mixin, Plain):
        pass

    class Invoking(Plain):
        def invoke(self, input, config=None, **kwargs):
            return work(input["order"])

    class Deferring(Plain):
        def _run(self, order: str):
            return super()._run(order)

    assert Static._run("on the class") == "Done."
    made = {
        "_run": Plain,
        "_arun": Async,
        "static": Static,
        "mixin": Mixed,
        "invoke": Invoking,
        "super": Deferring,
        "simple": lambda: Tool("work", work, "Do it."),
        "runnable": lambda: tool(
            "work",
            RunnableLambda(lambda given: work(given["order"])).with_types(
                input_type=pydantic.create_model("A", order=str)
            ),
        ),
        "marked": lambda: tool(playhead.tool(work)),
    }[kind]()

    def program():
        given = {"order": "A-17"}
        return made.invoke(given) if form == "invoke" else asyncio.run(made.ainvoke(given))

    result, recording = round_trip(program, effects)
    assert (result, paths(recording)) == ("Done.", ["tool:work"])
    assert list(recording.input.values()) == ["A-17"]


def test_marking_a_function_leaves_its_schema_alone(log):
    from langchain_core.tools import tool

    def refund(order: str, amount: int = 5) -> str:
        """Send money back."""

    plain, marked = tool(refund), tool(playhead.tool(refund))
    assert marked.args_schema.model_json_schema() == plain.args_schema.model_json_schema()


def test_a_changed_injected_value_diverges(log):
    from langchain_core.tools import InjectedToolArg, tool

    @tool
    def balance(user: Annotated[str, InjectedToolArg]) -> int:
        """Tell the balance."""
        return 40

    balance.invoke({"user": "first"})
    assert "{+second+}" in divergence(lambda: balance.invoke({"user": "second"}))


def test_structured_output_is_rebuilt(log, server, model, tools, effects):
    class Verdict(pydantic.BaseModel):
        refund: int

    server.respond = script(FIND, '{"refund": 40}')
    agent = agent_of(model, tools, response_format=Verdict)
    result, _ = round_trip(lambda: agent.invoke(QUESTION), effects)
    assert result["structured_response"] == Verdict(refund=40)


@pytest.mark.parametrize("subgraphs", [False, True])
def test_an_agent_used_as_a_tool_is_stubbed_whole(log, server, model, tools, effects, subgraphs):
    from langchain_core.tools import tool

    clerk = agent_of(model, tools, name="clerk")

    @tool
    def ask_clerk(question: str) -> str:
        """Ask the clerk."""
        return clerk.invoke({"messages": [("user", question)]})["messages"][-1].content

    server.respond = script(calls(("ask_clerk", {"question": "A-17?"})), FIND, "It is lost.", "Oh.")
    agent = agent_of(model, [ask_clerk])

    def program():
        return list(
            agent.stream(QUESTION, stream_mode=["updates", "messages"], subgraphs=subgraphs)
        )

    _, recording = round_trip(program, effects)
    inner = "agent:support/step:tools/tool:ask_clerk/agent:clerk/step:tools/tool:find_order"
    assert inner in paths(recording)
    if not subgraphs:
        replayed(program, live="tool:ask_clerk")
        assert effects == []


@pytest.mark.parametrize("form", ["stream", "astream"])
def test_a_stream_that_is_left_early_replays(log, server, model, tools, effects, form):
    server.respond = script(FIND)
    agent = agent_of(model, tools)

    async def first():
        stream = agent.astream(QUESTION)
        item = await anext(stream)
        await stream.aclose()
        return item

    def program():
        return next(agent.stream(QUESTION)) if form == "stream" else asyncio.run(first())

    result, recording = round_trip(program, effects)
    assert list(result) == ["model"]
    assert recording.root.partial


def test_events_come_out_the_same(log, server, model, tools, effects):
    server.respond = script(FIND, "It is lost.")
    agent = agent_of(model, tools)

    async def events():
        return [(each["event"], each["name"]) async for each in agent.astream_events(QUESTION)]

    assert ("on_tool_end", "find_order") in round_trip(lambda: asyncio.run(events()), effects)[0]


def test_a_human_approves_a_tool_call(log, server, model, tools, effects):
    from langchain.agents.middleware import HumanInTheLoopMiddleware
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.types import Command

    server.respond = script(BOTH, "Refunded.")
    thread = {"configurable": {"thread_id": "1"}}

    def program():
        asking = HumanInTheLoopMiddleware({"refund": True})
        agent = agent_of(model, tools, middleware=[asking], checkpointer=InMemorySaver())
        with playhead.run("approval"):
            (asked,) = agent.invoke(QUESTION, thread)["__interrupt__"]
            answer = {asked.id: {"decisions": [{"type": "approve"}]}}
            return agent.invoke(Command(resume=answer), thread)

    result, recording = round_trip(program, effects)
    assert result["messages"][-1].content == "Refunded."
    assert not any(node.failed for node in recording.nodes)


@pytest.fixture
def shelf(effects):
    from langchain_core.embeddings import DeterministicFakeEmbedding
    from langchain_core.vectorstores import InMemoryVectorStore

    class Embedding(DeterministicFakeEmbedding):
        def embed_query(self, text):
            effects.append("search")
            return super().embed_query(text)

    texts = ["Refunds take a week.", "Shipping is free.", "Returns need a label."]
    return lambda: InMemoryVectorStore.from_texts(texts, Embedding(size=8))


@pytest.mark.parametrize("form", ["invoke", "ainvoke", "stream", "batch"])
def test_a_rag_chain_is_one_run_with_chunks_and_scores(log, server, model, shelf, effects, form):
    from langchain_core.output_parsers import StrOutputParser
    from langchain_core.prompts import ChatPromptTemplate
    from langchain_core.runnables import RunnableLambda, RunnablePassthrough

    question = "Refunds take a week."
    server.respond = script("Hello.")

    def program():
        retriever = shelf().as_retriever(
            search_kwargs={"k": 2}, metadata={"source": "policies", "version": "7"}
        )
        joined = RunnableLambda(lambda found: " ".join(each.page_content for each in found))
        chain = (
            {"context": retriever | joined, "question": RunnablePassthrough()}
            | ChatPromptTemplate.from_template("{context} {question}")
            | model
            | StrOutputParser()
        )
        return {
            "invoke": lambda: chain.invoke(question),
            "ainvoke": lambda: asyncio.run(chain.ainvoke(question)),
            "stream": lambda: "".join(chain.stream(question)),
            "batch": lambda: chain.batch([question])[0],
        }[form]()

    result, recording = round_trip(program, effects)
    assert result == "Hello."
    assert [node.kind for node in recording.nodes] == ["agent", "retrieval", "llm"]
    (found,) = recording.select("retrieval")
    assert found.input == {"query": question, "search_type": "similarity", "k": 2}
    assert found.output["documents"][0].page_content == question
    assert found.output["documents"][0].id
    assert found.output["scores"][0] == pytest.approx(1)
    assert found.attributes["gen_ai.data_source.id"] == "policies"
    assert found.attributes["playhead.retrieval.version"] == "7"


def test_a_vector_store_that_is_searched_directly_is_stubbed(log, shelf, effects):
    store = shelf()
    result, recording = round_trip(lambda: store.similarity_search_with_score("Refunds"), effects)
    assert paths(recording) == ["retrieval:InMemoryVectorStore"]
    assert recording.output["scores"] == [score for _, score in result]


def test_the_official_url_brings_no_invented_ids(log, tools, effects):
    from langchain_openai import ChatOpenAI

    def answer(request):
        assert request.url.host == "api.openai.com"
        turn = FIND if len(json.loads(request.content)["messages"]) == 1 else "Lost."
        return httpx2.Response(200, json=reply(Request("POST", "", {}, request.content), turn))

    client = httpx2.Client(transport=httpx2.MockTransport(answer))
    agent = agent_of(ChatOpenAI(model="gpt-4o", api_key="unused", http_client=client), tools)
    assert len(round_trip(lambda: agent.invoke(QUESTION), effects)[1].select("llm")) == 2


@needs("openinference-instrumentation-langchain")
def test_openinference_traces_beside_playhead(log, server, model, tools, effects):
    from openinference.instrumentation.langchain import LangChainInstrumentor
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    spans, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    server.respond = script(FIND, "Lost.")
    agent = agent_of(model, tools)
    LangChainInstrumentor().instrument(tracer_provider=provider)
    try:
        _, recording = round_trip(lambda: agent.invoke(QUESTION), effects)
    finally:
        LangChainInstrumentor().uninstrument()
    assert len(recording.nodes) == 7
    assert [span.name for span in spans.get_finished_spans()].count("find_order") == 3


def test_langsmith_traces_beside_playhead(log, server, model, tools, effects):
    import langsmith

    from tests.support.server import Server

    server.respond = script(FIND, "Lost.")
    agent = agent_of(model, tools)
    with Server(lambda request: {}) as smith:
        client = langsmith.Client(api_url=smith.url, api_key="unused")

        def program():
            with langsmith.tracing_context(enabled=True, client=client):
                return agent.invoke(QUESTION)["messages"][-1].content

        _, recording = round_trip(program, effects)
        client.flush()
        client.cleanup()
    assert len(recording.nodes) == 7
    assert any(b"find_order" in request.body for request in smith.requests)


def test_a_tool_that_was_made_before_the_hook_went_in_is_stubbed(effects):
    from langchain_core.tools import BaseTool

    playhead.init(disable=["langchain", "langgraph"])

    class Early(BaseTool):
        name: str = "early"
        description: str = "Do it."

        def _run(self, order: str):
            effects.append(order)

    early = Early()
    playhead.init()
    assert paths(round_trip(lambda: early.invoke("A-17"), effects)[1]) == ["tool:early"]


def test_a_run_replays_whether_the_model_cache_was_cold_or_warm(log, server, model, tools):
    from langchain_core.caches import InMemoryCache

    server.respond = script(FIND, "Lost.")
    agent = agent_of(model.model_copy(update={"cache": InMemoryCache()}), tools)
    for _ in range(2):
        result = agent.invoke(QUESTION)
        assert replayed(lambda: agent.invoke(QUESTION)) == result
    assert playhead.load("last").select("state:model_cache")[0].output is not None


@pytest.mark.parametrize("form", ["invoke", "ainvoke"])
def test_a_divergence_in_one_of_two_parallel_tools_runs_neither(
    log, server, model, tools, effects, form
):
    from langchain_core.tools import tool

    @tool("refund")
    def stricter(order: str, amount: float) -> str:
        """Send money back."""
        effects.append("refund")

    def run(agent):
        return agent.invoke(QUESTION) if form == "invoke" else asyncio.run(agent.ainvoke(QUESTION))

    server.respond = script(BOTH, "Refunded.")
    run(agent_of(model, tools))
    effects.clear()
    changed = agent_of(model, [tools[0], stricter])
    assert "tool:refund" in divergence(lambda: run(changed), ignore="body.tools")
    assert effects == []
