"""With several frameworks loaded at once, the program's own ids and context still count."""

import dataclasses
import uuid
from typing import Annotated

import pytest

import playhead
from tests.frameworks.stand_in import script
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
def test_dependencies_that_are_not_compared_are_listed(server, monkeypatch, framework):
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

    program()
    with playhead.replay("last") as replay:
        assert program() == "Hello."
    assert any("Dependencies in its input" in line for line in replay.report.unchecked)
