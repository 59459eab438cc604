"""An application in the same process runs, and its calls are nodes of its caller's run."""

import asyncio
import contextlib
import uuid

import flask
import httpx
import httpx2
import pytest
import uvloop
from aiohttp import test_utils, web
from fastapi import BackgroundTasks, FastAPI, WebSocket
from fastapi.responses import StreamingResponse
from fastapi.testclient import TestClient
from wrapt import ObjectProxy

import playhead
from tests.integrations.clients import exchanges
from tests.integrations.older import in_format_1
from tests.support.replays import divergence, replayed

pytestmark = pytest.mark.usefixtures("log")
agent = playhead.agent(name="agent")
ROUTES = "/sync", "/async", "/stream", "/background"


class Service:
    """One set of routes, as an ASGI, a WSGI and an aiohttp application."""

    def __init__(self):
        self.prompt, self.asked = "Hello", []
        asked = self.asked

        @playhead.llm
        def model(prompt):
            asked.append(prompt)
            return "ok"

        def ask():
            return model(f"{self.prompt} {uuid.uuid4().int}")

        def pieces():
            yield "o"
            yield ask()[1:]

        @contextlib.asynccontextmanager
        async def lifespan(app):
            model("up")
            yield
            model("down")

        async def ask_async():
            await asyncio.sleep(0)
            return ask()

        def later(tasks: BackgroundTasks):
            tasks.add_task(ask)
            return "ok"

        async def middleware(request, call_next):
            return await call_next(request)

        self.asgi = FastAPI(lifespan=lifespan)
        self.asgi.middleware("http")(middleware)
        routes = ask, ask_async, lambda: StreamingResponse(pieces()), later
        for path, route in zip(ROUTES, routes, strict=True):
            self.asgi.get(path)(route)
        self.wsgi = flask.Flask("service")
        self.wsgi.get("/stream")(pieces)
        self.wsgi.get("/<path>")(lambda path: ask())

        async def handle(request):
            return web.Response(text=await asyncio.to_thread(ask))

        self.handle = handle


class Wrapper(httpx.AsyncBaseTransport):
    def __init__(self, inner):
        self.inner = inner

    async def handle_async_request(self, request):
        return await self.inner.handle_async_request(request)


def asgi(make):
    async def get(service, path):
        async with make(service.asgi) as client:
            return (await client.get("http://app" + path)).text

    return lambda service, path: asyncio.run(get(service, path))


def wsgi(module):
    def get(service, path):
        with module.Client(transport=module.WSGITransport(service.wsgi)) as client:
            return client.get("http://app" + path).text

    return get


def with_aiohttp(service, path):
    async def get():
        app = web.Application()
        app.router.add_get(path, service.handle)
        async with test_utils.TestClient(test_utils.TestServer(app)) as client:
            return await (await client.get(path)).text()

    return asyncio.run(get())


WAYS = {
    "TestClient": lambda service, path: TestClient(service.asgi).get(path).text,
    "lenient": lambda s, path: TestClient(s.asgi, raise_server_exceptions=False).get(path).text,
    "asgi": asgi(lambda app: httpx.AsyncClient(transport=httpx.ASGITransport(app, False))),
    "asgi2": asgi(lambda app: httpx2.AsyncClient(transport=httpx2.ASGITransport(app))),
    "wrapped": asgi(lambda app: httpx.AsyncClient(transport=Wrapper(httpx.ASGITransport(app)))),
    "proxied": asgi(lambda app: httpx.AsyncClient(transport=ObjectProxy(httpx.ASGITransport(app)))),
    "mounted": asgi(lambda app: httpx.AsyncClient(mounts={"all://app": httpx.ASGITransport(app)})),
    "wsgi": wsgi(httpx),
    "wsgi2": wsgi(httpx2),
    "aiohttp": with_aiohttp,
}


@pytest.fixture
def service():
    return Service()


def kinds():
    return [node.kind for node in playhead.load("last").nodes]


@pytest.mark.parametrize("path", ROUTES)
@pytest.mark.parametrize("way", WAYS)
def test_the_application_runs_and_a_change_in_it_diverges(service, way, path):
    got = []

    @agent
    def program():
        for _ in range(2):
            got.append(WAYS[way](service, path).strip('"'))

    program()
    assert kinds() == ["agent", "llm", "llm"]
    with playhead.replay("last") as replay:
        program()
    assert (replay.report.proven, replay.report.notes) == (True, ())

    service.prompt = "Changed"
    assert "Changed" in divergence(program)
    assert got == ["ok"] * 4
    assert len(service.asked) == 2


@pytest.mark.parametrize("path", ROUTES)
def test_a_client_that_is_older_than_the_run_serves_it_and_survives_a_divergence(service, path):
    with TestClient(service.asgi) as client:
        program = agent(lambda: [client.get(path).text for _ in range(3)])
        recorded = program()
        assert kinds() == ["agent", "llm", "llm", "llm"]

        service.prompt = "Changed"
        assert "Changed" in divergence(program)
        service.prompt = "Hello"
        assert replayed(program) == recorded
        assert len(service.asked) == 4


def test_a_websocket_of_the_application(service):
    @service.asgi.websocket("/talk")
    async def talk(socket: WebSocket):
        await socket.accept()
        await socket.send_text((await service.handle(None)).text)

    @agent
    def program():
        with TestClient(service.asgi).websocket_connect("/talk") as socket:
            return socket.receive_text()

    assert program() == replayed(program) == "ok"
    service.prompt = "Changed"
    assert "Changed" in divergence(program)
    assert len(service.asked) == 1


@pytest.mark.parametrize("loop", [asyncio, uvloop])
def test_an_aiohttp_test_server_that_is_older_than_the_run(service, loop):
    async def main():
        app = web.Application()
        app.router.add_post("/", service.handle)
        async with test_utils.TestClient(test_utils.TestServer(app)) as client:

            @agent
            async def program():
                return [await (await client.post("/", data="x")).text() for _ in range(2)]

            await program()
            async with playhead.replay("last") as replay:
                assert await program() == ["ok", "ok"]
            assert replay.report.proven

    loop.run(main())
    assert kinds() == ["agent", "llm", "llm"]
    assert len(service.asked) == 2


def test_the_calls_of_a_lifespan_are_nodes(service):
    @agent
    def program():
        with TestClient(service.asgi) as client:
            return client.get("/sync").json()

    assert program() == replayed(program) == "ok"
    assert kinds() == ["agent", "llm", "llm", "llm"]
    service.prompt = "Changed"
    assert "Changed" in divergence(program)
    assert len(service.asked) == 3


def test_what_a_transport_with_an_application_sends_elsewhere_is_a_node(service, server):
    class Router(httpx.BaseTransport):
        def __init__(self):
            self.routes = {"app": httpx.WSGITransport(service.wsgi), "": httpx.HTTPTransport()}

        def handle_request(self, request):
            return self.routes.get(request.url.host, self.routes[""]).handle_request(request)

    @agent
    def program():
        with httpx.Client(transport=Router()) as client:
            return client.get("http://app/sync").text, client.get(server.url).text

    assert program() == replayed(program)
    assert kinds() == ["agent", "llm", "http"]
    assert len(server.requests) == 1


def test_a_mock_transport_is_a_node():
    client = httpx.Client(transport=httpx.MockTransport(lambda request: httpx.Response(204)))
    agent(lambda: client.get("http://app/").status_code)()

    assert kinds() == ["agent", "http"]


def test_a_format_1_recording_is_served_and_says_what_it_leaves_unchecked(service):
    program = agent(lambda: TestClient(service.asgi).get("/sync").json())
    with in_format_1():
        program()
    assert len(exchanges()) == 1

    with playhead.replay("last") as replay:
        assert program() == "ok"

    assert replay.result.digest == replay.recording.digest
    assert "the application behind GET /sync" in replay.report.unchecked[0]
    assert len(service.asked) == 1
