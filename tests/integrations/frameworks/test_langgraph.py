"""LangGraph's control flow, streams and memory."""

# ruff: noqa: F811  (the fixtures are imported)

import asyncio
import operator
import uuid
from typing import Annotated, TypedDict

import pytest

import playhead
from tests.integrations.frameworks.stand_in import calls, script
from tests.integrations.frameworks.test_langchain import (  # noqa: F401
    FIND,
    QUESTION,
    _library,
    agent_of,
    effects,
    model,
    paths,
    round_trip,
)
from tests.support.programs import PYTHON, cli, write
from tests.support.replays import divergence, replayed

THREAD = {"configurable": {"thread_id": "ticket-1"}}
FORMS = pytest.mark.parametrize("form", ["sync", "async"])


class State(TypedDict):
    notes: Annotated[list, operator.add]


def line(*steps, **options):
    from langgraph.graph import StateGraph

    graph = StateGraph(State).add_sequence(steps)
    first = steps[0][0] if isinstance(steps[0], tuple) else steps[0].__name__
    return graph.set_entry_point(first).compile(**options)


def invoke(form, graph, *args, **kwargs):
    if form == "sync":
        return graph.invoke(*args, **kwargs)
    return asyncio.run(graph.ainvoke(*args, **kwargs))


def saver():
    from langgraph.checkpoint.memory import InMemorySaver

    return InMemorySaver()


def contents(saver):
    return repr((saver.storage, saver.writes, saver.blobs))


@pytest.fixture
def stamp(effects):
    from langchain_core.tools import tool

    @tool
    def stamp(text: str) -> str:
        """Stamp a text."""
        effects.append(text)
        return text.upper()

    return stamp


def test_a_step_holds_the_state_that_went_in_and_came_out(log):
    graph = line(("a", lambda state: {"notes": ["a"]}), ("b", lambda state: {"notes": ["b"]}))
    graph.invoke({"notes": []})
    first, second = playhead.load("last").select("step")
    assert first.output == {"update": {"notes": ["a"]}, "goto": ["b"]}
    assert second.input == {"state": {"notes": ["a"]}}
    changed = line(("a", lambda state: {"notes": ["z"]}), ("b", lambda state: {"notes": ["b"]}))
    assert "step:a" in divergence(lambda: changed.invoke({"notes": []}))


@pytest.mark.parametrize(
    ("form", "durability"), [("sync", "async"), ("sync", "exit"), ("async", "async")]
)
def test_send_and_a_subgraph_replay_and_leave_the_checkpointer_alone(
    log, stamp, effects, form, durability
):
    from langgraph.graph import StateGraph
    from langgraph.types import Send

    inner = line(("stamp", lambda state: {"notes": [stamp.invoke(state["notes"][0])]}))
    builder = StateGraph(State).add_node("each", inner)
    builder.set_conditional_entry_point(lambda _: [Send("each", {"notes": [c]}) for c in "abcd"])
    kept = saver()
    graph = builder.compile(checkpointer=kept)

    def program():
        thread = {"configurable": {"thread_id": str(uuid.uuid4())}}
        result = invoke(form, graph, {"notes": []}, thread, durability=durability)
        assert graph.get_state(thread).values == result
        return result

    result, recording = round_trip(program, effects)
    assert result == {"notes": list("aAbBcCdD")}
    assert (
        paths(recording).count("agent:LangGraph/step:each/agent:LangGraph/step:stamp/tool:stamp")
        == 4
    )
    before = contents(kept)
    replayed(program)
    assert contents(kept) == before


@FORMS
def test_each_turn_replays_after_the_thread_has_moved_on(log, server, model, form):
    agent = agent_of(model, [], checkpointer=saver())
    turns = []
    for _ in range(3):
        turns.append((invoke(form, agent, QUESTION, THREAD), playhead.load("last")))
    for result, recording in turns * 2:
        assert replayed(lambda: invoke(form, agent, QUESTION, THREAD), recording) == result
    assert len(agent.get_state(THREAD).values["messages"]) == 6
    other = {"configurable": {"thread_id": "ticket-2"}}
    assert "ticket-2" in divergence(lambda: agent.invoke(QUESTION, other))


@FORMS
def test_an_interrupted_run_and_its_resumption_are_linked(log, stamp, effects, form):
    from langgraph.types import Command, interrupt

    def ask(state):
        return {"notes": [stamp.invoke(interrupt("Refund?"))]}

    graph = line(ask, checkpointer=saver())

    def program(given):
        result = invoke(form, graph, given, THREAD)
        state = graph.get_state(THREAD)
        assert "playhead_run" not in state.metadata
        return result, state.values, state.next, state.interrupts

    asked, first = program({"notes": []}), playhead.load("last")
    done, second = program(Command(resume="yes")), playhead.load("last")
    assert (first.status, first.link, second.status, second.link) == ("ok", None, "ok", first.id)
    assert not any(node.failed for node in first.nodes)
    for recording in (first, second):
        assert recording.root.attributes["gen_ai.conversation.id"] == "ticket-1"
    assert replayed(lambda: program({"notes": []}), first) == asked
    assert replayed(lambda: program(Command(resume="yes")), second) == done
    assert effects == ["yes"]


@FORMS
def test_a_stubbed_tool_uses_up_the_answer_to_its_interrupt(log, effects, form):
    from langchain_core.tools import tool
    from langgraph.types import Command, interrupt

    @tool
    def confirm(text: str) -> str:
        """Ask first."""
        effects.append(text)
        return interrupt(text)

    def ask(state):
        return {"notes": [confirm.invoke("First?"), interrupt("Second?")]}

    def program():
        graph = line(ask, checkpointer=saver())
        with playhead.run("twice"):
            result = invoke(form, graph, {"notes": []}, THREAD)
            for answer in ("one", "two"):
                (asked,) = result["__interrupt__"]
                result = invoke(form, graph, Command(resume={asked.id: answer}), THREAD)
            return result

    result, recording = round_trip(program, effects)
    assert result == {"notes": ["one", "two"]}
    assert not any(node.failed for node in recording.nodes)


def test_history_and_edits_of_the_state_replay(log, stamp, effects):
    def program():
        graph = line(
            ("a", lambda state: {"notes": ["a"]}),
            ("b", lambda state: {"notes": [stamp.invoke(state["notes"][-1])]}),
            checkpointer=saver(),
            interrupt_before=["b"],
        )
        with playhead.run("edit"):
            graph.invoke({"notes": []}, THREAD)
            before = graph.get_state(THREAD)
            graph.update_state(THREAD, {"notes": ["edited"]})
            edited, forked = graph.invoke(None, THREAD), graph.invoke(None, before.config)
            return edited, forked, list(graph.get_state_history(THREAD))

    edited, forked, _ = round_trip(program, effects)[0]
    assert (edited["notes"][-1], forked["notes"][-1]) == ("EDITED", "A")


@FORMS
def test_a_tool_with_a_runtime_and_state_returns_a_command(log, server, model, effects, form):
    from langchain.agents import AgentState
    from langchain.tools import InjectedState, ToolRuntime, tool
    from langchain_core.messages import ToolMessage
    from langgraph.types import Command

    class Orders(AgentState):
        found: str

    @tool
    def find_order(order: str, runtime: ToolRuntime, state: Annotated[dict, InjectedState]):
        """Look an order up."""
        effects.append(order)
        answer = ToolMessage(f"{len(state['messages'])} so far", tool_call_id=runtime.tool_call_id)
        return Command(update={"found": order, "messages": [answer]})

    server.respond = script(FIND, "Lost.")
    agent = agent_of(model, [find_order], state_schema=Orders)
    result, recording = round_trip(lambda: invoke(form, agent, QUESTION), effects)
    assert result["found"] == "A-17"
    assert recording.select("tool")[0].input == {"order": "A-17"}


@FORMS
def test_a_handoff_to_another_agent_is_no_failure(log, server, model, effects, form):
    from langchain_core.tools import tool
    from langgraph.graph import MessagesState, StateGraph
    from langgraph.types import Command, Send

    @tool
    def to_billing() -> Command:
        """Hand over."""
        effects.append("to_billing")
        return Command(goto=[Send("billing", QUESTION)], graph=Command.PARENT)

    server.respond = script(calls(("to_billing", {})), "Refunded.")
    builder = StateGraph(MessagesState).set_entry_point("desk")
    builder.add_node("desk", agent_of(model, [to_billing], name="desk"))
    graph = builder.add_node("billing", agent_of(model, [], name="billing")).compile()
    result, recording = round_trip(lambda: invoke(form, graph, QUESTION), effects)
    assert result["messages"][-1].content == "Refunded."
    assert not any(node.failed for node in recording.nodes)


@FORMS
def test_the_functional_api_replays_across_an_interrupt(log, stamp, effects, form):
    from langgraph.func import entrypoint, task
    from langgraph.types import Command, interrupt

    @task
    def stamped(text):
        return stamp.invoke(text)

    def flow(texts):
        return [each.result() for each in list(map(stamped, texts))], interrupt("Send?")

    async def async_flow(texts):
        return await asyncio.gather(*map(stamped, texts)), interrupt("Send?")

    def program():
        graph = entrypoint(checkpointer=saver())(flow if form == "sync" else async_flow)
        with playhead.run("flow"):
            invoke(form, graph, ["a", "b", "c"], THREAD)
            return invoke(form, graph, Command(resume="yes"), THREAD)

    result, recording = round_trip(program, effects)
    assert result == (["A", "B", "C"], "yes")
    assert len(recording.select("step:stamped")) == 3


@FORMS
@pytest.mark.parametrize(
    "mode", ["values", "updates", "messages", "custom", "tools", "tasks", "checkpoints", "debug"]
)
def test_every_stream_mode_replays(log, server, model, effects, form, mode):
    from langchain.tools import ToolRuntime, tool

    @tool
    def find_order(order: str, runtime: ToolRuntime) -> str:
        """Look an order up."""
        effects.append(order)
        runtime.stream_writer({"looking for": order})
        runtime.emit_output_delta("half")
        return model.invoke("Describe it.").content

    server.respond = script(FIND, "A red kettle.", "It is lost.")

    async def gather(stream):
        return [item async for item in stream]

    def program():
        agent = agent_of(model, [find_order], checkpointer=saver())
        if form == "sync":
            items = list(agent.stream(QUESTION, THREAD, stream_mode=mode))
        else:
            items = asyncio.run(gather(agent.astream(QUESTION, THREAD, stream_mode=mode)))
        if mode == "debug":
            return [(item["type"], item["step"]) for item in items]
        return [item["values"] for item in items] if mode == "checkpoints" else items

    assert round_trip(program, effects)[0]


@FORMS
def test_the_store_is_neither_read_nor_changed(log, form):
    from langgraph.store.memory import InMemoryStore

    def count(state, *, store):
        seen = store.get(("visits",), "count")
        store.put(("visits",), "count", {"n": seen.value["n"] + 1})
        return {"notes": [seen, *store.search(("visits",))]}

    store = InMemoryStore()
    store.put(("visits",), "count", {"n": 1})
    graph = line(count, store=store)
    result = invoke(form, graph, {"notes": []})
    assert replayed(lambda: invoke(form, graph, {"notes": []})) == result
    assert store.get(("visits",), "count").value == {"n": 2}


@FORMS
def test_a_cached_step_replays_whether_the_cache_was_cold_or_warm(log, stamp, effects, form):
    from langgraph.cache.memory import InMemoryCache
    from langgraph.graph import StateGraph
    from langgraph.types import CachePolicy

    builder = StateGraph(State).set_entry_point("a")
    builder.add_node("a", lambda _: {"notes": [stamp.invoke("a")]}, cache_policy=CachePolicy())
    graph = builder.compile(cache=InMemoryCache())
    for _ in range(2):
        invoke(form, graph, {"notes": []})
        assert replayed(lambda: invoke(form, graph, {"notes": []})) == {"notes": ["A"]}
    assert effects == ["a"]


def test_a_step_that_is_retried_gets_each_recorded_outcome(log, effects):
    from langchain_core.tools import tool
    from langgraph.graph import StateGraph
    from langgraph.types import RetryPolicy

    @tool
    def flaky(text: str) -> str:
        """Fail every other time."""
        effects.append(text)
        if len(effects) % 2:
            raise ConnectionError("down")
        return text

    builder = StateGraph(State).set_entry_point("a")
    policy = RetryPolicy(initial_interval=0.01, jitter=False)
    builder.add_node("a", lambda _: {"notes": [flaky.invoke("a")]}, retry_policy=policy)
    _, recording = round_trip(lambda: builder.compile().invoke({"notes": []}), effects)
    assert [node.failed for node in recording.select("tool")] == [True, False]


APPROVAL = """
    import pickle, sys
    from pathlib import Path

    from langchain_core.tools import tool
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.func import entrypoint
    from langgraph.types import Command, interrupt

    class FileSaver(InMemorySaver):
        def _open(self):
            print("database opened", file=sys.stderr)
            return open("database", "ab+")

        def get_tuple(self, config):
            with self._open() as file:
                file.seek(0)
                while file.peek():
                    method, args = pickle.load(file)
                    getattr(super(), method)(*args)
            return super().get_tuple(config)

        def _append(self, method, config, *args):
            keys = ("thread_id", "checkpoint_ns", "checkpoint_id")
            config = {"configurable": {key: config["configurable"].get(key) for key in keys}}
            with self._open() as file:
                file.write(pickle.dumps((method, (config, *args))))
            return getattr(super(), method)(config, *args)

        def put(self, config, checkpoint, metadata, new_versions):
            return self._append("put", config, checkpoint, metadata, new_versions)

        def put_writes(self, config, writes, task_id, task_path=""):
            self._append("put_writes", config, list(writes), task_id, task_path)

    @tool
    def refund(order: str) -> str:
        "Send money back."
        answer = interrupt("Refund?")
        print("money sent", file=sys.stderr)
        return f"{order}: {answer}"

    @entrypoint(checkpointer=FileSaver())
    def desk(order):
        return refund.invoke(order)

    thread = {"configurable": {"thread_id": "ticket-1"}}
    print(desk.invoke(Command(resume="yes") if sys.argv[1] == "resume" else "A-17", thread))
    print(desk.get_state(thread))
"""


@pytest.mark.slow
def test_a_graph_is_resumed_in_a_new_process():
    write("app.py", APPROVAL)
    runs = []
    for part in ("ask", "resume"):
        recorded = cli("record", "--", PYTHON, "app.py", part)
        runs.append((recorded.stdout, playhead.load("last")))
    (_, first), (printed, second) = runs
    assert printed.startswith("A-17: yes")
    assert (first.status, first.link, second.status, second.link) == ("ok", None, "ok", first.id)
    effects = {"database opened", "money sent"}
    assert effects <= set(recorded.stderr.splitlines())
    for printed, recording in runs:
        assert recording.root.attributes["gen_ai.conversation.id"] == "ticket-1"
        again = cli("replay", recording.id)
        assert again.stdout == printed
        assert effects.isdisjoint(again.stderr.splitlines())


@FORMS
def test_parallel_steps_that_stream_and_fail_replay(log, server, model, effects, form):
    from langgraph.graph import StateGraph

    def talk(state):
        return {"notes": [model.invoke("Talk.").content]}

    def fail(state):
        raise ValueError(state["notes"][0])

    server.respond = script("Hello there.")
    builder = StateGraph(State).add_node(fail)
    for name in "abc":
        builder.add_node(name, talk).set_entry_point(name)
    graph = builder.add_edge(list("abc"), "fail").compile()
    options = {"stream_mode": ["messages", "updates"], "version": "v2"}

    def program():
        with pytest.raises(ValueError, match="Hello there") as raised:
            invoke(form, graph, {"notes": []}, **options)
        return raised.value.args

    assert len(round_trip(program, effects)[1].select("llm")) == 3


@FORMS
@pytest.mark.parametrize("channel", ["delta", "transcript"])
def test_a_channel_that_is_stored_in_pieces_replays(log, form, channel):
    from langchain_core.messages import AIMessage
    from langgraph.channels.delta import DeltaChannel
    from langgraph.channels.transcript import TranscriptChannel
    from langgraph.graph import StateGraph

    def extend(state, writes):
        return [*state, *(message for write in writes for message in write)]

    kind = DeltaChannel(extend) if channel == "delta" else TranscriptChannel(list)
    builder = StateGraph(TypedDict("Talk", {"messages": Annotated[list, kind]}))
    builder.add_node("count", lambda state: {"messages": [AIMessage(str(len(state["messages"])))]})
    graph = builder.set_entry_point("count").compile(checkpointer=saver())

    def turn():
        result = invoke(form, graph, {"messages": [AIMessage("Count.")]}, THREAD)
        return result, graph.get_state(THREAD).values

    def program():
        with playhead.run("turn"):
            return turn()

    for _ in range(3):
        result = program()
        assert replayed(program) == result
    assert result[0]["messages"][-1].content == "5"
    # After the run, the earlier pieces are in no node, and are not made up.
    turn()
    assert "state:checkpoint" in divergence(turn)


@FORMS
def test_parallel_tools_stream_in_the_recorded_order(log, server, model, form):
    import threading

    from langchain.tools import ToolRuntime, tool

    together = threading.Barrier(2, timeout=10)

    @tool
    def count(name: str, runtime: ToolRuntime) -> str:
        """Count aloud."""
        for number in range(3):
            runtime.stream_writer(f"{name}{number}")
            together.wait()
        return name

    server.respond = script(calls(("count", {"name": "a"}), ("count", {"name": "b"})), "Done.")
    agent = agent_of(model, [count])
    said = invoke(form, agent, QUESTION, stream_mode="custom")
    again = replayed(lambda: invoke(form, agent, QUESTION, stream_mode="custom"))
    assert [each[1] for each in again] == [each[1] for each in said] == list("001122")
    assert sorted(
        replayed(lambda: invoke(form, agent, QUESTION, stream_mode="custom"), live="tool")
    ) == sorted(said)


def test_an_async_tool_that_streams_and_then_raises_does_both_again(log, effects):
    from langchain_core.tools import tool
    from langgraph.config import get_stream_writer

    @tool
    async def fetch(text: str) -> str:
        """Try."""
        effects.append(text)
        get_stream_writer()("trying")
        raise ConnectionError("down")

    async def step(state):
        with pytest.raises(ConnectionError):
            await fetch.ainvoke("a")

    def program():
        return invoke("async", line(step), {"notes": []}, stream_mode="custom")

    assert round_trip(program, effects)[0] == ["trying"]
    assert replayed(program, live="tool:fetch") == ["trying"]


def test_a_step_that_times_out_does_so_again(log, effects):
    from langchain_core.tools import tool
    from langgraph.errors import NodeTimeoutError
    from langgraph.graph import StateGraph

    @tool
    async def hang(text: str) -> str:
        """Never answer."""
        effects.append(text)
        await asyncio.Event().wait()

    async def step(state):
        await hang.ainvoke("a")

    graph = StateGraph(State).add_node(step, timeout=0.3).set_entry_point("step").compile()

    def program():
        with pytest.raises(NodeTimeoutError) as raised:
            invoke("async", graph, {"notes": []}, stream_mode="custom")
        return raised.value.node

    program()
    assert replayed(program) == "step"
    assert effects == ["a"]
