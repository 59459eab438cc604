import asyncio
import re
import urllib.request
from pathlib import Path

import aiohttp
import httpx
import pytest
import requests
import urllib3

import playhead
from playhead.boundary import propagation
from tests.support.programs import cli, cli_json, write
from tests.support.replays import replayed
from tests.support.server import Reply, Server
from tests.support.services import serving

THEIRS = {
    "Traceparent": f"00-{'a' * 32}-{'b' * 16}-00",
    "Tracestate": "vendor=1,playhead=" + "c" * 32,
    "Baggage": "team=red",
}


async def with_httpx(url, headers):
    async with httpx.AsyncClient(follow_redirects=True) as client:
        await client.get(url, headers=headers)


async def with_aiohttp(url, headers):
    async with aiohttp.ClientSession() as session, session.get(url, headers=headers) as response:
        await response.read()


def with_urllib(url, headers):
    with urllib.request.urlopen(urllib.request.Request(url, headers=headers)) as response:
        response.read()


def with_urllib3(url, headers):
    with urllib3.PoolManager() as pool:
        pool.request("GET", url, headers=headers)


CLIENTS = {
    "httpx": lambda url, headers: httpx.get(url, headers=headers, follow_redirects=True),
    "httpx-async": lambda url, headers: asyncio.run(with_httpx(url, headers)),
    "aiohttp": lambda url, headers: asyncio.run(with_aiohttp(url, headers)),
    "requests": lambda url, headers: requests.get(url, headers=headers),
    "urllib3": with_urllib3,
    "urllib": with_urllib,
}


@playhead.agent
def call(client, url, headers):
    playhead.tag(user=42)
    CLIENTS[client](url, headers)
    return headers


def carried(request):
    found = {name: request.headers.get_all(name) for name in propagation.HEADERS}
    return {name: "|".join(values) for name, values in found.items() if values}


@pytest.mark.parametrize("client", CLIENTS)
def test_only_the_named_host_gets_the_context_even_after_a_redirect(server, client):
    with Server(lambda request: {}) as other:
        server.respond = lambda request: Reply(status=302, headers={"Location": other.url})
        playhead.init(propagate=[f"127.0.0.1:{server.port}"])
        assert call(client, server.url, {}) == {}
    run, sent = playhead.load("last"), carried(server.requests[0])
    assert re.fullmatch(f"00-{run.root.trace_id}-[0-9a-f]{{16}}-01", sent["traceparent"])
    assert (propagation.sending_run(sent), propagation.carried_tags(sent)) == (run.id, {"user": 42})
    assert carried(other.requests[0]) == {}
    assert "tracestate" not in repr([node.input_data for node in run.nodes])
    assert replayed(lambda: call(client, server.url, {})) == {}
    assert len(server.requests) == 1


@pytest.mark.parametrize("client", CLIENTS)
def test_the_applications_own_context_and_signature_are_kept(server, client):
    playhead.init(propagate=server.url)
    call(client, server.url, THEIRS)
    assert carried(server.requests[0]) == {
        "traceparent": THEIRS["Traceparent"],
        "tracestate": f"playhead={playhead.load('last').id},vendor=1",
        "baggage": "team=red,playhead.tags=%7B%22user%22%3A42%7D",
    }
    call(client, server.url, {"Baggage": "team=red", "Authorization": "AWS4 Signature=1"})
    sent = carried(server.requests[1])
    assert sent["baggage"] == "team=red"
    assert propagation.sending_run(sent) == playhead.load("last").id


@pytest.mark.parametrize(
    ("hosts", "is_sent"),
    [("", False), ("127.0.0.1", True), ("a.test, 127.0.*", True), ("127.0.0,27.0.0.1", False)],
)
def test_a_host_is_matched_whole(server, monkeypatch, hosts, is_sent):
    monkeypatch.setenv("PLAYHEAD_PROPAGATE", hosts)
    playhead.init()
    call("httpx", f"{server.url}/127.0.0", {})
    assert bool(carried(server.requests[0])) == is_sent


def test_a_path_is_no_host():
    with pytest.raises(playhead.PlayheadError, match="propagate= takes hosts"):
        playhead.init(propagate=["billing.internal/charges"])


BILLING = """
    import os, httpx, playhead
    from flask import Flask, request

    app = Flask(__name__)
    charge = playhead.tool(lambda note: "charged", name="charge")

    @app.post("/charge")
    def charging():
        return charge(request.json["note"])

    @app.post("/gateway")
    def gateway():
        return httpx.post(f"{request.host_url}charge", json=request.json).text
"""


def test_another_recorded_service_is_linked_tagged_and_erased(log):
    write("billing.py", BILLING)
    Path("pyproject.toml").write_text('[tool.playhead]\npropagate = ["127.0.0.1"]\n')
    playhead.init()

    @playhead.agent
    def pay(url, user):
        playhead.tag(user=user, session=f"of {user}")
        return httpx.post(url, json={"note": f"words of {user}"}).text

    with serving("-m", "flask", "--app", "billing", "run", "--port", "{port}") as service:
        url = service.client.base_url
        assert pay(f"{url}/charge", "ann") == pay(f"{url}/gateway", "bob") == "charged"
        playhead.flush()
        service.wait_for_runs(4)
    charged, paid = (playhead.load(run["id"]) for run in cli_json("runs", "--user", "ann"))
    assert (charged.name, charged.link, charged.tags) == ("POST /charge", paid.id, paid.tags)
    assert f"linked run {charged.id}  ok  POST /charge" in cli("show", paid.id).stdout
    assert [run["id"] for run in cli_json("show", paid.id)["linked"]] == [charged.id]
    cli("export", paid.id, "-o", "paid.playhead")
    assert [run["id"] for run in cli_json("runs", "paid.playhead")] == [paid.id]
    with playhead.replay("paid.playhead"):
        assert pay(f"{url}/charge", "ann") == "charged"

    # The gateway's own request was never stored, and still passed the tags on.
    erased = cli_json("erase", "--user", "bob", "--yes")["runs"]
    assert sorted(run["name"] for run in erased) == ["POST /charge", "pay"]
    cli("replay", charged.id)
