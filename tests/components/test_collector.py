"""The real OpenTelemetry Collector on fan-out.yaml and archive.yaml: `make test-collector`."""

import gzip
import subprocess
import time
from pathlib import Path

import pytest

import playhead
from playhead_exporter import otlp
from tests.components import agents
from tests.components.agents import OWN_LOG, arrived, assert_replays, entries, record_weather
from tests.components.servers import CONFIGS, TOKEN, built, free_address
from tests.support.programs import PYTHON, cli, write
from tests.support.server import Reply

pytestmark = [pytest.mark.components, pytest.mark.timeout(1800)]


def nowhere():
    return f"http://{free_address()}"


def spans_in(requests):
    bodies = (gzip.decompress(request.body) for request in list(requests))
    return {span.span_id for body in bodies for span in otlp.spans_in_request(body, "protobuf")}


@pytest.mark.parametrize(
    "config", ["fan-out.yaml", "archive.yaml", "kafka-producer.yaml", "kafka-consumer.yaml"]
)
def test_a_configuration_is_valid_with_its_defaults(config):
    command = [built("otelcol/otelcol"), "validate", "--config", CONFIGS / config]
    done = subprocess.run(command, env={"CONSUMER_NAME": "a"}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("protocol", ["grpc", "http/protobuf"])
def test_a_run_reaches_collect_and_the_backend_and_replays(servers, server, protocol):
    server.respond = lambda request: Reply()
    collect = servers.collect("collected", PLAYHEAD_COLLECT_TOKEN=TOKEN)
    collector = servers.collector(
        "fan-out.yaml",
        COLLECT_URL=collect.url,
        BACKEND_URL=server.url,
        PLAYHEAD_COLLECT_TOKEN=TOKEN,
    )
    # Larger than the 4 MiB that gRPC takes by default.
    original = record_weather(collector, protocol, size=6_000_000)
    sent = {span for _, span in agents.span_counts(OWN_LOG)}

    servers.until(lambda: arrived(original, collect.log), "the run to reach collect")
    servers.until(lambda: spans_in(server.requests) == sent, "the run to reach the backend")
    assert_replays(original, collect.log)
    cli("verify", collect.log)


def test_collect_takes_the_collectors_grpc_too(servers):
    collect = servers.collect("collected")
    grpc = f"otlp_grpc: {{endpoint: '{collect.grpc}', tls: {{insecure: true}}}}"
    collector = servers.collector(
        "fan-out.yaml",
        *("--config", f"yaml:exporters: {{{grpc}}}"),
        *("--config", "yaml:service::pipelines::traces::exporters: [otlp_grpc]"),
    )
    original = record_weather(collector)
    servers.until(lambda: arrived(original, collect.log), "the run to reach collect")
    assert_replays(original, collect.log)


def test_a_recorded_command_replays_from_collect_as_the_readme_says(servers, server):
    server.respond = agents.model
    collect = servers.collect("collected")
    collector = servers.collector("fan-out.yaml", COLLECT_URL=collect.url, BACKEND_URL=nowhere())
    write(
        "app.py",
        f"""
        import openai

        client = openai.OpenAI(base_url="{server.url}/v1", api_key="none")
        print(client.chat.completions.create(model="gpt-4o", messages=[]).id)
    """,
    )
    shipping = agents.shipping_to(collector.endpoints["http/protobuf"], "")
    printed = cli("record", "--", PYTHON, "app.py", env=shipping).stdout
    original = playhead.load("last", log=OWN_LOG)
    servers.until(lambda: arrived(original, collect.log), "the run to reach collect")

    assert cli("replay", "last", "--log", collect.log, "--", PYTHON, "app.py").stdout == printed
    assert playhead.load("last", log=collect.log).digest == original.digest
    assert len(server.requests) == 1


def test_the_queues_outlive_a_killed_collector_and_drain_independently(servers, server):
    server.respond = lambda request: Reply(status=503)
    collect = servers.collect("collected")
    collect.stop()
    collector = servers.collector("fan-out.yaml", COLLECT_URL=collect.url, BACKEND_URL=server.url)
    original = record_weather(collector)
    collector.kill()

    servers.start(collect)
    assert not arrived(original, collect.log)
    servers.start(collector)
    servers.until(lambda: arrived(original, collect.log), "the run to reach collect")
    assert_replays(original, collect.log)

    accepted = []
    server.respond = lambda request: accepted.append(request) or Reply()
    sent = {span for _, span in agents.span_counts(OWN_LOG)}
    servers.until(lambda: spans_in(accepted) == sent, "the run to reach the backend")


def test_every_span_arrives_once_though_collect_is_killed_under_load(servers):
    runs, steps, kills = 500, 10, []
    collect = servers.collect("collected")
    collector = servers.collector("fan-out.yaml", COLLECT_URL=collect.url, BACKEND_URL=nowhere())
    began = time.monotonic()
    with agents.crowd(collector, runs, steps) as step:
        for _ in range(steps // 2):
            before = entries(collect.log)
            step(), step()
            servers.until(lambda n=before: entries(collect.log) > n, "more spans", every=0.005)
            collect.kill()
            kills.append(entries(collect.log))
            servers.start(collect)
        servers.until(lambda: len(agents.finished(OWN_LOG)) == runs, "the runs to end")
        sent = agents.span_counts(OWN_LOG)
        servers.until(lambda: entries(collect.log) >= len(sent), "every span")
    collector.stop()
    collect.stop()

    assert len(sent) == runs * (steps + 1)
    assert kills[-1] < len(sent)
    assert agents.span_counts(collect.log) == dict.fromkeys(sent, 1)
    originals = agents.finished(OWN_LOG)
    assert {run: playhead.load(run, log=collect.log).digest for run in originals} == originals
    cli("verify", collect.log)
    print(f"\n{len(sent)} spans, each once; killed at {kills}; {time.monotonic() - began:.0f} s")


@pytest.mark.parametrize(
    ("format", "compression", "native"),
    [
        (None, None, False),
        ("json", "zstd", False),
        ("proto", "", False),
        ("json", "", False),
        ("proto", "zstd", True),
        ("json", "zstd", True),
    ],
)
def test_an_archived_run_replays(servers, format, compression, native):
    settings = {"ARCHIVE_FORMAT": format, "ARCHIVE_COMPRESSION": compression} if format else {}
    gate = f"--feature-gates={'+' if native else '-'}exporter.file.nativeCompression"
    collector = servers.collector("archive.yaml", gate, **settings)
    original = record_weather(collector)
    collector.stop()
    assert_replays(original, "archive/spans.otlp")


def test_an_archive_keeps_its_runs_through_rotation_and_restarts(servers):
    collector = servers.collector("archive.yaml", ARCHIVE_MEGABYTES=1, ARCHIVE_COMPRESSION="")
    originals = []
    for _ in range(4):
        originals.append(record_weather(collector, size=300_000))
        collector.stop()
        servers.start(collector)
    assert len(list(Path("archive").iterdir())) > 1
    assert [playhead.load(x.id, log="archive").digest for x in originals] == [
        x.digest for x in originals
    ]
    assert_replays(originals[0], "archive")
