"""Requests and replies of every shape, through every client."""

import gzip
import json
import threading
import zlib

import brotli
import pytest

import playhead
from playhead.recorder.capture import compression
from playhead_exporter.log import Log
from tests.integrations.clients import exchanges, round_trip
from tests.support.replays import divergence, replayed
from tests.support.server import Reply, chat

JSON = {"Content-Type": "application/json"}
QUESTION = json.dumps({"model": "gpt-4o", "messages": [{"role": "user", "content": "Hi"}]}).encode()
BINARY = bytes(range(256)) * 200
ENCODERS = {
    "gzip": gzip.compress,
    "deflate": zlib.compress,
    "br": brotli.compress,
    "zstd": lambda data: compression.compress("zstd", data),
}


def test_a_get_and_a_post_are_a_node_each(client, server):
    server.respond = lambda request: Reply(request.body or b"page", 201, {"X-Served-By": "a"})

    async def scenario(http):
        page = await http.open("GET", f"{server.url}/page?q=1")
        posted = await http.fetch("POST", f"{server.url}/notes", body=b'{"a": 1}', headers=JSON)
        return page.headers["x-served-by"], await page.read(), posted

    assert round_trip(client.program(scenario), server) == ("a", b"page", (201, b'{"a": 1}'))
    get, post = exchanges()
    assert (get.kind, get.name) == ("http", f"GET 127.0.0.1:{server.port}/page")
    assert (get.input["query"], post.input["body"]) == ({"q": "1"}, {"a": 1})
    assert [(node.state, node.partial) for node in (get, post)] == [("returned", False)] * 2


@pytest.mark.parametrize(("status", "arrives"), [(303, b"GET "), (307, b"POST note")])
def test_each_hop_of_a_redirect_is_a_node(client, server, status, arrives):
    def respond(request):
        if request.path == "/old":
            return Reply(b"moved", status, {"Location": "/new"})
        return request.method.encode() + b" " + request.body

    server.respond = respond
    program = client.program(lambda http: http.fetch("POST", f"{server.url}/old", body=b"note"))

    assert round_trip(program, server) == (200, arrives)
    assert [node.output["status"] for node in exchanges()] == [status, 200]


@pytest.mark.parametrize("encoding", ENCODERS)
def test_a_compressed_reply_gives_the_same_json_with_headers_that_fit(client, server, encoding):
    if (client.switch, encoding) == ("httpx", "zstd"):
        pytest.importorskip("zstandard")
    text = json.dumps({"words": ["word"] * 500}).encode()
    server.respond = lambda _: Reply(
        ENCODERS[encoding](text), headers={"Content-Encoding": encoding}
    )
    headers = []

    async def scenario(http):
        reply = await http.open("GET", server.url)
        headers.append(reply.headers)
        return await reply.read()

    assert round_trip(client.program(scenario), server) == text
    assert exchanges()[0].body == text
    recorded, served = headers
    assert recorded["content-encoding"] == encoding
    assert (served.get("content-encoding"), served["content-length"]) == (None, str(len(text)))


def test_binary_bodies_come_back_byte_for_byte(client, server):
    server.respond = lambda request: request.body[::-1]
    program = client.program(lambda http: http.fetch("PUT", server.url, body=BINARY))

    assert round_trip(program, server) == (200, BINARY[::-1])
    assert exchanges()[0].input["body"] == BINARY


@pytest.mark.parametrize(("method", "status", "length"), [("HEAD", 200, 5), ("DELETE", 204, 0)])
def test_a_reply_without_a_body_is_whole(client, server, method, status, length):
    server.respond = lambda _: Reply(b"x" * length, status)

    async def scenario(http):
        reply = await http.open(method, server.url)
        return reply.status, reply.headers["content-length"], await reply.read()

    assert round_trip(client.program(scenario), server) == (status, str(length), b"")
    assert not exchanges()[0].partial


@pytest.mark.parametrize("source", ["file", "generator"])
def test_a_streamed_upload_arrives_whole_and_is_matched(client, server, tmp_path, source):
    path = tmp_path / "upload"
    path.write_bytes(BINARY)
    server.respond = lambda request: str(len(request.body))

    async def scenario(http):
        with path.open("rb") as file:
            body = file if source == "file" else http.stream_of(iter(lambda: file.read(999), b""))
            return await http.fetch("PUT", server.url, body=body)

    program = client.program(scenario)
    assert round_trip(program, server) == (200, b"51200")
    assert server.requests[0].body == exchanges()[0].input["body"] == BINARY
    path.write_bytes(b"another")
    assert "body" in divergence(program)


def test_an_upload_is_sent_while_it_is_still_being_made(client, server, monkeypatch):
    arrived = threading.Event()
    handler = server._http.RequestHandlerClass
    read_body = handler._read_body

    def on_first_bytes(self):
        self.rfile.peek(1)
        arrived.set()
        return read_body(self)

    def pieces():
        yield b"first"
        assert arrived.wait(30)
        yield b"second"

    monkeypatch.setattr(handler, "_read_body", on_first_bytes)
    client.program(lambda http: http.fetch("PUT", server.url, body=http.stream_of(pieces())))()

    assert server.requests[0].body == b"firstsecond"


def test_a_tool_that_feeds_an_upload_is_stubbed_like_any_other(client, server):
    looked_up = []

    @playhead.tool
    def look_up(number):
        looked_up.append(number)
        return b"row %d" % number

    def scenario(http):
        return http.fetch("PUT", server.url, body=http.stream_of(look_up(n) for n in range(2)))

    round_trip(client.program(scenario), server)

    assert looked_up == [0, 1]


def test_the_same_multipart_upload_matches_and_another_file_does_not(client, server):
    files = [b"\xff first file"]
    program = client.program(lambda http: http.fetch("POST", server.url, file=files[-1]))

    assert round_trip(program, server) == replayed(program)
    assert exchanges()[0].input["body"]["file"]["content"] == files[0]
    files.append(b"\xff other file")
    assert "body.file.content" in divergence(program)


def test_the_order_of_a_query_and_of_keys_does_not_count(client, server):
    def program(query, body):
        url = f"{server.url}/?{query}"
        return client.program(lambda http: http.fetch("POST", url, body=body, headers=JSON))

    recorded = program("a=1&b=2", b'{"x": 1, "y": 2}')()
    server.stop()

    assert replayed(program("b=2&a=1", b'{"y":2,"x":1}')) == recorded
    assert "query.a" in divergence(program("a=3&b=2", b'{"x": 1, "y": 2}'))


@pytest.mark.parametrize(("path", "kind"), [("/v1/chat/completions", "llm"), ("/search", "http")])
def test_the_host_counts_unless_the_call_is_a_models(client, server, path, kind):
    def program(url):
        return client.program(
            lambda http: http.fetch("POST", url + path, body=QUESTION, headers=JSON)
        )

    recorded = program(server.url)()
    server.stop()

    assert exchanges()[0].kind == kind
    elsewhere = program(f"http://localhost:{server.port}")
    if kind == "llm":
        assert replayed(elsewhere) == recorded
    else:
        assert "localhost" in divergence(elsewhere)


def test_a_live_exchange_reaches_the_server_with_its_upload(client, server):
    server.respond = lambda request: b"%d %s" % (len(server.requests), request.body)
    seen = []

    async def scenario(http):
        seen.append(await http.fetch("PUT", f"{server.url}/a", body=http.stream_of(iter([b"a"]))))
        seen.append(await http.fetch("PUT", f"{server.url}/b", body=b"b"))

    program = client.program(scenario)
    program()
    with playhead.replay("last", live="http#1") as replay:
        program()

    assert [body for _, body in seen] == [b"1 a", b"2 b", b"3 a", b"2 b"]
    assert [node.source for node in replay.result.select("http")] == ["live", "recorded"]


def test_no_stored_byte_holds_a_key_or_a_cookie(client, server, log):
    secrets = ["hEaDeR7f3a9c1e5b2d8046", "qUeRy91c4e7a0b3d6f258", "cOoKiE5d0b8e2a7c4f1936"]
    echo = gzip.compress(json.dumps({"you sent": secrets[0], "canary": "still-here"}).encode())
    cookie = {"Set-Cookie": f"session={secrets[2]}; Path=/", "Content-Encoding": "gzip"}
    server.respond = lambda _: Reply(echo, headers=cookie)

    async def scenario(http):
        for _ in range(2):
            url = f"{server.url}/?api_key={secrets[1]}"
            await http.fetch("GET", url, headers={"X-Api-Key": secrets[0]})

    round_trip(client.program(scenario), server)

    stored = b"".join(file.read_bytes() for file in log.rglob("*") if file.is_file())
    opened = Log.open(log)
    stored += b"".join(opened.read(opened.resolve("last")).bodies)
    assert b"still-here" in stored
    assert [secret for secret in secrets if secret.encode() in stored] == []


def test_outside_a_run_only_a_model_call_is_recorded(client, server):
    async def call(path, **options):
        async with client() as http:
            return await http.fetch("POST", server.url + path, headers=JSON, **options)

    client.run(call("/v1/chat/completions", body=QUESTION))
    status, body = client.run(call("/search", file=b"content"))
    playhead.flush()

    assert (status, json.loads(body)) == (200, chat())
    assert [node.kind for node in playhead.load("last").nodes] == ["llm"]


def test_a_client_that_is_switched_off_is_refused_in_replay(client, server, monkeypatch):
    program = client.program(lambda http: http.fetch("GET", server.url))
    monkeypatch.setenv("PLAYHEAD_DISABLE", client.switch)
    playhead.init(disable=[client.switch])
    program()

    assert exchanges() == []
    assert f"127.0.0.1:{server.port}" in divergence(program)
    assert len(server.requests) == 1
