"""Every HTTP client behind one interface, so that a behaviour is tested once for all of them.

The interface is async. With a sync client nothing ever suspends, and it runs without a loop.
"""

import asyncio
import contextlib
import inspect
import io
import ssl

import aiohttp
import httpx
import httpx2
import pytest
import requests
import urllib3

import playhead
from tests.support.replays import replayed

# Without one, each client spends most of its time loading certificates.
NO_AUTHORITIES = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
PATIENT = 60


async def _settled(value):
    return await value if inspect.isawaitable(value) else value


class Reply:
    def __init__(self, status, headers, chunks, close):
        self.status, self.headers, self._chunks, self._close = status, headers, chunks, close

    async def chunk(self):
        """The next piece of the body, or None."""
        if hasattr(self._chunks, "__anext__"):
            return await anext(self._chunks, None)
        return next(self._chunks, None)

    async def read(self):
        body = b""
        while (chunk := await self.chunk()) is not None:
            body += chunk
        await self.close()
        return body

    async def close(self):
        await _settled(self._close())


class Client:
    is_async = False

    async def fetch(self, method, url, **options):
        reply = await self.open(method, url, **options)
        return reply.status, await reply.read()

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        await _settled(self.close())

    @classmethod
    def run(cls, coroutine):
        if cls.is_async:
            return asyncio.run(coroutine)
        with pytest.raises(StopIteration) as stop:
            coroutine.send(None)
        return stop.value.value

    @classmethod
    def program(cls, scenario):
        """An agent that hands a fresh client to `scenario`."""

        async def with_client():
            async with cls() as http:
                return await scenario(http)

        if cls.is_async:
            agent = playhead.agent(name="agent")(with_client)
            return lambda: asyncio.run(agent())
        return playhead.agent(name="agent")(lambda: cls.run(with_client()))

    def stream_of(self, chunks):
        async def asynchronously():
            for chunk in chunks:
                yield chunk

        return asynchronously() if self.is_async else chunks


class Httpx(Client):
    module, switch = httpx, "httpx"

    def __init__(self):
        make = self.module.AsyncClient if self.is_async else self.module.Client
        self.client = make(verify=NO_AUTHORITIES, follow_redirects=True)
        self.close = self.client.aclose if self.is_async else self.client.close
        self.errors = self.module.HTTPError

    async def open(self, method, url, *, headers=None, body=None, file=None, timeout=PATIENT):
        if self.is_async and hasattr(body, "read"):
            body = self.stream_of(body)  # It takes no plain file.
        files = file and {"file": ("notes.bin", io.BytesIO(file))}
        request = self.client.build_request(
            method, url, headers=headers, content=body, files=files, timeout=timeout
        )
        got = await _settled(self.client.send(request, stream=True))
        if self.is_async:
            return Reply(got.status_code, got.headers, got.aiter_bytes(), got.aclose)
        return Reply(got.status_code, got.headers, got.iter_bytes(), got.close)


class Httpx2(Httpx):
    module, switch = httpx2, "httpx2"


class AsyncHttpx(Httpx):
    is_async = True


class AsyncHttpx2(Httpx2):
    is_async = True


class Requests(Client):
    switch, errors = "urllib3", requests.RequestException

    def __init__(self):
        self.session = requests.Session()
        self.close = self.session.close

    async def open(self, method, url, *, headers=None, body=None, file=None, timeout=PATIENT):
        files = file and {"file": ("notes.bin", io.BytesIO(file))}
        got = self.session.request(
            method, url, headers=headers, data=body, files=files, timeout=timeout, stream=True
        )
        return Reply(got.status_code, got.headers, got.iter_content(1 << 16), got.close)


class Urllib3(Client):
    switch, errors = "urllib3", urllib3.exceptions.HTTPError

    def __init__(self):
        self.pools = urllib3.PoolManager(retries=urllib3.Retry(connect=0, read=0))
        self.close = self.pools.clear

    async def open(self, method, url, *, headers=None, body=None, file=None, timeout=PATIENT):
        content = {"fields": {"file": ("notes.bin", file)}} if file else {"body": body}
        got = self.pools.request(
            method, url, headers=headers, timeout=timeout, preload_content=False, **content
        )
        return Reply(got.status, got.headers, got.stream(decode_content=True), got.close)


class Aiohttp(Client):
    is_async, switch, errors = True, "aiohttp", aiohttp.ClientError

    def __init__(self):
        self.session = aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True))
        self.close = self.session.close

    async def open(self, method, url, *, headers=None, body=None, file=None, timeout=PATIENT):
        if file:
            body = aiohttp.FormData()
            body.add_field("file", io.BytesIO(file), filename="notes.bin")
        timeout = aiohttp.ClientTimeout(sock_read=timeout)
        got = await self.session.request(method, url, headers=headers, data=body, timeout=timeout)
        return Reply(got.status, got.headers, got.content.iter_any(), got.close)


CLIENTS = (Httpx, Httpx2, AsyncHttpx, AsyncHttpx2, Requests, Urllib3, Aiohttp)


def round_trip(program, server, **options):
    """Record, stop the server, and require the replay to give the same. Gives that."""
    recorded = program()
    server.stop()
    assert replayed(program, **options) == recorded
    return recorded


def exchanges(ref="last"):
    return [node for node in playhead.load(ref).nodes if node.shape == "exchange"]


def described(error):
    return f"{type(error).__module__}.{type(error).__qualname__}: {error}"


@contextlib.contextmanager
def noting(errors, seen):
    """Require one of `errors`, and add its class and text to `seen`."""
    with pytest.raises(errors) as raised:
        yield
    seen.append(described(raised.value))


@contextlib.contextmanager
def unhooked(switch):
    playhead.init(disable=[switch])
    yield
    playhead.init()
