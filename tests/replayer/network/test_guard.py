"""Every connection here is to a server that the test itself has started on loopback."""

import _socket
import asyncio
import socket
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest
import uvloop

import playhead
from tests.support.certificates import self_signed
from tests.support.programs import PYTHON, cli, python, write
from tests.support.replays import divergence, replayed

REQUEST = b"GET / HTTP/1.1\r\nHost: x\r\n\r\n"


@pytest.fixture
def empty_run(log):
    with playhead.run("empty"):
        pass


def with_a_socket(port):
    with socket.create_connection(("127.0.0.1", port)) as sock, sock.makefile("rb") as reply:
        sock.sendall(REQUEST)
        return int(reply.readline().split()[1])


def in_a_thread(port):
    thread = threading.Thread(target=with_a_socket, args=(port,))
    thread.start()
    thread.join()


def in_a_pool(port):
    with ThreadPoolExecutor() as pool:
        pool.submit(with_a_socket, port)


async def with_streams(port):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(REQUEST)
    await reader.read(1)


async def with_anyio(port):
    async with await anyio.connect_tcp("127.0.0.1", port) as stream:
        await stream.send(REQUEST)
        await stream.receive()


async def with_sock_connect(port):
    loop = asyncio.get_running_loop()
    with socket.socket() as sock:
        sock.setblocking(False)
        await loop.sock_connect(sock, ("127.0.0.1", port))
        await loop.sock_sendall(sock, REQUEST)
        await loop.sock_recv(sock, 1)


def with_the_native_class(port):
    sock = _socket.socket()
    try:
        sock.connect(("127.0.0.1", port))
    finally:
        sock.close()


def with_a_datagram(port):
    with socket.socket(type=socket.SOCK_DGRAM) as sock:
        sock.sendto(b"x", ("127.0.0.1", port))


ROUTES = {
    **{
        each.__name__: each
        for each in (with_a_socket, in_a_thread, in_a_pool, with_the_native_class, with_a_datagram)
    },
    **{
        f"{each.__name__}-{loop.__name__}": lambda port, each=each, loop=loop: loop.run(each(port))
        for each in (with_streams, with_anyio, with_sock_connect)
        for loop in (asyncio, uvloop)
    },
}


@pytest.mark.parametrize("route", ROUTES)
def test_a_client_that_is_not_hooked_is_refused_loudly(empty_run, server, route):
    message = divergence(lambda: ROUTES[route](server.port))
    assert f"127.0.0.1:{server.port}" in message
    assert 'allow_hosts="127.0.0.1"' in message
    assert server.requests == []


def test_a_connection_that_was_already_open_is_refused(empty_run, server):
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        assert "network guard" in divergence(lambda: connection.sendall(REQUEST))
    assert server.requests == []


@pytest.mark.parametrize("loop", [asyncio, uvloop])
def test_a_stream_that_was_already_open_is_refused(empty_run, server, loop):
    async def main():
        _, writer = await asyncio.open_connection("127.0.0.1", server.port)
        message = divergence(lambda: writer.write(REQUEST))
        writer.close()
        return message

    assert "network guard" in loop.run(main())
    assert server.requests == []


def test_a_tls_connection_that_was_already_open_is_refused(empty_run, tmp_path):
    (tmp_path / "tls.pem").write_bytes(b"".join(self_signed()))
    serving, trusting = (
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER),
        ssl.create_default_context(cafile="tls.pem"),
    )
    serving.load_cert_chain("tls.pem")
    trusting.check_hostname = False

    def receive(listener):
        with serving.wrap_socket(listener.accept()[0], server_side=True) as peer:
            return peer.recv(99)

    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:
        received = pool.submit(receive, listener)
        with trusting.wrap_socket(socket.socket()) as client:
            client.connect(listener.getsockname())
            assert "network guard" in divergence(lambda: client.sendall(b"during"))
            client.sendall(b"afterwards")
            assert received.result() == b"afterwards"


def test_a_unix_socket_is_refused_unless_it_is_allowed(empty_run):
    def connect():
        with socket.socket(socket.AF_UNIX) as client:
            client.connect("db.sock")

    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("db.sock")
        listener.listen()
        assert "db.sock" in divergence(connect)
        replayed(connect, allow_hosts="db.sock")


@pytest.mark.parametrize("allowed", ["127.0.0.1", "localhost", "127.0.0.*", "127.0.0.1:{port}"])
def test_allow_hosts_lifts_the_guard(empty_run, server, allowed):
    hosts = [allowed.format(port=server.port)]
    assert replayed(lambda: with_a_socket(server.port), allow_hosts=hosts) == 200


def test_allowing_one_port_does_not_allow_another(empty_run, server):
    divergence(lambda: with_a_socket(server.port), allow_hosts=f"127.0.0.1:{server.port + 1}")
    assert server.requests == []


def test_a_live_node_may_connect_and_the_guard_is_gone_afterwards(log, server):
    status = playhead.tool(with_a_socket)
    status(server.port)
    assert replayed(lambda: status(server.port), live="tool") == 200
    assert with_a_socket(server.port) == 200
    assert len(server.requests) == 3


def test_the_guard_is_silent_while_python_takes_its_modules_apart(empty_run):
    source = """
        import os, sys, playhead

        class Late:
            def __del__(self, audit=sys.audit, write=os.write):
                audit("shop.closed")
                write(1, b"closed")

        with playhead.replay("last"):
            pass
        # Modules that are still held are emptied newest first, so the guard goes before `os`.
        sys.held, os.late = list(sys.modules.values()), Late()
    """
    done = python(write("late.py", source))
    assert (done.returncode, done.stdout, done.stderr) == (0, "closed", "")


CONNECTS_LAST = """
    import _socket, os, sys, playhead

    class Late:
        def __del__(self, new=_socket.socket, port=int(sys.argv[1]), write=os.write):
            sock = new()
            try:
                sock.connect(("127.0.0.1", port))
                write(1, b"connected")
            except ConnectionRefusedError:
                write(1, b"refused")
            sock.close()

    if sys.argv[2:]:
        with playhead.replay("last"):
            pass
        playhead.init()
    sys.held, os.late = list(sys.modules.values()), Late()
"""


def test_the_guard_holds_while_python_takes_its_modules_apart(log, server):
    program = write("late.py", CONNECTS_LAST)
    assert cli("record", "--", PYTHON, program, server.port).stdout == "connected"
    replay = cli("replay", "last").stdout
    assert "refused" in replay
    assert "connected" not in replay


def test_a_replay_that_has_ended_does_not_stop_the_last_connection(empty_run, server):
    done = python(write("late.py", CONNECTS_LAST), server.port, "after a replay")
    assert (done.returncode, done.stdout, done.stderr) == (0, "connected", "")
