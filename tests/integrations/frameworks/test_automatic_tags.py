import asyncio
import contextlib
import uuid
from dataclasses import dataclass

import httpx
import pytest
from opentelemetry import baggage, context

import playhead
from playhead.recorder.spans.export_filter import stripped
from tests.support.programs import cli_json

HELLO = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}


@dataclass
class Customer:
    user_id: int


def tags():
    return playhead.load("last").tags


def ask(server, path="chat/completions", **more):
    httpx.post(f"{server.url}/v1/{path}", json=HELLO | more)


@contextlib.contextmanager
def in_baggage(name, value):
    token = context.attach(baggage.set_baggage(name, value))
    yield
    context.detach(token)


@pytest.mark.parametrize(
    ("path", "fields", "expected"),
    [
        ("chat/completions", {}, {}),
        ("chat/completions", {"user": "ann", "safety_identifier": "9f"}, {"user": "ann"}),
        ("chat/completions", {"user": {"name": "ann"}, "metadata": []}, {}),
        ("messages", {"max_tokens": 9, "metadata": {"user_id": "ann"}}, {"user": "ann"}),
        (
            "responses",
            {"input": "Hi", "safety_identifier": "9f", "conversation": {"id": "conv_1"}},
            {"user": "9f", "session": "conv_1"},
        ),
        ("orders", {"user": "ann"}, {}),
    ],
)
def test_a_model_request_names_its_user(log, server, path, fields, expected):
    with playhead.run("chat"):
        ask(server, path, **fields)
    assert tags() == expected


def test_baggage_beats_a_model_request_and_an_explicit_tag_beats_both(log, server):
    with in_baggage("enduser.id", "ann"), in_baggage("session.id", "s1"):
        ask(server, user="9f")
        assert tags() == {"user": "ann", "session": "s1"}
        with playhead.run("chat"):
            ask(server, user="9f")
            playhead.tag(user=42)
            ask(server, user="9f")
    assert tags() == {"user": 42, "session": "s1"}
    # A backend that gets no content gets only the tags that the application chose.
    assert stripped(playhead.load("last").root).attributes["playhead.run.tags"] == '{"user":42}'


def graph():
    from langgraph.graph import START, StateGraph

    return StateGraph(dict).add_node("echo", lambda state: state).add_edge(START, "echo").compile()


def test_langgraph(log):
    thread = uuid.uuid4()
    graph().invoke({"n": 1}, {"configurable": {"thread_id": thread, "user_id": 42}})
    assert tags() == {"user": 42, "session": str(thread)}
    graph().invoke({"n": 1}, context=Customer(7))
    assert tags() == {"user": 7}


def test_a_rule_for_the_field_reaches_the_tag_that_came_from_it():
    playhead.init(redact=["field:user_id"])
    graph().invoke({"n": 1}, {"configurable": {"user_id": "ann"}})
    assert tags()["user"].startswith("redacted-")
    assert len(cli_json("runs", "--user", "ann")) == 1


def test_langchain(log, server):
    from langchain_core.runnables import RunnableLambda
    from langchain_openai import ChatOpenAI

    model = ChatOpenAI(model="m", base_url=f"{server.url}/v1", api_key="unused")
    chain = RunnableLambda(str.upper) | model
    chain.invoke("Hi", {"configurable": {"session_id": "s1"}, "metadata": {"user_id": "ann"}})
    assert tags() == {"user": "ann", "session": "s1"}
    chain.batch(["a", "b"], [{"metadata": {"user_id": user}} for user in ("ann", "bob")])
    assert tags() == {"user": ["ann", "bob"]}
    with playhead.run("chat"):
        model.invoke("Hi", {"metadata": {"user_id": "eve"}})
    assert tags() == {"user": "eve"}


def test_the_openai_agents_sdk(log, server):
    import agents
    import openai

    async def turn(**options):
        async with openai.AsyncOpenAI(base_url=f"{server.url}/v1", api_key="unused") as client:
            agent = agents.Agent("desk", model=agents.OpenAIChatCompletionsModel("m", client))
            await agents.Runner.run(agent, "Hi", **options)

    with contextlib.closing(agents.SQLiteSession("s1")) as session:
        asyncio.run(turn(session=session, context=Customer(42)))
    assert tags() == {"user": 42, "session": "s1"}
    asyncio.run(turn(run_config=agents.RunConfig(group_id="g1")))
    assert tags() == {"session": "g1"}


def test_pydantic_ai(log):
    from pydantic_ai import Agent

    async def turn(**options):
        return await Agent("test", name="desk", deps_type=Customer).run("Hi", **options)

    asyncio.run(turn(deps=Customer(42), conversation_id="s1"))
    assert tags() == {"user": 42, "session": "s1"}
    first = asyncio.run(turn())
    asyncio.run(turn(message_history=first.all_messages()))
    assert len(cli_json("runs", "--session", tags()["session"])) == 2


def test_llama_index(log):
    from llama_index.core.agent.workflow import ReActAgent
    from llama_index.core.llms import MockLLM
    from llama_index.core.memory import Memory

    async def turn():
        agent = ReActAgent(llm=MockLLM(max_tokens=3), streaming=False)
        await agent.run("Hi", memory=Memory.from_defaults(session_id="s1"))

    asyncio.run(turn())
    assert tags() == {"session": "s1"}
