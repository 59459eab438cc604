"""Requests that are no part of a recording."""

import pytest
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

import playhead
from tests.integrations.clients import Requests, exchanges, round_trip
from tests.support.replays import divergence, replayed


def test_a_skipped_request_fails_in_replay_unless_its_host_is_allowed(client, server):
    playhead.init(skip=["*/ping"])
    server.respond = lambda request: request.path
    pings = []

    async def scenario(http):
        try:
            pings.append(await http.fetch("GET", f"{server.url}/ping"))
        except http.errors as error:
            pings.append(error)
        return await http.fetch("GET", f"{server.url}/work")

    program = client.program(scenario)

    assert program() == replayed(program) == replayed(program, allow_hosts="127.0.0.1")
    assert [node.body for node in exchanges()] == [b"/work"]
    assert [request.path for request in server.requests] == ["/ping", "/work", "/ping"]
    assert pings[0] == pings[2] == (200, b"/ping")
    assert "connect" in repr(pings[1]).lower()


@pytest.mark.parametrize("cold", ["recording", "replay"])
def test_a_download_into_a_cold_cache_diverges_with_the_remedies(client, server, cold):
    def program(download):
        async def scenario(http):
            if download:
                await http.fetch("GET", f"{server.url}/tokenizer.json")

        return client.program(scenario)

    program(cold == "recording")()
    message = divergence(program(cold == "replay"))

    assert f'skip="{server.url}/tokenizer.json"' in message
    assert "ignore=" in message


def test_the_tables_that_litellm_downloads_once_are_left_out(log, server):
    url = f"{server.url}/BerriAI/litellm/main/litellm/anthropic_beta_headers_config.json"

    Requests.program(lambda http: http.fetch("GET", url))()

    assert (len(server.requests), exchanges()) == (1, [])


def test_another_tracers_upload_is_no_node_and_no_divergence(log, server):
    server.respond = lambda request: b""
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter(f"{server.url}/collect")))

    async def scenario(http):
        provider.get_tracer("other").start_span("work").end()
        return await http.fetch("GET", f"{server.url}/work")

    round_trip(Requests.program(scenario), server)

    assert [request.path for request in server.requests] == ["/collect", "/work"]
    assert len(exchanges()) == 1
