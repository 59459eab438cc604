"""A recording lists the connections that its replay would refuse, and no others."""

import asyncio
import contextlib
import multiprocessing
import smtplib
import socket
import ssl
import threading
import urllib.request

import aiohttp
import httpx
import pytest
import requests
import uvloop
from aiohttp import web

import playhead
from tests.support.certificates import self_signed
from tests.support.programs import PYTHON, cli, write
from tests.support.replays import divergence

REQUEST = b"GET / HTTP/1.1\r\nHost: x\r\n\r\n"


def with_a_socket(host, port):
    with socket.create_connection((host, port)) as sock:
        sock.sendall(REQUEST)


async def with_streams(host, port):
    _, writer = await asyncio.open_connection(host, port)
    writer.write(REQUEST)
    writer.close()


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
@pytest.mark.parametrize("loop", [None, asyncio, uvloop])
def test_a_connection_is_listed_once_as_the_program_named_it(server, listed, host, loop):
    def program():
        for _ in range(2):
            loop.run(with_streams(host, server.port)) if loop else with_a_socket(host, server.port)

    assert listed(program) == [f"a connection to {host}:{server.port}"]
    assert "network guard" in divergence(program)


def test_mail_is_listed_and_warned_of(listed, caplog):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]

        def greet():
            with listener.accept()[0] as client:
                client.sendall(b"220 ready\r\n")

        threading.Thread(target=greet).start()
        found = listed(lambda: smtplib.SMTP("127.0.0.1", port, "shop").close())
    assert found == [f"a connection to 127.0.0.1:{port}"]
    assert caplog.text.count(found[0]) == 1


def test_a_datagram_and_a_send_on_an_older_connection_are_listed(server, listed):
    expected = [f"a connection to 127.0.0.1:{server.port}"]
    with socket.create_connection(("127.0.0.1", server.port)) as older:
        assert listed(lambda: older.sendall(REQUEST)) == expected
    with socket.socket(type=socket.SOCK_DGRAM) as own:
        own.bind(("127.0.0.1", 0))
        host, port = own.getsockname()
        assert listed(lambda: own.sendto(b"x", (host, port))) == [f"a connection to {host}:{port}"]


def test_a_tool_is_not_listed_and_a_block_that_is_off_keeps_its_address(server, listed):
    assert listed(playhead.tool(name="ask")(lambda: with_a_socket("127.0.0.1", server.port))) == []

    def program():
        with playhead.off():
            with_a_socket("127.0.0.1", server.port)

    assert listed(program) == ["a connection or a driver inside playhead.off()"]


@contextlib.contextmanager
def serving(handler, tls=None):
    """An aiohttp server in a thread that is older than the run. Gives its port."""
    loop, app = asyncio.new_event_loop(), web.Application()
    app.router.add_get("/", handler)
    loop.run_until_complete((runner := web.AppRunner(app)).setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start())
    (thread := threading.Thread(target=loop.run_forever)).start()
    try:
        yield runner.addresses[0][1]
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


@pytest.mark.parametrize("loop", [asyncio, uvloop])
def test_a_websocket_is_listed(listed, loop):
    async def echo(request):
        await (connection := web.WebSocketResponse()).prepare(request)
        await connection.send_str(await connection.receive_str())
        await connection.close()
        return connection

    async def main(url):
        async with aiohttp.ClientSession() as session, session.ws_connect(url) as connection:
            await connection.send_str("hello")
            assert await connection.receive_str() == "hello"

    with serving(echo) as port:
        found = listed(lambda: loop.run(main(f"ws://localhost:{port}")))
    assert found == [f"a connection to localhost:{port}"]


@pytest.mark.parametrize("loop", [asyncio, uvloop])
@pytest.mark.parametrize("skip", [[], ["127.0.0.1"]])
def test_http_over_tls_is_not_listed_whether_recorded_or_skipped(tmp_path, loop, skip):
    async def hello(request):
        return web.Response(text="hello")

    async def main(url):
        async with httpx.AsyncClient(verify=trusting) as client:
            await client.get(url)
        async with aiohttp.ClientSession() as session, session.get(url, ssl=trusting) as response:
            await response.read()
        await asyncio.sleep(0.01)  # For TLS to close.

    (tmp_path / "tls.pem").write_bytes(b"".join(self_signed()))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("tls.pem")
    trusting = ssl.create_default_context(cafile="tls.pem")
    playhead.init(skip=skip)
    with serving(hello, tls) as port, playhead.run("program"):
        httpx.get(url := f"https://127.0.0.1:{port}", verify=trusting)
        requests.get(url, verify="tls.pem")
        loop.run(main(url))
    assert {*playhead.load("last").unsupported} <= {"no call at all"}


def test_a_streamed_upload_and_urllib_are_not_listed(server, listed):
    async def parts():
        yield b"part"

    async def upload():
        async with aiohttp.ClientSession() as session, session.post(server.url, data=parts()):
            pass

    assert listed(lambda: asyncio.run(upload())) == []
    assert listed(lambda: urllib.request.urlopen(server.url).read()) == []


@pytest.mark.parametrize("loop", [asyncio, uvloop])
def test_replies_of_the_programs_own_server_are_neither_listed_nor_refused(listed, loop):
    async def main(listener):
        async def reply(_, writer):
            writer.write(b"hello")
            writer.close()
            replied.set()

        replied = asyncio.Event()
        async with await asyncio.start_server(reply, sock=listener):
            await replied.wait()

    def replay(program):
        with playhead.replay("last"):
            program()
        return []

    for run in listed, replay:
        listener = socket.create_server(("127.0.0.1", 0))
        with socket.create_connection(listener.getsockname()) as client:
            assert run(lambda each=listener: loop.run(main(each))) == []
            assert client.recv(9) == b"hello"


def test_multiprocessing_is_not_listed(listed):
    def program():
        with multiprocessing.get_context("spawn").Manager() as manager:
            manager.list().append(1)

    assert listed(program) == []


def test_a_recorded_command_has_no_audit_hook_and_sends_as_python_shuts_down(server):
    source = f"""
        import os, socket, sys

        class Late:
            sock = socket.create_connection(("127.0.0.1", {server.port}))

            def __del__(self, write=os.write):
                self.sock.sendall(b"x")
                write(1, b"sent")

        print("playhead.replayer.network.guard" in sys.modules, flush=True)
        sys.held, os.late = list(sys.modules.values()), Late()
    """
    assert cli("record", "--", PYTHON, write("late.py", source)).stdout == "False\nsent"
