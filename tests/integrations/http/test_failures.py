"""A failed exchange replays as the client's own error, with the same text."""

import pytest

import playhead
from tests.integrations.clients import described, exchanges, noting, round_trip
from tests.support.server import HangUp, Reply


def failing(client, url, **options):
    async def scenario(http):
        seen = []
        with noting(http.errors, seen):
            await http.fetch("POST", url, body=b"question", **options)
        return seen

    return client.program(scenario)


def test_a_refused_connection(client, server):
    server.stop()

    round_trip(failing(client, server.url), server)

    assert [node.state for node in exchanges()] == ["raised"]


def test_a_hang_up_without_a_reply(client, server):
    def hang_up(request):
        raise HangUp

    server.respond = hang_up

    round_trip(failing(client, server.url), server)

    assert [node.state for node in exchanges()] == ["raised"]


def test_a_read_timeout(client, server, hold):
    server.respond = lambda _: hold()

    [error] = round_trip(failing(client, server.url, timeout=0.05), server)

    assert "timeout" in error.lower()


def test_a_body_shorter_than_promised(client, server):
    server.respond = lambda _: Reply(b"half", headers={"Content-Length": 8, "Connection": "close"})

    round_trip(failing(client, server.url), server)

    assert [(node.state, node.partial) for node in exchanges()] == [("raised", True)]


def test_a_body_that_does_not_decompress(client, server):
    server.respond = lambda _: Reply(iter([b"not gzip"]), headers={"Content-Encoding": "gzip"})

    [error] = round_trip(failing(client, server.url), server)

    assert "decod" in error.lower()


def test_an_error_that_ends_the_agent(client, server):
    server.stop()
    program = client.program(lambda http: http.fetch("GET", server.url))

    with pytest.raises(Exception, match=r"(?i)connect") as recorded:
        program()
    with playhead.replay("last") as replay, pytest.raises(recorded.type) as served:
        program()

    assert described(served.value) == described(recorded.value)
    assert replay.result.digest == replay.recording.digest is not None


def test_an_upload_whose_source_fails(client, server):
    def pieces():
        yield b"first"
        raise LookupError("no second piece")

    async def scenario(http):
        seen = []
        with noting((LookupError, http.errors), seen):
            await http.fetch("PUT", server.url, body=http.stream_of(pieces()))
        return seen

    server._http.handle_error = lambda *_: None  # It is left with half a request.
    [error] = round_trip(client.program(scenario), server)

    assert "no second piece" in error


def test_an_upload_that_was_never_sent(client, server):
    server.stop()

    async def scenario(http):
        seen = []
        with noting(http.errors, seen):
            await http.fetch("PUT", server.url, body=http.stream_of(iter([b"unsent"])))
        return seen

    round_trip(client.program(scenario), server)

    assert exchanges()[0].input["body"] == "[upload not finished]"
