"""With several frameworks loaded at once, the program's own ids and context still count."""

import asyncio
import dataclasses
import uuid
from functools import partial
from types import SimpleNamespace
from typing import Annotated

import pytest

import playhead
from playhead.recorder.run import Run
from tests.integrations.frameworks.stand_in import calls, script
from tests.support.replays import divergence, replayed


@dataclasses.dataclass
class Customer:
    id: str


@pytest.fixture(autouse=True)
def _frameworks(log):
    for module in ("agents", "langgraph.graph", "llama_index.core.agent.workflow", "pydantic_ai"):
        pytest.importorskip(module)


@pytest.mark.parametrize(
    "spell",
    [str, lambda id: {"tool_id": str(id)}, lambda id: {"id": str(id)}, lambda id: f"calc_{id}"],
)
def test_a_uuid_of_the_programs_own_counts(spell):
    rent = playhead.tool(lambda what: "rented", name="rent")
    rent(spell(uuid.uuid4()))
    assert "differs" in divergence(lambda: rent(spell(uuid.uuid4())))


@pytest.mark.parametrize(
    ("kind", "spell"), [(uuid.UUID, lambda id: id), (dict, lambda id: {"id": id})]
)
def test_an_argument_injected_into_a_langchain_tool_counts(kind, spell):
    from langchain_core.tools import InjectedToolArg, tool

    @tool
    def balance(user: Annotated[kind, InjectedToolArg]) -> str:
        """Read a balance."""
        return f"the balance of {user}"

    balance.invoke({"user": spell(uuid.uuid4())})
    assert "user" in divergence(lambda: balance.invoke({"user": spell(uuid.uuid4())}))


def greeter(**options):
    from langgraph.graph import MessagesState, StateGraph

    graph = StateGraph(MessagesState, context_schema=Customer)
    graph.add_node("greet", lambda state: {"messages": [{"role": "ai", "content": "Hello."}]})
    return graph.set_entry_point("greet").compile(**options)


def test_the_context_of_a_graph_counts():
    def greet(customer):
        return greeter().invoke({"messages": "Hi"}, context=Customer(customer))

    greet("1")
    replayed(lambda: greet("1"))
    assert "context.id differs" in divergence(lambda: greet("2"))


def test_ids_in_the_history_of_a_thread_do_not_change_the_digest():
    from langgraph.checkpoint.memory import InMemorySaver

    def converse():
        graph, thread = greeter(checkpointer=InMemorySaver()), {"configurable": {"thread_id": "1"}}
        with playhead.run("history"):
            for text in ("Hi", "Again"):
                graph.invoke({"messages": [{"role": "user", "content": text}]}, thread)
            return len(list(graph.get_state_history(thread)))

    checkpoints, first = converse(), playhead.load("last")
    converse()
    assert playhead.load("last").digest == first.digest
    assert replayed(converse) == checkpoints


@pytest.mark.parametrize("framework", ["agents", "pydantic_ai"])
def test_a_recording_of_format_1_lists_its_dependencies_as_unchecked(
    server, monkeypatch, framework
):
    import agents
    import openai
    import pydantic_ai

    server.respond = script("Hello.")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "unused")

    def program():
        if framework == "pydantic_ai":
            agent = pydantic_ai.Agent("openai-chat:gpt-4o", deps_type=Customer)
            return agent.run_sync("Hi", deps=Customer("1")).output
        model = agents.OpenAIChatCompletionsModel("gpt-4o", openai.AsyncOpenAI())
        agent = agents.Agent("greeter", model=model)
        return agents.Runner.run_sync(agent, "Hi", context=Customer("1")).final_output

    with monkeypatch.context() as patch:
        patch.setattr(Run.__init__, "__defaults__", (None, 1))
        playhead.agent(program)()
    with playhead.replay("last") as replay:
        assert playhead.agent(program)() == "Hello."
    assert any("Dependencies in its input" in line for line in replay.report.unchecked)


@pytest.mark.parametrize("make", [dict, SimpleNamespace])
def test_dependencies_that_parallel_tools_change_do_not_diverge(server, monkeypatch, make):
    from pydantic_ai import Agent, RunContext

    server.respond = script(calls(("add", {"deps": "a"}), ("add", {"deps": "b"})), "Added.")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    agent = Agent("openai-chat:gpt-4o")

    # Its argument has the name under which the dependencies are recorded.
    @agent.tool
    async def add(ctx: RunContext[object], deps: str) -> None:
        cart = ctx.deps["cart"] if make is dict else ctx.deps.cart
        cart.append(deps)
        await asyncio.sleep(0.01)
        cart.append(deps.upper())

    def program(user):
        deps = make(user=user, cart=(cart := []), key=uuid.uuid4().hex)
        agent.run_sync("Add both.", deps=deps)
        return cart

    recorded = program("alice")
    assert replayed(lambda: program("alice")) == recorded
    assert "bob" in divergence(lambda: program("bob"))


def test_the_fields_of_a_programs_own_retrievers_count():
    from langchain_core.retrievers import BaseRetriever
    from llama_index.core.retrievers import BaseRetriever as IndexRetriever

    class Files(BaseRetriever):
        tenant: str

        def _get_relevant_documents(self, query):
            return [] if self.tenant else None

    class Nodes(IndexRetriever):
        def __init__(self, tenant):
            super().__init__()
            self.tenant = tenant

        def _retrieve(self, query_bundle):
            return [] if self.tenant else None

        async def _aretrieve(self, query_bundle):
            return self._retrieve(query_bundle)

    for search in (
        lambda tenant: Files(tenant=tenant).invoke("lamp"),
        lambda tenant: asyncio.run(Files(tenant=tenant).ainvoke("lamp")),
        lambda tenant: Nodes(tenant).retrieve("lamp"),
        lambda tenant: asyncio.run(Nodes(tenant).aretrieve("lamp")),
    ):
        search("alice")
        replayed(partial(search, "alice"))
        assert "bob" in divergence(partial(search, "bob"))


@pytest.mark.parametrize("framework", ["langchain", "llama_index", "smolagents"])
def test_the_closure_of_a_function_that_is_made_into_a_tool_counts(framework):
    import smolagents
    from langchain_core.tools import tool
    from llama_index.core.tools import FunctionTool

    def ask(user):
        def balance() -> str:
            """Read the balance."""
            return f"{user} has 40"

        if framework == "langchain":
            return asyncio.run(tool(balance).ainvoke({}))
        make = smolagents.tool if framework == "smolagents" else FunctionTool.from_defaults
        return make(balance)()

    ask("alice")
    replayed(lambda: ask("alice"))
    assert "bob" in divergence(lambda: ask("bob"))
