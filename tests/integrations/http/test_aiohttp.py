"""What is particular to aiohttp."""

import asyncio
import gzip
import itertools
import json

import aiohttp
import httpx
import pytest
import uvloop
from aiohttp import web

import playhead
from tests.integrations.clients import Aiohttp, exchanges, noting, round_trip, unhooked
from tests.support.replays import divergence, replayed
from tests.support.server import HangUp, Reply

pytestmark = pytest.mark.usefixtures("log")

LINES = [b"line %d\n" % number for number in range(3)] + [b"no newline"]
TEXT = b"".join(LINES)


def program(scenario):
    return Aiohttp.program(lambda http: scenario(http.session))


async def collect(pieces):
    return [piece async for piece in pieces]


async def whole(got):
    return [await got.read()]


async def until_at_eof(got):
    pieces = []
    while not got.content.at_eof():
        pieces.append(await got.content.read(5))
    return [piece for piece in pieces if piece]


async def by_chunks(got):
    return [data async for data, _ in got.content.iter_chunks() if data]


async def mixed(got):
    content = got.content
    return [await content.readexactly(9), await content.readuntil(b"2"), await content.read()]


async def without_waiting(got):
    await got.content.wait_eof()
    return [got.content.read_nowait(4), got.content.read_nowait()]


READS = {
    "read": whole,
    "lines": lambda got: collect(got.content),
    "iter_any": lambda got: collect(got.content.iter_any()),
    "iter_chunked": lambda got: collect(got.content.iter_chunked(5)),
    "iter_chunks": by_chunks,
    "at_eof": until_at_eof,
    "mixed": mixed,
    "read_nowait": without_waiting,
}


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize("read", READS)
def test_each_way_of_reading_gives_the_same_pieces(server, chunked, read):
    async def scenario(session):
        async with session.get(server.url) as got:
            return await READS[read](got)

    server.respond = lambda _: Reply(iter(LINES) if chunked else TEXT)

    assert b"".join(round_trip(program(scenario), server)) == TEXT
    assert [(node.body, node.partial) for node in exchanges()] == [(TEXT, False)]


@pytest.mark.filterwarnings("ignore:unread_data")
def test_a_multipart_reply_is_stored_once_though_its_reader_puts_bytes_back(server):
    body = b"--b\r\n\r\none\r\n--b\r\n\r\ntwo\r\n--b--\r\n"
    server.respond = lambda _: Reply(body, headers={"Content-Type": "multipart/mixed; boundary=b"})

    async def scenario(session):
        async with session.get(server.url) as got:
            return [await part.text() async for part in aiohttp.MultipartReader.from_response(got)]

    assert round_trip(program(scenario), server) == ["one", "two"]
    assert exchanges()[0].body == body


def test_a_response_looks_as_it_does_without_playhead(server):
    def respond(request):
        if request.path == "/old":
            return Reply(status=302, headers={"Location": "/new", "Set-Cookie": "visitor=a1b2c3d4"})
        return Reply({"a": 1}, headers={"X-Twice": ["a", "b"]})

    async def look(session):
        got = await session.get(f"{server.url}/old")
        types = type(got) is aiohttp.ClientResponse, isinstance(got.content, aiohttp.StreamReader)
        head = got.status, got.reason, tuple(got.version), got.raw_headers, got.url.path
        cookies = [cookie.key for cookie in session.cookie_jar], list(got.history[0].cookies)
        return types, head, cookies, await got.json(), got.closed, got.content.at_eof()

    server.respond = respond
    with unhooked("aiohttp"):
        bare = program(look)()

    assert round_trip(program(look), server) == bare


def test_a_session_from_before_init_is_recorded_below_its_own_middleware(server):
    async def sign(request, handler):
        request.url = request.url.with_query(signed="yes")
        return await handler(request)

    @playhead.agent(exclude=["session"])
    async def fetch(session):
        return (await session.head(server.url)).status

    async def main():
        playhead.init(disable=["aiohttp"])
        async with aiohttp.ClientSession(middlewares=[sign]) as session:
            playhead.init()
            return await fetch(session)

    assert asyncio.run(main()) == 200
    assert exchanges()[0].input["query"] == {"signed": "yes"}


def test_raise_for_status_raises_the_same_error(server):
    server.respond = lambda _: Reply(b"gone", 404)

    async def scenario(session):
        seen = []
        with noting(aiohttp.ClientResponseError, seen):
            await session.get(server.url, raise_for_status=True)
        return seen

    assert "404, message='Not Found'" in round_trip(program(scenario), server)[0]


def test_its_own_second_try_after_a_hang_up_is_a_node(server):
    def respond(request):
        if len(server.requests) == 1:
            raise HangUp
        return b"done"

    server.respond = respond

    assert round_trip(Aiohttp.program(lambda http: http.fetch("GET", server.url)), server)
    assert [node.state for node in exchanges()] == ["raised", "returned"]


def stalling(server, hold, where):
    def body():
        yield b"start"
        hold()
        yield b"rest"

    server.respond = lambda _: hold() if where == "head" else Reply(body())


@pytest.mark.timeout(60)
@pytest.mark.parametrize("where", ["head", "body"])
@pytest.mark.parametrize("limit", ["total", "sock_read"])
def test_a_timeout_replays_as_the_same_error_without_the_wait(server, hold, where, limit):
    def waiting(seconds):
        async def scenario(session):
            seen = []
            with noting(TimeoutError, seen):
                timeout = aiohttp.ClientTimeout(**{limit: seconds})
                await (await session.get(server.url, timeout=timeout)).read()
            return seen, asyncio.current_task().cancelling()

        return program(scenario)

    stalling(server, hold, where)
    recorded = waiting(0.2)()
    server.stop()

    assert replayed(waiting(0.2)) == replayed(waiting(3600)) == recorded
    assert exchanges()[0].state == "raised"


@pytest.mark.parametrize("where", ["head", "body"])
def test_a_cancelled_request_is_cancelled_again(server, hold, where):
    async def scenario(session):
        try:
            async with asyncio.timeout(0.2), session.get(server.url) as got:
                return await got.read()
        except TimeoutError:
            return "fallback"

    stalling(server, hold, where)

    assert round_trip(program(scenario), server) == "fallback"
    assert exchanges()[0].state == "cancelled"


def test_a_stream_goes_on_after_a_read_is_cancelled(server, hold):
    async def scenario(session):
        async with session.get(server.url) as got:
            first = await got.content.readany()
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(got.content.readany(), 0.05)
            nothing = got.content.read_nowait()
            hold.release()
            return first, nothing, await got.read()

    stalling(server, hold, "body")

    assert round_trip(program(scenario), server) == (b"start", b"", b"rest")


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
def test_identical_requests_at_once_each_get_their_own_answer(server, run):
    answers = itertools.count()
    server.respond = lambda _: Reply(iter([b"answer ", b"%d" % next(answers)]))

    @playhead.agent
    async def fan_out():
        async with Aiohttp() as http:
            return await asyncio.gather(*(http.fetch("GET", server.url) for _ in range(8)))

    assert len(set(round_trip(lambda: run(fan_out()), server))) == 8


def test_a_compressed_upload_is_matched_on_its_content(server):
    async def scenario(session):
        return (await session.post(server.url, json={"a": 1}, compress="gzip")).status

    round_trip(program(scenario), server)

    assert json.loads(gzip.decompress(server.requests[0].body)) == exchanges()[0].input["body"]


def test_a_reply_that_is_not_to_be_decompressed_keeps_its_bytes(server):
    body = gzip.compress(TEXT)
    server.respond = lambda _: Reply(body, headers={"Content-Encoding": "gzip"})

    async def scenario(session):
        got = await session.get(server.url, auto_decompress=False)
        return got.headers["Content-Encoding"], await got.read()

    assert round_trip(program(scenario), server) == ("gzip", body)


def test_a_download_piped_into_an_upload_is_two_nodes(server):
    server.respond = lambda request: Reply(iter(LINES)) if request.method == "GET" else request.body

    async def scenario(session):
        async with session.get(server.url) as source:
            return await (await session.put(server.url, data=source.content)).read()

    assert round_trip(program(scenario), server) == TEXT
    assert [node.body for node in exchanges()] == [TEXT, TEXT]


def test_a_websocket_passes_in_recording_and_is_refused_in_replay():
    async def echo(request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        await socket.send_str(await socket.receive_str())
        await socket.close()
        return socket

    @playhead.agent
    async def talk(url):
        async with aiohttp.ClientSession() as session, session.ws_connect(url) as socket:
            await socket.send_str("hello")
            return await socket.receive_str()

    async def record():
        runner = web.ServerRunner(web.Server(echo))
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        url = f"http://127.0.0.1:{runner.addresses[0][1]}"
        try:
            return url, await talk(url)
        finally:
            await runner.cleanup()

    url, answer = asyncio.run(record())

    assert (answer, exchanges()) == ("hello", [])
    assert url.removeprefix("http://") in divergence(lambda: asyncio.run(talk(url)))


def test_httpx_on_an_aiohttp_transport_is_one_node(server):
    class Transport(httpx.AsyncBaseTransport):
        async def handle_async_request(self, request):
            async with aiohttp.request(request.method, str(request.url)) as got:
                return httpx.Response(got.status, content=await got.read())

    async def scenario(_):
        async with httpx.AsyncClient(transport=Transport()) as client:
            return (await client.get(server.url)).content

    server.respond = lambda _: TEXT

    assert round_trip(program(scenario), server) == TEXT
    assert len(exchanges()) == 1
