import asyncio
import gzip
import io
import socket
import threading
import urllib.error
import urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer

import aiohttp
import anthropic
import botocore.exceptions
import httpx
import httpx2
import openai
import pytest
import requests
import urllib3

from playhead.envelope.values import canonical, decode_error, dumps, encode, encode_error
from tests.envelope.values.samples import matches, raise_again, round_trip

BODY = {"error": {"message": "slow down"}}
PRIVATE = {"Authorization": "Bearer hush", "X-Tenant": "hush"}


class Throttle(BaseHTTPRequestHandler):
    def do_GET(self):
        body = gzip.compress(dumps(BODY).encode())
        self.send_response(429)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Encoding", "gzip")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Retry-After", "7")
        self.send_header("Set-Cookie", "id=hush")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


@pytest.fixture(scope="module")
def url():
    with HTTPServer(("127.0.0.1", 0), Throttle) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/orders?page=1"
        server.shutdown()


@pytest.fixture
def closed_url():
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unlistening.getsockname()[1]}/"


@pytest.fixture(autouse=True)
def _no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def replayed(call, cls):
    """The error of a call as a replay raises it. Nothing private may have been stored."""
    with pytest.raises(cls) as caught:
        call()
    assert "hush" not in dumps(encode(caught.value))
    assert b"retry-after" not in canonical(encode(caught.value)).lower()
    return raise_again(caught.value)


@pytest.mark.parametrize("library", [httpx, httpx2, requests])
def test_a_response_comes_back_usable(library, url):
    response = library.get(url, headers=PRIVATE)
    back = round_trip(response)
    assert (back.status_code, back.json(), back.url) == (429, BODY, response.url)
    assert (back.headers["retry-after"], back.elapsed) == ("7", response.elapsed)
    assert "hush" not in dumps(encode(response))


@pytest.mark.parametrize("library", [httpx, httpx2, requests])
def test_a_status_error_comes_back_with_its_response(library, url):
    error = replayed(library.get(url, headers=PRIVATE).raise_for_status, Exception)
    assert (error.response.json(), error.response.headers["retry-after"]) == (BODY, "7")
    assert (error.request.method, str(error.request.url)) == ("GET", url)


def test_a_body_that_was_not_read_stays_unread(url):
    with httpx.stream("GET", url) as response:
        back = round_trip(response)
        assert response.read() == dumps(BODY).encode()
    with pytest.raises(httpx.ResponseNotRead):
        back.json()


@pytest.mark.parametrize("library", [openai, anthropic])
def test_a_model_clients_error_comes_back_and_its_host_does_not_count(library, url):
    client = library.Client(api_key="hush", base_url=url.partition("/orders")[0], max_retries=0)
    error = replayed(client.models.list, library.RateLimitError)
    assert (error.status_code, error.response.json()) == (429, BODY)
    assert error.request.url.host == "127.0.0.1"
    assert b"127.0.0.1" not in canonical(encode(error))


def test_a_urllib_error_comes_back_usable(url):
    request = urllib.request.Request(url, headers=PRIVATE)
    error = replayed(lambda: urllib.request.urlopen(request), urllib.error.HTTPError)
    assert (error.code, error.headers["retry-after"], error.url) == (429, "7", url)


def test_a_urllib_error_keeps_a_body_that_is_in_memory():
    error = urllib.error.HTTPError("http://shop.test/", 404, "no", {}, io.BytesIO(b"body"))
    with error, raise_again(error) as back:
        assert back.read() == error.read() == b"body"


async def fetch(url):
    async with aiohttp.ClientSession(headers=PRIVATE, raise_for_status=True) as session:
        await session.get(url)


def test_an_aiohttp_status_error_comes_back_usable(url):
    error = replayed(lambda: asyncio.run(fetch(url)), aiohttp.ClientResponseError)
    assert (error.status, error.headers["retry-after"]) == (429, "7")
    assert str(error.request_info.url) == url


def test_connection_errors_come_back(closed_url):
    error = replayed(lambda: asyncio.run(fetch(closed_url)), aiohttp.ClientConnectorError)
    assert error.host == "127.0.0.1"
    error = replayed(lambda: requests.get(closed_url, headers=PRIVATE), requests.ConnectionError)
    assert type(error.args[0].reason) is urllib3.exceptions.NewConnectionError
    error = replayed(lambda: httpx.get(closed_url, headers=PRIVATE), httpx.ConnectError)
    assert error.request.url == closed_url


def throttled(request_id):
    metadata = {"HTTPStatusCode": 429, "RequestId": request_id, "HTTPHeaders": {"date": request_id}}
    response = {"Error": {"Code": "Throttled"}, "ResponseMetadata": metadata}
    return botocore.exceptions.ClientError(response, "Converse")


def test_a_botocore_error_comes_back_and_its_request_id_does_not_count():
    assert raise_again(throttled("a")).response == throttled("a").response
    assert matches(throttled("a"), throttled("b"))


def test_a_service_error_that_botocore_has_not_made_yet_is_still_a_client_error():
    data = encode_error(throttled("a"))
    data["value"]["class"] = "NeverMade"
    data["value"]["$aside"].update(module="botocore.errorfactory", local=True)
    error = decode_error(data, imports=False)
    assert isinstance(error, botocore.exceptions.ClientError)
    assert canonical(encode(error)) == canonical(data["value"])
