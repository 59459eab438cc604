import gzip
import socket
import threading

import httpx
import pytest

from playhead_exporter import PlayheadError
from playhead_exporter.http_server import Address, Response, Server
from playhead_exporter.http_server import server as server_module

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
    monkeypatch.setattr(server_module, "_MAX_CONNECTIONS", 2)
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
