"""No request leaves a replay with a redaction marker or a placeholder as its credential."""

import json
import re
import socket
from base64 import b64encode
from urllib.parse import quote
from urllib.request import Request, urlopen

import boto3
import httpx
import pytest

import playhead
from playhead.replayer.network.api_keys import PLACEHOLDER
from playhead_exporter.errors import PlayheadError
from tests.support.server import Reply

pytestmark = pytest.mark.usefixtures("log")
agent = playhead.agent(name="agent")
TOKEN = "tok4f9a1c7e20b85d36e1f0a9b3"
QUESTION = {"model": "m", "messages": [{"role": "user", "content": "Hi."}]}


@pytest.fixture
def url(server):
    def respond(request):
        if request.path == "/login":
            return Reply(headers={"Set-Cookie": f"session={TOKEN}"})
        return {"access_token": TOKEN} if request.path == "/token" else {}

    server.respond = respond
    return server.url


def token_from(url):
    with urlopen(url + "/token") as response:
        return json.load(response)["access_token"]


def stopped(program, server, **options):
    """Require the replay to stop with nothing sent, and give its message."""
    before = len(server.requests)
    with pytest.raises(PlayheadError) as raised, playhead.replay("last", **options):
        program()
    assert len(server.requests) == before
    return str(raised.value)


def follow(advice, program, server):
    with playhead.replay("last", live=json.loads(re.search(r"live=(\[.*?\])", advice)[1])):
        program()
    last = server.requests[-1]
    assert "REDACTED" not in f"{last.path} {last.headers}"


CARRIERS = {
    "bearer": lambda token: ("", {"Authorization": f"Bearer {token}"}),
    "own header": lambda token: ("", {"X-Whatever": token}),
    "basic": lambda t: ("", {"Authorization": "Basic " + b64encode(f"me:{t}".encode()).decode()}),
    "query": lambda token: (f"?t={quote(token)}", {}),
    "path": lambda token: (f"/bot{quote(token)}", {}),
}


@pytest.mark.parametrize("carrier", CARRIERS)
def test_a_live_call_stops_and_the_advice_works(client, server, url, carrier):
    async def scenario(http):
        rest, headers = CARRIERS[carrier](token_from(url))
        await http.fetch("GET", f"{url}/work{rest}", headers=headers)

    program = client.program(scenario)
    program()

    advice = stopped(program, server, live="http#2")

    assert 'live=["http#2", "http#1"]' in advice
    follow(advice, program, server)
    assert len(server.requests) == 4


def test_a_cookie_is_traced_to_the_response_that_set_it(server, url):
    @agent
    def program():
        with httpx.Client() as client:
            client.get(url + "/login")
            token_from(url)
            client.post(url + "/v1/chat/completions", json=QUESTION)

    program()
    advice = stopped(program, server, live="llm")

    assert 'live=["llm", "http#1"]' in advice
    follow(advice, program, server)


def test_a_token_from_a_tool_needs_the_tool_and_its_request(server, url):
    sign_in = playhead.tool(name="sign_in")(lambda: {"access_token": token_from(url)})

    @agent
    def program():
        headers = {"Authorization": "Bearer " + sign_in()["access_token"]}
        httpx.post(url + "/v1/chat/completions", json=QUESTION, headers=headers)

    program()
    advice = stopped(program, server, live="llm")

    assert 'live=["llm", "tool:sign_in#1", "http#1"]' in advice
    follow(advice, program, server)


def test_an_aws_signature_made_from_a_marker(server, url):
    @agent
    def program():
        keys = {"aws_access_key_id": "plain", "aws_secret_access_key": token_from(url)}
        boto3.client("sqs", "us-east-1", endpoint_url=url, **keys).list_queues()

    program()
    advice = stopped(program, server, live="http#2")

    assert "AWS signature" in advice
    follow(advice, program, server)


def test_a_call_that_falls_back(server, url):
    paths = ["/old"]
    program = agent(lambda: httpx.get(url + paths[0], headers={"X-Key": token_from(url)}).text)
    program()
    paths[0] = "/new"

    assert "http#1" in stopped(program, server, fallback="http")


def test_a_skipped_request_is_stopped_only_if_it_would_be_sent(client, server, url):
    async def scenario(http):
        headers = {"Authorization": f"Bearer {token_from(url)}"}
        try:
            await http.fetch("GET", url + "/skipped", headers=headers)
        except http.errors:
            pass

    playhead.init(skip=["/skipped"])
    program = client.program(scenario)
    program()

    with playhead.replay("last"):
        program()
    assert "http#1" in stopped(program, server, allow_hosts="127.0.0.1")


def test_a_client_with_no_hook(server, url):
    @agent
    def program():
        request = f"GET / HTTP/1.0\r\nAuthorization: Bearer {token_from(url)}\r\n\r\n"
        with socket.create_connection(("127.0.0.1", server.port)) as sock:
            sock.sendall(request.encode())
            sock.recv(1)

    program()

    assert "http#1" in stopped(program, server, allow_hosts="127.0.0.1")


def test_a_marker_in_a_prompt_is_no_credential(server, url):
    @agent
    def program():
        text = f"What is {token_from(url)} for?"
        question = {"model": "m", "messages": [{"role": "user", "content": text}]}
        httpx.post(url + "/v1/chat/completions", json=question, params={"q": text})

    program()
    with playhead.replay("last", live="llm"):
        program()

    assert b"REDACTED" in server.requests[-1].body


@pytest.mark.parametrize("carrier", ["bearer", "own header", "basic", "query", "body"])
def test_a_placeholder_for_a_variable_is_named(server, url, carrier):
    key = f"{PLACEHOLDER}-SHOP_KEY"
    rest, headers = CARRIERS.get(carrier, lambda _: ("", {}))(key)
    body = {"api_key": key} if carrier == "body" else {}
    never = httpx.Client(transport=httpx.MockTransport(lambda request: httpx.Response(200)))
    far = agent(lambda: never.post(f"http://shop.test/x{rest}", headers=headers, json=body).text)
    far()
    assert "SHOP_KEY is not set" in stopped(far, server, live="http")

    request = Request(f"{url}/x{rest}", json.dumps(body).encode(), headers)
    near = agent(lambda: urlopen(request).read())
    near()
    with playhead.replay("last", live="http") as replay:
        near()
    assert "SHOP_KEY is not set" in replay.report.notes[0]
