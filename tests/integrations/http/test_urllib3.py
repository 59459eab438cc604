"""What is particular to urllib3 and requests."""

import gzip
import io
import json

import pytest
import requests
import urllib3

import playhead
from tests.integrations.clients import exchanges, noting, round_trip, unhooked
from tests.integrations.tls import proxy_to, secure
from tests.support.replays import replayed
from tests.support.server import HangUp, Reply

pytestmark = pytest.mark.usefixtures("log")

LINES = [b"line %d\n" % number for number in range(4)]
TEXT = b"".join(LINES)
FRAMINGS = {
    "length": lambda: Reply(TEXT),
    "chunked": lambda: Reply(iter(LINES)),
    "gzip": lambda: Reply(gzip.compress(TEXT), headers={"Content-Encoding": "gzip"}),
}
READS = {
    "data": lambda got: got.data,
    "read": lambda got: b"".join(iter(lambda: got.read(5), b"")),
    "read1": lambda got: b"".join(iter(got.read1, b"")),
    "stream": lambda got: b"".join(got.stream(5, decode_content=True)),
    "lines": lambda got: b"".join(got),
    "buffered": lambda got: io.BufferedReader(got).read(),
    "part, then the rest": lambda got: got.read(3) + got.read(),
}


def agent(function):
    return playhead.agent(name="agent")(function)


@pytest.mark.parametrize("framing", FRAMINGS)
@pytest.mark.parametrize("read", READS)
def test_each_way_of_reading_gives_the_whole_body(server, framing, read):
    server.respond = lambda _: FRAMINGS[framing]()
    program = agent(lambda: READS[read](urllib3.request("GET", server.url, preload_content=False)))

    assert round_trip(program, server) == TEXT
    assert [(node.body, node.partial) for node in exchanges()] == [(TEXT, False)]


def test_chunks_keep_their_edges(server):
    server.respond = lambda _: Reply(iter(LINES))
    program = agent(
        lambda: list(urllib3.request("GET", server.url, preload_content=False).read_chunked())
    )

    assert round_trip(program, server) == LINES


def test_iter_lines_has_a_line_while_the_server_holds_the_connection(server, hold):
    def lines():
        yield LINES[0]
        hold()

    @agent
    def program():
        for line in requests.get(server.url, stream=True, timeout=30).iter_lines():
            return line

    server.respond = lambda _: Reply(lines())

    assert round_trip(program, server) == b"line 0"


def test_a_response_looks_as_it_does_without_playhead(server):
    server.respond = lambda _: Reply(TEXT, headers={"X-Twice": ["a", "b"]})

    def look():
        got = urllib3.PoolManager().request("GET", f"{server.url}/page")
        types = [type(each).__name__ for each in (got, got._fp, got._original_response)]
        head = got.status, got.reason, got.version, got.headers.getlist("x-twice"), got.url
        return types, sorted(vars(got)), head, got.data, got.closed, got.tell(), got.connection

    with unhooked("urllib3"):
        bare = look()

    assert round_trip(agent(look), server) == bare


@pytest.mark.parametrize("secret", ["", "sk-" + "a1B2" * 12])
def test_a_raw_read_still_has_its_compression(server, secret):
    body = gzip.compress(json.dumps({"note": "kept", "api_key": secret}).encode())
    server.respond = lambda _: Reply(body, headers={"Content-Encoding": "gzip"})

    @agent
    def program():
        return json.load(gzip.GzipFile(fileobj=requests.get(server.url, stream=True).raw))["note"]

    assert round_trip(program, server) == "kept"
    stored = exchanges()[0].body
    assert b"a1B2" not in gzip.decompress(stored)
    assert (stored == body) == (not secret)


def test_a_peek_at_a_body_that_ends_with_its_connection(server, monkeypatch):
    def send(self, reply):
        self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\nshort")
        self.close_connection = True

    monkeypatch.setattr(server._http.RequestHandlerClass, "_send", send)
    program = agent(lambda: requests.get(server.url, stream=True).raw.read(1024))

    assert round_trip(program, server) == b"short"


def test_a_pool_of_one_gets_its_connection_back(server):
    server.respond = lambda _: TEXT

    @agent
    def program():
        pool = urllib3.HTTPConnectionPool("127.0.0.1", server.port, maxsize=1, block=True)
        preloaded = pool.request("GET", "/", pool_timeout=0).data
        read = pool.request("GET", "/", pool_timeout=0, preload_content=False).read()
        drained = pool.request("GET", "/", pool_timeout=0, preload_content=False)
        drained.drain_conn()
        drained.release_conn()
        return preloaded, read, pool.pool.qsize(), pool.num_connections

    assert round_trip(program, server) == (TEXT, TEXT, 1, 1)


def test_a_session_keeps_the_cookie_it_is_given(server):
    server.respond = lambda _: Reply(headers={"Set-Cookie": "visitor=a1b2c3d4e5f6; Path=/"})

    @agent
    def program():
        with requests.Session() as session:
            session.get(server.url)
            return session.get(server.url).request.headers["Cookie"].partition("=")[0]

    assert round_trip(program, server) == "visitor"


def test_each_retry_is_a_node(server):
    def respond(request):
        if len(server.requests) == 1:
            raise HangUp
        return Reply(b"busy", 503) if len(server.requests) == 2 else b"done"

    @agent
    def program():
        session, retry = requests.Session(), urllib3.Retry(3, status_forcelist=[503])
        session.mount("http://", requests.adapters.HTTPAdapter(max_retries=retry))
        got = session.get(server.url)
        return got.text, [attempt.status for attempt in got.raw.retries.history]

    server.respond = respond

    assert round_trip(program, server) == ("done", [None, 503])
    assert [node.failed for node in exchanges()] == [True, True, False]


@pytest.mark.parametrize("preload", [True, False])
def test_a_timeout_in_mid_body_has_the_text_it_has_without_playhead(server, hold, preload):
    def stalling():
        yield b"start"
        hold()

    def fetch():
        seen = []
        with noting(urllib3.exceptions.ReadTimeoutError, seen):
            options = {"timeout": 0.3, "retries": False, "preload_content": preload}
            urllib3.PoolManager().request("GET", server.url, **options).read()
        return seen

    server.respond = lambda _: Reply(stalling())
    with unhooked("urllib3"):
        bare = fetch()

    assert round_trip(agent(fetch), server) == bare


def test_a_forwarded_request_is_known_by_its_own_url(server):
    with proxy_to(server) as proxy:
        program = agent(lambda: requests.get(f"{server.url}/a", proxies={"http": proxy.url}).text)

        assert round_trip(program, proxy) == f"forwarded {server.url}/a"
    assert exchanges()[0].input["url"] == f"{server.url}/a"


def test_a_tunnel_is_not_opened_in_replay_and_keeps_the_proxys_password_from_the_server(server):
    url, trusted = secure(server)
    server.respond = lambda _: "inside"
    with proxy_to(server) as proxy:
        proxies = {"https": proxy.url.replace("//", "//user:pass@")}
        program = agent(lambda: requests.get(url, proxies=proxies, verify=trusted).text)

        assert program() == replayed(program) == "inside"
        [connect], [request] = proxy.requests, server.requests
        assert "Proxy-Authorization" in connect.headers
        assert "Proxy-Authorization" not in request.headers
        assert replayed(program, live="http") == "inside"
        assert len(proxy.requests) == 2


@pytest.mark.parametrize("culprit", ["proxy", "server"])
def test_behind_a_proxy_the_same_party_is_blamed(server, hold, culprit):
    url, trusted = secure(server)
    server.respond = lambda _: hold()

    def fetch():
        seen = []
        with noting(requests.RequestException, seen):
            requests.get(url, proxies={"https": proxy.url}, verify=trusted, timeout=(30, 0.05))
        return seen

    with proxy_to(server) as proxy:
        if culprit == "proxy":
            proxy.stop()
        with unhooked("urllib3"):
            bare = fetch()

        assert round_trip(agent(fetch), proxy) == bare
    assert ("ProxyError" in bare[0]) == (culprit == "proxy")
