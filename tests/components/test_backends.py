"""Real Jaeger and Phoenix, behind the Collector on fan-out.yaml: `make test-backends`."""

import json
from pathlib import Path

import pytest

from tests.components import agents
from tests.components.agents import ANSWER, OWN_LOG, QUESTION, assert_replays, record_weather
from tests.components.servers import HERE, built, download, free_address, listens
from tests.support.programs import PYTHON, cli

pytestmark = [pytest.mark.components, pytest.mark.timeout(1800)]


@pytest.fixture
def jaeger(servers):
    """A Collector that sends to Jaeger, and the address of Jaeger's API."""
    otlp, query = free_address(), free_address()
    environment = {
        "OTLP_HTTP_LISTEN": otlp,
        "QUERY_HTTP_LISTEN": query,
        "QUERY_GRPC_LISTEN": free_address(),
    }
    command = [built("jaeger/jaeger"), "--config", HERE / "jaeger.yaml"]
    servers.add("jaeger", command, environment, lambda: listens(otlp) and listens(query))
    return fan_out(servers, f"http://{otlp}"), f"http://{query}/api"


@pytest.fixture
def phoenix(servers):
    """A Collector that sends to Phoenix, and the address of Phoenix's API."""
    address = free_address()
    environment = {
        "PHOENIX_HOST": address.split(":")[0],
        "PHOENIX_PORT": address.split(":")[1],
        "PHOENIX_WORKING_DIR": Path("phoenix").absolute(),
        "PHOENIX_TELEMETRY_ENABLED": "false",
        "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
        "PHOENIX_ALLOWED_SANDBOX_PROVIDERS": "NONE",
        "PHOENIX_DISABLE_AGENT_ASSISTANT": "true",
        "PHOENIX_ENABLE_MCP_SERVER": "false",
        "PHOENIX_AGENTS_DISABLE_BASH": "true",
    }
    command = [built("phoenix/bin/python"), HERE / "phoenix_on_loopback.py", "serve"]
    servers.add("phoenix", command, environment, lambda: download(f"http://{address}/healthz"))
    return fan_out(servers, f"http://{address}"), f"http://{address}/v1"


def fan_out(servers, backend):
    collect = servers.collect("collected")
    return servers.collector("fan-out.yaml", BACKEND_URL=backend, COLLECT_URL=collect.url)


def fetch(servers, url, spans_of, to):
    """Save what a backend answers once it has every span that was sent, and give the spans."""
    sent = len(agents.span_counts(OWN_LOG))

    def whole():
        body = download(url)
        return body and len(spans_of(json.loads(body)["data"] or [])) == sent and body

    Path(to).write_bytes(body := servers.until(whole, f"{sent} spans at {url}"))
    return spans_of(json.loads(body)["data"])


def from_jaeger(servers, api):
    """Search by service, as its page does, then download the trace as its button does."""

    def spans_of(traces):
        return [span for trace in traces for span in trace["spans"]]

    found = fetch(servers, f"{api}/traces?service=weather", spans_of, "found.json")
    return fetch(servers, f"{api}/traces/{found[0]['traceID']}", spans_of, "jaeger.json")


def tags(span):
    return {tag["key"]: tag["value"] for tag in span["tags"]}


def texts(messages):
    parts = [(x["role"], part) for x in json.loads(messages) for part in x["parts"]]
    return [(role, part["content"]) for role, part in parts if part["type"] == "text"]


def test_jaeger_has_the_run_with_its_messages_and_its_download_replays(servers, jaeger):
    collector, api = jaeger
    original = record_weather(collector, size=100_000)
    spans = sorted(from_jaeger(servers, api), key=lambda span: span["startTime"])

    assert [span["operationName"] for span in spans] == [
        "invoke_agent weather",
        "chat gpt-4o",
        "execute_tool forecast",
        "chat gpt-4o",
    ]
    assert texts(tags(spans[3])["gen_ai.input.messages"]) == [("user", QUESTION)]
    assert texts(tags(spans[3])["gen_ai.output.messages"]) == [("assistant", ANSWER)]
    assert_replays(original, "jaeger.json")


def test_jaeger_gets_no_content_by_default_and_replay_names_the_setting(servers, jaeger):
    collector, api = jaeger
    original = record_weather(collector, PLAYHEAD_EXPORT_CONTENT="")
    spans = from_jaeger(servers, api)

    assert any(tags(span).get("gen_ai.usage.input_tokens") == 11 for span in spans)
    assert [x for x in ("Troms", "snow", "boots") if x in Path("jaeger.json").read_text()] == []
    command = [PYTHON, HERE / "weather.py", Path("model-url").read_text()]
    refused = cli("replay", original.id, "--log", "jaeger.json", "--", *command, status=2)
    assert "PLAYHEAD_EXPORT_CONTENT" in refused.stderr


def test_phoenix_has_the_run_with_its_messages_and_its_download_replays(servers, phoenix):
    collector, api = phoenix
    original = record_weather(collector, size=100_000)
    spans = fetch(servers, f"{api}/projects/default/spans", list, "phoenix.json")
    spans.sort(key=lambda span: span["start_time"])

    assert [span["span_kind"] for span in spans] == ["AGENT", "LLM", "TOOL", "LLM"]
    # Phoenix makes these from the GenAI attributes, and its page shows them.
    shown = spans[3]["attributes"]
    assert shown["llm.input_messages.0.message.content"] == QUESTION
    assert shown["llm.output_messages.0.message.content"] == ANSWER
    assert_replays(original, "phoenix.json")
