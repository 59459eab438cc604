"""`http.client`, and the clients that are built on it."""

import gzip
import io
import json
import socket
import ssl
import threading
import urllib.request
import xmlrpc.client
from http.client import HTTPConnection, HTTPSConnection, IncompleteRead
from urllib.error import HTTPError, URLError
from urllib.request import Request, urlopen

import httplib2
import pytest
import requests

import playhead
from playhead_exporter.client.endpoint import endpoint_from
from playhead_exporter.client.http import HttpTransport
from tests.integrations.clients import described, exchanges, round_trip
from tests.integrations.older import in_format_1
from tests.integrations.tls import proxy_to, secure
from tests.support.replays import divergence, replayed
from tests.support.server import HangUp, Reply, chat, chat_event, event_stream

pytestmark = pytest.mark.usefixtures("log")

QUESTION = json.dumps({"model": "m", "messages": [{"role": "user", "content": "Hi."}]}).encode()
CHAT = "/v1/chat/completions"
agent = playhead.agent(name="agent")


def connected(server, **options):
    return HTTPConnection("127.0.0.1", server.port, **options)


def fetched(url, *args, **options):
    """The body, or the error in words."""
    try:
        with urlopen(url, *args, **options) as response:
            return response.read()
    except Exception as error:
        return described(error)


def test_a_model_call_through_urlopen_is_an_llm_node(server):
    @agent
    def program():
        with urlopen(server.url + CHAT, QUESTION) as response:
            return response.status, response.url, response.getheaders(), json.load(response)

    assert round_trip(program, server)[-1] == chat()
    assert [(node.kind, node.state) for node in exchanges()] == [("llm", "returned")]


def test_a_changed_request_diverges_and_is_not_sent(server):
    sent = [QUESTION]
    program = agent(lambda: fetched(server.url + CHAT, sent[0]))
    program()
    sent[0] = QUESTION.replace(b"Hi.", b"Bye.")

    assert "messages[0].content" in divergence(program)
    assert len(server.requests) == 1


def test_redirects_and_error_statuses(server):
    server.respond = lambda request: (
        Reply(status=302, headers={"Location": "/b"}) if request.path == "/a" else Reply("no", 404)
    )

    @agent
    def program():
        with pytest.raises(HTTPError) as raised:
            urlopen(server.url + "/a")
        with raised.value as error:
            return error.code, error.url, error.read()

    assert round_trip(program, server) == (404, server.url + "/b", b"no")
    assert len(exchanges()) == 2


@pytest.mark.parametrize("body", [None, QUESTION, [b"in ", b"pieces"]])
def test_a_refused_connection_is_a_url_error(server, body):
    server.stop()
    program = agent(lambda: fetched(server.url + CHAT, body))

    assert round_trip(program, server).startswith("urllib.error.URLError")


def test_a_timeout_in_connecting_is_a_url_error_and_one_in_waiting_is_not(server, hold):
    class Slow(HTTPConnection):
        def connect(self):
            raise TimeoutError("timed out")

    class Handler(urllib.request.HTTPHandler):
        def http_open(self, request):
            return self.do_open(Slow, request)

    server.respond = lambda _: hold()

    @agent
    def program():
        with pytest.raises(URLError) as raised:
            urllib.request.build_opener(Handler).open(server.url)
        return vars(raised.value.reason), fetched(server.url, timeout=0.05)

    assert round_trip(program, server) == ({}, "builtins.TimeoutError: timed out")


def test_a_hang_up_without_a_reply(server):
    def hang_up(request):
        raise HangUp

    server.respond = hang_up

    assert "RemoteDisconnected" in round_trip(agent(lambda: fetched(server.url)), server)


def test_https_directly_and_through_a_tunnel_and_a_plain_proxy(server):
    url, authority = secure(server)
    context = ssl.create_default_context(cafile=authority)
    context.check_hostname = False
    server.respond = lambda _: "secure"

    with proxy_to(server) as proxy:
        opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({"http": proxy.url, "https": proxy.url}),
            urllib.request.HTTPSHandler(context=context),
        )

        @agent
        def program():
            tunnel = HTTPSConnection("127.0.0.1", proxy.port, context=context)
            tunnel.set_tunnel("127.0.0.1", server.port)
            tunnel.connect()
            tunnel.request("GET", "/bare")
            bodies = [tunnel.getresponse().read(), fetched(url + "/direct", context=context)]
            tunnel.close()
            bodies += [opener.open(each).read() for each in (url + "/far", server.url + "/plain")]
            return bodies, fetched(url + "/untrusted")

        bodies, untrusted = round_trip(program, server)
        assert [request.method for request in proxy.requests] == ["CONNECT", "CONNECT", "GET"]

    assert bodies == [b"secure"] * 3 + [f"forwarded {server.url}/plain".encode()]
    assert untrusted.startswith("urllib.error.URLError: <urlopen error [SSL: CERTIFICATE")
    paths = [node.input_data["url"] for node in exchanges()]
    assert paths[:4] == [url + "/bare", url + "/direct", url + "/far", server.url + "/plain"]


def by_request(body):
    return lambda connection: connection.request("POST", CHAT, body())


def by_hand(name, value, *pieces):
    def send(connection):
        connection.putrequest("POST", CHAT)
        connection.putheader(name, value)
        connection.endheaders()
        for piece in pieces:
            connection.send(piece() if callable(piece) else piece)

    return send


WAYS_TO_SEND = {
    "text": by_request(QUESTION.decode),
    "file": by_request(lambda: io.BytesIO(QUESTION)),
    "iterable": by_request(lambda: iter([QUESTION[:9], QUESTION[9:]])),
    "pieces": by_hand("Content-Length", len(QUESTION), QUESTION[:9], [QUESTION[9:]]),
    "sent file": by_hand("Content-Length", len(QUESTION), lambda: io.BytesIO(QUESTION)),
    "chunks": by_hand(
        "Transfer-Encoding", "chunked", b"%x\r\n" % len(QUESTION), QUESTION, b"\r\n0\r\n", b"\r\n"
    ),
}


@pytest.mark.parametrize("live", [None, "llm"])
@pytest.mark.parametrize("way", WAYS_TO_SEND)
def test_each_way_to_send_on_a_connection_that_is_kept_alive(server, way, live):
    @agent
    def program():
        connection, replies = connected(server), []
        connection.connect()
        connection.sock.settimeout(30)
        for _ in range(2):
            WAYS_TO_SEND[way](connection)
            replies.append(json.load(connection.getresponse()))
        connection.close()
        return replies

    assert program() == replayed(program, live=live) == [chat()] * 2
    assert [request.body for request in server.requests] == [QUESTION] * (4 if live else 2)
    assert [(n.kind, n.input_data["body"]) for n in exchanges()] == [
        ("llm", json.loads(QUESTION))
    ] * 2


def read_into(response):
    buffer = bytearray(7)
    return bytes(buffer[: response.readinto(buffer)])


WAYS_TO_READ = {
    "read": lambda response: response.read(),
    "read some": lambda response: response.read(7),
    "read1": lambda response: response.read1(),
    "readline": lambda response: response.readline(),
    "readinto": read_into,
    "iteration": lambda response: next(response, b""),
    "peek": lambda response: response.read(len(response.peek()[:5])),
}
EVENTS = [chat_event("Hel"), chat_event("lo.", "stop"), b"data: [DONE]\n\n"]
WHOLE = b"".join(EVENTS)
CHUNKED = b"Transfer-Encoding: chunked\r\n\r\n" + b"".join(
    b"%x\r\n%b\r\n" % (len(each), each) for each in EVENTS
)
FRAMINGS = {
    "length": b"Content-Length: %d\r\n\r\n%b" % (len(WHOLE), WHOLE),
    "chunks": CHUNKED + b"0\r\nTrailer: 1\r\n\r\n",
    "until the end": b"\r\n" + WHOLE,
    "too short": b"Content-Length: 9999\r\n\r\n" + WHOLE,
    "cut between chunks": CHUNKED,
    "cut in a chunk": CHUNKED + b"ff\r\nhalf",
}


@pytest.mark.parametrize("framing", FRAMINGS)
@pytest.mark.parametrize("way", WAYS_TO_READ)
def test_each_way_to_read_gives_what_it_gives_without_playhead(way, framing):
    def answer():
        for _ in range(2):
            with listener.accept()[0] as peer:
                peer.recv(1 << 16)
                peer.sendall(b"HTTP/1.1 200 OK\r\n" + FRAMINGS[framing])

    def read():
        pieces = []
        with urlopen(url) as response:
            try:
                while piece := WAYS_TO_READ[way](response):
                    pieces.append(piece)
            except IncompleteRead as error:
                pieces.append(("incomplete", error.partial, error.expected))
        return pieces

    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        threading.Thread(target=answer, daemon=True).start()
        with playhead.off():
            plain = read()
        assert agent(read)() == plain

    assert replayed(agent(read)) == plain


def test_events_are_handed_over_as_they_come(server, hold):
    def events():
        yield EVENTS[0]
        hold()
        yield from EVENTS[1:]

    server.respond = lambda _: event_stream(events())

    @agent
    def program():
        with urlopen(server.url + CHAT, QUESTION) as response:
            first = response.readline()
            hold.release()
            return first + b"".join(response)

    assert round_trip(program, server) == WHOLE
    assert "Hello." in exchanges()[0].attributes["gen_ai.output.messages"]


def test_a_compressed_body_stays_compressed(server):
    server.respond = lambda _: Reply(gzip.compress(b"text"), headers={"Content-Encoding": "gzip"})

    assert gzip.decompress(round_trip(agent(lambda: fetched(server.url)), server)) == b"text"


def test_connect_fails_and_succeeds_where_it_did():
    def is_up():
        connection = HTTPConnection(*address)
        try:
            connection.connect()
        except ConnectionRefusedError:
            return False
        finally:
            connection.close()
        return True

    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        address = listener.getsockname()
        start = playhead.tool(name="start")(lambda: listener.listen())
        stop = playhead.tool(name="stop")(lambda: listener.close())
        program = agent(lambda: [is_up(), start(), is_up(), stop(), is_up()][::2])

        assert program() == replayed(program) == [False, True, False]


def test_a_request_is_sent_though_its_response_is_never_fetched(server):
    arrived = threading.Event()
    server.respond = lambda _: arrived.set() or "ok"

    @agent
    def program():
        connection = connected(server)
        connection.request("POST", "/event", b"x")
        assert arrived.wait(30)
        connection.close()

    round_trip(program, server)
    assert [node.state for node in exchanges()] == ["closed"]


def test_two_requests_in_flight_keep_their_order(server):
    server.respond = lambda request: request.path

    @agent
    def program():
        first, second = connected(server), connected(server)
        first.request("GET", "/1")
        second.request("HEAD", "/2")
        bodies = second.getresponse().read(), first.getresponse().read()
        first.close()
        second.close()
        return bodies

    assert program() == (b"", b"/1")
    with playhead.replay("last") as replay:
        assert program() == (b"", b"/1")
    assert replay.report.proven
    assert replay.report.notes == ()


def test_a_connection_that_a_replay_used_works_afterwards(server):
    connection = connected(server)

    def get():
        connection.request("GET", "/")
        return json.load(connection.getresponse())

    agent(get)()
    connection.close()
    replayed(agent(get))
    assert len(server.requests) == 1
    assert get() == chat()
    connection.close()


def test_the_socket_of_a_replayed_connection_is_guarded(server):
    def raw():
        connection = connected(server)
        connection.connect()
        connection.sock.sendall(b"GET / HTTP/1.0\r\n\r\n")

    agent(lambda: None)()

    assert "network guard" in divergence(agent(lambda: raw()))
    assert server.requests == []


@pytest.mark.parametrize("up", [True, False])
def test_httplib2(server, up):
    if not up:
        server.stop()

    @agent
    def program():
        client = httplib2.Http()
        try:
            return [client.request(server.url + CHAT, "POST", QUESTION)[1] for _ in range(2)]
        except ConnectionRefusedError as error:
            return described(error)
        finally:
            client.close()

    round_trip(program, server)
    assert [node.kind for node in exchanges()] == (["llm", "llm"] if up else ["http"])


def test_xmlrpc(server):
    server.respond = lambda request: xmlrpc.client.dumps(
        (sum(xmlrpc.client.loads(request.body)[0]),), methodresponse=True
    )

    @agent
    def program():
        with xmlrpc.client.ServerProxy(server.url) as proxy:
            return proxy.add(1, 2), proxy.add(3, 4)

    assert round_trip(program, server) == (3, 7)


@pytest.mark.parametrize(
    ("options", "outcome"),
    [
        ({"faults": "timeout@llm"}, "TimeoutError"),
        ({"faults": "429@llm"}, "HTTP Error 429"),
        ({"override": {"llm": ConnectionRefusedError()}}, "URLError"),
        ({"override": {"llm": "Changed."}}, "Changed."),
    ],
)
def test_faults_and_overrides(server, options, outcome):
    program = agent(lambda: fetched(server.url + CHAT, QUESTION))
    program()

    with playhead.replay("last", **options):
        assert outcome in str(program())
    assert len(server.requests) == 1


def test_urllib3_is_recorded_once_and_uploads_of_spans_never(server):
    endpoint = endpoint_from({"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": server.url + "/spans"})
    with playhead.run("agent"):
        requests.get(server.url + "/once")
        HttpTransport(endpoint, "test").send(b"", 30)
        fetched(Request(server.url + "/v1/traces", b"spans"))

    assert len(server.requests) == 3
    assert [node.input_data["url"] for node in exchanges()] == [server.url + "/once"]
    with playhead.replay("last"):
        requests.get(server.url + "/once")
        assert fetched(Request(server.url + "/v1/traces", b"spans")) == b""
    assert len(server.requests) == 3


def test_a_format_1_recording_leaves_these_requests_to_the_guard(server):
    program = agent(lambda: fetched(server.url))
    with in_format_1():
        program()

    assert exchanges() == []
    assert "network guard" in divergence(program)
    replayed(program, allow_hosts="127.0.0.1")
    assert len(server.requests) == 2
