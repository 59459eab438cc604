"""Streamed replies, through every client."""

import queue

import pytest

import playhead
from tests.integrations.clients import exchanges, noting, round_trip
from tests.support.replays import divergence
from tests.support.server import HangUp, event_stream

EVENTS = [b"data: %d\n\n" % number for number in range(5)]


@pytest.fixture
def ask(server):
    """After each event the server waits: `ask()` gets the next, and `ask(False)` a hang-up."""
    asked = queue.SimpleQueue()

    def events():
        for event in EVENTS:
            yield event
            if not asked.get(timeout=120):
                raise HangUp

    server.respond = lambda _: event_stream(events())
    yield lambda more=True: asked.put(more)
    asked.put(False)


def test_each_event_reaches_the_caller_while_the_server_holds_back_the_next(client, server, ask):
    async def scenario(http):
        reply, seen = await http.open("GET", server.url), []
        while chunk := await reply.chunk():
            seen.append(chunk)
            ask()
        return seen

    assert round_trip(client.program(scenario), server) == EVENTS
    assert [(node.chunks, node.partial) for node in exchanges()] == [(EVENTS, False)]


def test_three_chunks_and_a_drop_replay_as_the_same_three_and_the_same_error(client, server, ask):
    async def scenario(http):
        reply, seen = await http.open("GET", server.url), []
        with noting(http.errors, seen):
            while chunk := await reply.chunk():
                seen.append(chunk)
                ask(len(seen) < 3)
        return seen

    assert round_trip(client.program(scenario), server)[:-1] == EVENTS[:3]
    assert [(node.chunks, node.state) for node in exchanges()] == [(EVENTS[:3], "raised")]


@pytest.mark.parametrize("count", [0, 1])
@pytest.mark.parametrize("then", ["close", "drop", "keep"])
def test_a_stream_that_is_left_early_is_one_partial_node(client, server, ask, count, then):
    kept = []

    async def scenario(http):
        reply = await http.open("GET", server.url)
        seen = [await reply.chunk() for _ in range(count)]
        if then == "close":
            await reply.close()
        elif then == "keep" and count:  # One that is kept unread would hold its run open.
            kept.append(reply)
        return seen

    assert round_trip(client.program(scenario), server) == EVENTS[:count]
    assert [(node.chunks, node.partial) for node in exchanges()] == [(EVENTS[:count], True)]


def test_reading_further_than_was_recorded_is_a_divergence(client, server, ask):
    def reading(count):
        async def scenario(http):
            reply = await http.open("GET", server.url)
            for _ in range(count):
                await reply.chunk()
            await reply.close()

        return client.program(scenario)

    reading(1)()

    assert "reads further" in divergence(reading(2))


def test_a_stream_that_an_agent_returns_unread_is_recorded_as_it_is_read(client, server):
    server.respond = lambda _: event_stream(EVENTS)

    @playhead.agent(exclude=["http"])
    async def start(http):
        return await http.open("GET", server.url)

    async def main():
        async with client() as http:
            return await (await start(http)).read()

    assert round_trip(lambda: client.run(main()), server) == b"".join(EVENTS)
    assert [(node.body, node.partial) for node in exchanges()] == [(b"".join(EVENTS), False)]
