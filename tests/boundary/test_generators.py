import asyncio
import contextlib
import gc
import logging

import pytest

import playhead
from tests.support.replays import divergence, replayed

produced = []


@pytest.fixture(autouse=True)
def _forget():
    produced.clear()


@playhead.llm
def words(fail_after=None):
    for number in range(5):
        if number == fail_after:
            raise ConnectionError("dropped")
        produced.append(number)
        yield f"w{number}"
    return "the end"


@playhead.llm
async def words_async(fail_after=None):
    try:
        for number in range(5):
            await asyncio.sleep(0)
            if number == fail_after:
                raise ConnectionError("dropped")
            produced.append(number)
            yield f"w{number}"
    finally:
        await asyncio.sleep(0)


def test_items_pass_through_one_at_a_time(log):
    stream = words()
    assert produced == []
    assert (next(stream), produced) == ("w0", [0])
    assert (next(stream), produced) == ("w1", [0, 1])


def test_a_generator_replays_its_items_and_its_return_value(log):
    @playhead.agent
    def agent():
        def relay():
            yield (yield from words())

        return list(relay())

    recorded = agent()
    assert recorded[-1] == "the end"
    assert playhead.load("last").select("llm")[0].chunks == recorded[:-1]
    produced.clear()
    assert replayed(agent) == recorded
    assert produced == []


@pytest.mark.parametrize("leaving", ["break", "close", "drop", "keep"])
@pytest.mark.parametrize("count", [0, 1])
def test_a_stream_left_early_is_one_partial_node_that_replays(log, leaving, count):
    kept = []

    @playhead.agent
    def agent():
        stream = words()
        seen = [next(stream) for _ in range(count)]
        if leaving == "close":
            stream.close()
        elif leaving == "drop":
            del stream
        elif leaving == "keep":
            kept.append(stream)
        return seen

    recorded = agent()
    if count == 0:
        kept.clear()  # An unread stream keeps its run open for as long as it is held.
    [node] = playhead.load("last").select("llm")
    assert node.partial
    assert node.chunks == recorded
    assert replayed(agent) == recorded


def test_an_error_in_mid_stream_comes_after_the_same_items(log):
    @playhead.agent
    async def agent():
        seen = []
        with contextlib.suppress(ConnectionError):
            seen.extend(words(3))
        with pytest.raises(ConnectionError, match="dropped"):  # noqa: PT012
            async for word in words_async(3):
                seen.append(word)
        return seen

    assert asyncio.run(agent()) == ["w0", "w1", "w2"] * 2
    assert replayed(lambda: asyncio.run(agent())) == ["w0", "w1", "w2"] * 2


def test_reading_more_or_less_than_was_recorded_diverges(log):
    @playhead.agent(exclude="count")
    def agent(count):
        stream = words()
        for _ in range(count):
            next(stream)

    agent(2)
    assert "further into this stream than the 2 chunks" in divergence(lambda: agent(3))
    assert "read 1 chunks of it. In the recording it read 2" in divergence(lambda: agent(1))


def test_an_unread_stream_that_an_agent_returns_stays_in_its_run(log):
    @playhead.agent
    def agent():
        return {"answer": words()}

    stream = agent()["answer"]
    assert playhead.load("last").status == "incomplete"
    assert len(list(stream)) == 5
    recording = playhead.load("last")
    assert recording.status == "ok"
    assert len(recording.select("llm")[0].chunks) == 5
    assert replayed(lambda: list(agent()["answer"])) == ["w0", "w1", "w2", "w3", "w4"]


def test_a_streaming_agent_does_not_take_in_its_readers_calls(log):
    look = playhead.tool(lambda word: word, name="look")

    @playhead.step
    def relay():
        yield from words()

    @playhead.agent
    def agent():
        return [look(word) for word in relay()]

    agent()
    recording = playhead.load("last")
    assert {node.parent_id for node in recording.select("tool")} == {recording.root.id}
    assert recording.select("llm")[0].parent_id == recording.select("step")[0].id
    assert len(replayed(agent)) == 5


def test_values_sent_into_a_generator_are_matched(log):
    @playhead.tool
    def totals():
        total = 0
        while True:
            total += yield total

    @playhead.agent(exclude="amount")
    def agent(amount):
        running = totals()
        return [next(running), running.send(2), running.send(amount)]

    assert agent(3) == [0, 2, 5]
    assert replayed(lambda: agent(3)) == [0, 2, 5]
    assert "was sent another value" in divergence(lambda: agent(4))


def test_a_context_manager_made_of_a_tool_passes_errors_on(log):
    @contextlib.contextmanager
    @playhead.tool
    def session():
        yield "open"

    @playhead.agent
    def agent():
        with pytest.raises(KeyError), session() as state:
            raise KeyError(state)

    agent()
    replayed(agent)


@pytest.mark.parametrize("closer", ["another task", "the loop"])
def test_an_async_generator_is_closed_from_elsewhere_without_a_complaint(log, caplog, closer):
    after = playhead.tool(lambda: None, name="after")
    kept = []

    @playhead.agent
    async def agent():
        kept.append(stream := words_async())
        first = await anext(stream)
        if closer == "another task":
            await asyncio.create_task(stream.aclose())
        after()
        return first

    with caplog.at_level(logging.WARNING):
        assert asyncio.run(agent()) == "w0"
        recording = playhead.load("last")
        assert replayed(lambda: asyncio.run(agent())) == "w0"
        kept.clear()
        gc.collect()
    assert caplog.records == []
    assert [node.parent_id for node in recording.nodes[1:]] == [recording.root.id] * 2


def test_run_reads_a_streaming_agent_as_far_as_it_was_read(log):
    @playhead.agent
    async def agent(prefix):
        async for word in words_async():
            yield prefix + word

    async def two():
        async with contextlib.aclosing(agent(">")) as stream:
            return [await anext(stream), await anext(stream)]

    assert asyncio.run(two()) == [">w0", ">w1"]
    assert playhead.replay("last").run() == [">w0", ">w1"]


def test_a_stream_that_a_tool_reads_replays_though_the_stub_reads_nothing(log):
    speak = playhead.tool(lambda stream: " ".join(stream), name="speak")
    agent = playhead.agent(lambda: speak(words()), name="agent")
    recorded = agent()
    assert replayed(agent) == recorded == "w0 w1 w2 w3 w4"
