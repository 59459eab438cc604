import gzip
import os
import socket
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest

from playhead_exporter import PlayheadError
from playhead_exporter.http_server import Address, Response, Server, engine
from tests.support.certificates import self_signed

client = httpx.Client(trust_env=False, verify=False)


def echo(request):
    return Response(body=request.read(1 << 20))


def connect(server):
    return socket.create_connection((server.address.host, server.address.port), timeout=60)


def exchange(server, text):
    with connect(server) as connection:
        connection.sendall(text)
        connection.shutdown(socket.SHUT_WR)
        return connection.makefile("rb").read()


@pytest.mark.parametrize(
    ("text", "address"),
    [
        ("80", "127.0.0.1:80"),
        (":0", "127.0.0.1:0"),
        ("localhost:4318", "localhost:4318"),
        ("[::1]:9", "[::1]:9"),
    ],
)
def test_an_address_is_on_loopback_unless_it_says_otherwise(text, address):
    assert str(Address.parse(text)) == address
    assert Address.parse(text).is_loopback


@pytest.mark.parametrize("text", ["", "host", "::1:80", "a:65536", "a:-1", "http://a:1", "²"])
def test_what_is_no_address_is_named(text):
    with pytest.raises(PlayheadError, match=r"--http is .* not HOST:PORT"):
        Address.parse(text, "--http")


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "localhost:1"}, 200),
        ({"host": "[::1]"}, 200),
        ({"host": "Proxy.example:443"}, 200),
        ({"host": "localhost:1", "origin": "http://localhost:1"}, 200),
        ({"host": "localhost:1", "origin": "http://localhost:2"}, 403),
        ({"origin": "null"}, 403),
        ({"host": "127.0.0.1.shop.example"}, 403),
        ({"host": ""}, 403),
    ],
)
def test_host_and_origin_must_be_its_own(headers, status):
    with Server(Address(), echo, hosts=["proxy.example"]) as server:
        assert client.get(server.url, headers=headers).status_code == status


@pytest.mark.parametrize(
    ("rest", "status"),
    [
        (b"Transfer-Encoding: chunked\r\n\r\n1;x=y\r\na\r\n0\r\nSum: 1\r\n\r\n", b"200"),
        (b"Transfer-Encoding: chunked\r\n\r\n5\r\nab", b"400"),
        (b"Transfer-Encoding: chunked\r\n\r\n-1\r\n", b"400"),
        (b"Transfer-Encoding: chunked\r\nContent-Length: 5\r\n\r\n0\r\n\r\n", b"400"),
        (b"Content-Length: 9\r\n\r\nab", b"400"),
        (b"Content-Length: -1\r\n\r\n", b"400"),
        (b"Content-Length: 1\r\nContent-Length: 2\r\n\r\nab", b"400"),
        (b"Content-Length: 99999999999\r\n\r\n", b"413"),
    ],
)
def test_a_body_must_be_framed_in_one_clear_way(rest, status):
    with Server(Address(), echo) as server:
        answer = exchange(server, b"POST / HTTP/1.1\r\nHost: localhost\r\n" + rest)
    assert (answer[9:12], answer.count(b"HTTP/1.1")) == (status, 1)


def test_the_limit_counts_every_gzip_member_to_the_byte():
    half, zipped = gzip.compress(bytes(1 << 19)), {"content-encoding": "gzip"}
    with Server(Address(), echo) as server:
        assert client.post(server.url, content=half * 2, headers=zipped).content == bytes(1 << 20)
        over = half * 2 + gzip.compress(b"x")
        assert client.post(server.url, content=over, headers=zipped).status_code == 413


def test_a_fault_is_a_500_that_quotes_nothing_and_a_broken_stream_is_not_ended():
    def pieces():
        yield b"first"
        raise RuntimeError

    def handle(request):
        return Response(body={"/stream": pieces()}[request.path])

    with Server(Address(), handle) as server:
        answer = client.get(f"{server.url}/private")
        assert (answer.status_code, "private" in answer.text) == (500, False)
        with pytest.raises(httpx.RemoteProtocolError):
            client.get(f"{server.url}/stream")


def test_idle_connections_make_way_for_new_ones(monkeypatch):
    monkeypatch.setattr(engine, "_MAX_CONNECTIONS", 2)
    with Server(Address(), echo) as server, connect(server) as oldest, connect(server):
        assert client.post(server.url, content=b"in").text == "in"
        assert oldest.recv(1) == b""


def test_a_handler_can_tell_that_its_client_has_left():
    seen, entered, left = [], threading.Event(), threading.Event()

    def handle(request):
        seen.append(request.is_gone())
        entered.set(), left.wait(60)
        while not request.is_gone():
            pass
        seen.append(True)
        return Response()

    with Server(Address(), handle) as server:
        with connect(server) as connection:
            connection.sendall(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
            entered.wait(60)
        left.set()
    assert seen == [False, True]


@pytest.mark.parametrize(
    "headers",
    [
        b"Host: shop.example\r\nHost: localhost\r\n",
        b"Host: shop.example\r\n localhost\r\n",
        b"Host: localhost\r\nOrigin: http://shop.example\r\nOrigin: http://localhost\r\n",
    ],
)
def test_a_repeated_header_does_not_hide_its_first_value(headers):
    with Server(Address(), echo) as server:
        assert exchange(server, b"GET / HTTP/1.1\r\n" + headers + b"\r\n")[9:12] == b"403"


def test_headers_are_limited_and_malformed_ones_print_nothing(capfd):
    start = b"GET / HTTP/1.1\r\n"
    with Server(Address(), echo) as server:
        assert exchange(server, start + b"X: ".ljust((128 << 10) - 15, b"x"))[9:12] == b"413"
        assert exchange(server, start + b" folded\r\n\r\n")[9:10] in (b"4", b"5")
    assert capfd.readouterr() == ("", "")


def test_a_path_is_as_it_was_sent_but_for_doubled_slashes_at_its_start():
    with Server(Address(), lambda it: Response(body=f"{it.path} {it.query}".encode())) as server:
        assert client.get(f"{server.url}//a%20b//c?d=%2F").text == "/a%20b//c d=%2F"


@pytest.mark.parametrize("status", [200, 204, 205, 304, 413, 529])
def test_a_stream_of_any_status_ends_and_the_next_request_is_served(status):
    with Server(Address(), lambda _: Response(status, iter([b"a", b"", b"b"]))) as server:
        answers = [client.request(method, server.url) for method in ("GET", "HEAD", "GET")]
    body = "" if status in (204, 304) else "ab"
    assert [(each.status_code, each.text) for each in answers] == [
        (status, text) for text in (body, "", body)
    ]


def test_a_refusal_reaches_a_client_that_is_still_sending():
    with Server(Address(), echo) as server, connect(server) as connection:
        connection.sendall(b"POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9999999\r\n\r\n")
        connection.sendall(bytes(9_999_999))
        assert connection.makefile("rb").read()[9:12] == b"413"


def test_many_requests_are_handled_at_once():
    everyone = threading.Barrier(100)

    def handle(request):
        everyone.wait(60)
        return Response()

    request = b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"
    with Server(Address(), handle) as server, ThreadPoolExecutor(100) as threads:
        answers = threads.map(lambda _: exchange(server, request)[9:12], range(100))
        assert set(answers) == {b"200"}


@pytest.mark.parametrize("secure", [False, True])
def test_clients_that_stall_hold_up_nobody(secure):
    Path("server.pem").write_bytes(b"".join(self_signed()))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("server.pem")
    with ExitStack() as stalled, Server(Address(), echo, tls=tls if secure else None) as server:
        for _ in range(50):
            stalled.enter_context(connect(server)).sendall(b"\x16" if secure else b"GET /")
        assert client.post(server.url, content=b"in", timeout=60).text == "in"


def test_a_stop_lets_a_request_finish_and_gives_up_on_one_that_never_does():
    entered, stopping, over = threading.Barrier(3), threading.Event(), threading.Event()

    def handle(request):
        entered.wait(60)
        (over if request.path == "/stuck" else stopping).wait(60)
        return Response(body=iter([b"done"]))

    server = Server(Address(), handle)
    server.start()
    with ThreadPoolExecutor() as threads:
        slow, stuck = (
            threads.submit(client.get, server.url + path, timeout=60) for path in ("/", "/stuck")
        )
        entered.wait(60)
        threading.Timer(0.3, stopping.set).start()
        server.stop(3)
        assert slow.result().text == "done"
        assert isinstance(stuck.exception(), httpx.RemoteProtocolError)
    over.set()
    with pytest.raises(ConnectionRefusedError):
        connect(server)


def test_it_serves_on_ipv6():
    try:
        server = Server(Address("::1"), echo)
    except PlayheadError:
        pytest.skip("This machine has no IPv6.")
    with server:
        assert client.post(server.url, content=b"six").text == "six"


def test_systemds_socket_activation_of_a_parent_is_ignored(monkeypatch):
    monkeypatch.setenv("LISTEN_PID", "1")
    with Server(Address(), echo) as server:
        assert client.post(server.url, content=b"in").text == "in"
    assert os.environ["LISTEN_PID"] == "1"
