"""What reaches a backend, and what does not."""

import asyncio
import contextlib
import json
import random
import sqlite3
import threading
import time
from dataclasses import replace

import httpx
import openai
import pytest
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF

import playhead
import playhead_semconv as semconv
from playhead.recorder.sinks import export_queue
from playhead_exporter import otlp
from tests.support.server import chat, chat_event, event_stream

both_protocols = pytest.mark.parametrize("backend", ["http", "grpc"], indirect=True)

KEY = "sk-proj-" + "Ab3dEf6hIj9kLm2nOp5qRs8tUv1wXy4z"


@playhead.tool
def echo(text):
    return text


@playhead.tool
def blob(size):
    return "x " * (size // 2)


@playhead.tool
def fail(text):
    raise ValueError(text)


@playhead.retrieval(source="manuals")
def search(query, limit=3):
    return [{"id": "d1", "score": 0.5, "text": "PRIVATE chunk"}]


@playhead.agent
def small(text="hi"):
    return echo(text)


@playhead.agent
def tour(url, question):
    with openai.OpenAI(base_url=url, api_key=KEY) as client:
        ask = {"model": "m", "messages": [{"role": "user", "content": question}]}
        client.chat.completions.create(**ask)
        list(client.chat.completions.create(**{**ask, "model": "s"}, stream=True))
    httpx.get(f"{url}/page?q=PRIVATE&api_key={KEY}", headers={"Authorization": f"Bearer {KEY}"})
    playhead.note("PRIVATE plan", playhead.state("memory", ["PRIVATE memory"]))
    playhead.check("PRIVATE check", True)
    search("PRIVATE query")
    with pytest.raises(ValueError, match="PRIVATE"):
        fail("PRIVATE error")
    return echo(["PRIVATE \ud800", b"\xff", random.choice(["PRIVATE"]), time.time()])


@pytest.fixture
def model(server):
    server.respond = lambda request: (
        event_stream([chat_event("PRIVATE stream", "stop"), b"data: [DONE]\n\n"])
        if b'"stream"' in request.body
        else chat("PRIVATE answer")
    )
    return server


def as_file(spans):
    otlp.write_spans(spans, "arrived.json", "otlp-json")
    return "arrived.json"


def warnings(caplog):
    return "\n".join(record.getMessage() for record in caplog.records if record.name == "playhead")


@both_protocols
def test_a_run_arrives_with_the_standard_settings(backend, monkeypatch):
    monkeypatch.setenv("OTEL_SERVICE_NAME", "shop")
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", f"team=refunds,note={KEY}")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "X-Team=a%20b,authorization=Basic YQ==")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")
    playhead.init()
    small()
    assert playhead.flush()

    ids = sorted((node.trace_id, node.id) for node in playhead.load("last").nodes)
    assert sorted((span.trace_id, span.span_id) for span in backend.spans) == ids
    root, tool = backend.named("invoke_agent small"), backend.named("execute_tool echo")
    assert tool.parent_span_id == root.span_id
    assert root.resource.items() >= {"service.name": "shop", "team": "refunds"}.items()
    assert KEY not in root.resource["note"]
    assert backend.headers[0].items() >= {"x-team": "a b", "authorization": "Basic YQ=="}.items()


def test_aflush_waits_for_the_backend(backend):
    playhead.init()
    small()
    assert asyncio.run(playhead.aflush())
    assert len(backend.spans) == 2


@pytest.mark.parametrize(
    "setting",
    [
        "OTEL_TRACES_EXPORTER=none",
        "OTEL_TRACES_EXPORTER=console",
        "OTEL_SDK_DISABLED=true",
        "PLAYHEAD_EXPORT=false",
    ],
)
def test_sending_can_be_turned_off(backend, monkeypatch, setting):
    monkeypatch.setenv(*setting.split("="))
    playhead.init()
    small()
    playhead.flush()
    assert (backend.spans, playhead.load("last").status) == ([], "ok")


def test_only_metadata_leaves_by_default(backend, model):
    playhead.init()
    tour(model.url, "PRIVATE question")
    playhead.flush()

    assert len(backend.spans) == len(playhead.load("last").nodes) == 8
    assert b"PRIVATE" not in b"".join(backend.bodies)
    assert not any(semconv.ENTROPY in span.attributes for span in backend.spans)
    stated = backend.named("chat m").attributes
    assert stated["gen_ai.usage.input_tokens"] == 11
    assert stated["gen_ai.response.model"] == "gpt-4o-2024-08-06"
    failed = backend.named("execute_tool fail")
    assert (failed.status_code, failed.attributes["error.type"]) == (2, "ValueError")
    refusal = pytest.raises(playhead.PlayheadError, match="PLAYHEAD_EXPORT_CONTENT=true")
    with refusal, playhead.replay(as_file(backend.spans)):
        tour(model.url, "PRIVATE question")


def test_with_content_what_arrives_replays_whatever_the_limits(backend, model, monkeypatch):
    monkeypatch.setenv("PLAYHEAD_EXPORT_CONTENT", "true")
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", "always_off")
    for name in ("ATTRIBUTE_VALUE_LENGTH", "ATTRIBUTE_COUNT", "SPAN_EVENT_COUNT"):
        monkeypatch.setenv(f"OTEL_{name}_LIMIT", "1")
    playhead.init()
    tour(model.url, "Why?")
    playhead.flush()
    model.stop()
    original, arrived = playhead.load("last"), backend.spans

    with playhead.replay(as_file(arrived)) as replay:
        tour(model.url, "Why?")
    playhead.flush()

    assert replay.result.digest == original.digest
    assert [n.output for n in playhead.load("arrived.json").nodes] == [
        n.output for n in original.nodes
    ]
    assert backend.spans == arrived  # The replay has sent nothing.
    for name, said in (("chat m", "PRIVATE answer"), ("chat s", "PRIVATE stream")):
        stated = backend.named(name).attributes
        assert json.loads(stated["gen_ai.input.messages"])[0]["parts"][0]["content"] == "Why?"
        assert json.loads(stated["gen_ai.output.messages"])[0]["parts"][0]["content"] == said
    stated = backend.named("execute_tool fail").attributes
    assert json.loads(stated["gen_ai.tool.call.arguments"]) == {"text": "PRIVATE error"}
    stated = backend.named("retrieval manuals").attributes
    assert stated["gen_ai.retrieval.query.text"] == "PRIVATE query"
    documents = [{"id": "d1", "score": 0.5, "content": "PRIVATE chunk"}]
    assert json.loads(stated["gen_ai.retrieval.documents"]) == documents
    kinds = {type(value) for span in arrived for value in span.attributes.values()}
    assert kinds <= {str, int, float, bool, tuple}


def test_secrets_and_personal_data_are_in_no_exported_span(backend, model):
    playhead.init(export_content=True, redact="email")
    tour(model.url, f"I am ann@example.com, and my key is {KEY}")
    playhead.flush()
    sent = b"".join(backend.bodies)
    assert b"and my key is [REDACTED" in sent
    assert KEY.encode() not in sent
    assert b"ann@example.com" not in sent


def test_a_run_inside_off_is_not_exported(backend):
    playhead.init(export_content=True)

    @playhead.agent
    async def serve(customer):
        await asyncio.sleep(0)
        return echo(customer)

    async def opted_out():
        with playhead.off():
            await serve("OPTED-OUT")

    async def both():
        await asyncio.gather(opted_out(), serve("WILLING"))

    asyncio.run(both())
    playhead.flush()
    assert len(backend.spans) == 2
    assert b"WILLING" in b"".join(backend.bodies)
    assert b"OPTED-OUT" not in b"".join(backend.bodies)


def test_a_run_with_a_gap_arrives_as_one(backend):
    playhead.init(export_content=True)
    with playhead.run("partly"), playhead.off():
        echo("left out")
    playhead.flush()
    arrived = playhead.load(as_file(backend.spans))
    assert (arrived.digest, arrived.gaps) == (None, playhead.load("last").gaps)


@pytest.mark.parametrize("flushed_first", [False, True])
def test_a_late_node_arrives_once_and_the_digest_holds(backend, flushed_first):
    playhead.init(export_content=True)
    began, go, threads = threading.Event(), threading.Event(), []

    @playhead.tool
    def slow():
        began.set()
        go.wait(30)
        return "at last"

    with playhead.run("race"):
        threads.append(threading.Thread(target=slow))
        threads[0].start()
        began.wait(30)
    if flushed_first:
        playhead.flush()
    go.set()
    threads[0].join()
    playhead.flush()

    assert len(backend.spans) == 2
    arrived = playhead.load(as_file(backend.spans))
    assert arrived.digest == playhead.load("last").digest is not None
    assert arrived.nodes[1].output == (None if flushed_first else "at last")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda text: text[:3], "playhead.output is cut off: it has 3 of its 7 bytes"),
        (lambda text: text[::-1], "playhead.output was changed"),
        (lambda text: "", "playhead.output is missing"),
    ],
)
def test_a_payload_that_is_damaged_but_still_json_is_named(backend, change, words):
    playhead.init(export_content=True)
    echo(1234567)
    playhead.flush()
    (span,) = backend.spans
    attributes = {**span.attributes, semconv.OUTPUT: change(span.attributes[semconv.OUTPUT])}
    with pytest.raises(playhead.PlayheadError, match=words):
        playhead.load(as_file([replace(span, attributes=attributes)]))


def test_a_limit_that_cuts_the_checks_too_still_names_the_payload(backend):
    playhead.init(export_content=True)
    echo("x" * 99)
    playhead.flush()
    (span,) = backend.spans
    cut = {k: v[:64] if isinstance(v, str) else v for k, v in span.attributes.items()}
    with pytest.raises(playhead.PlayheadError, match=r"playhead\.input is cut off"):
        playhead.load(as_file([replace(span, attributes=cut)]))


@both_protocols
def test_one_span_that_is_too_large_takes_no_other_with_it(backend, caplog):
    playhead.init(export_content=True)
    with playhead.run("mixed"):
        echo("before")
        blob(6 << 20)
        echo("after")
    playhead.flush()

    outputs = [span.attributes.get(semconv.OUTPUT) for span in backend.spans]
    assert outputs == ['"before"', None, '"after"', None]
    assert backend.named("execute_tool blob").attributes[semconv.CONTENT_WITHHELD] == "size"
    assert "too large" in warnings(caplog)
    assert "execute_tool blob" in warnings(caplog)
    assert len(playhead.load("last").select("tool:blob")[0].output) == 6 << 20


@pytest.mark.parametrize("content", [False, True])
def test_a_query_follows_the_database_conventions(backend, content):
    playhead.init(export_content=content)
    statement = "SELECT count(*), 'from PRIVATE', ? FROM sqlite_master"
    with playhead.run("query"), contextlib.closing(sqlite3.connect(":memory:")) as db:
        db.execute(statement, ["PRIVATE"]).fetchall()
    playhead.flush()

    stated = backend.named("SELECT sqlite_master").attributes
    assert {key: value for key, value in stated.items() if key.startswith("db.")} == {
        "db.system.name": "sqlite",
        "db.operation.name": "SELECT",
        "db.collection.name": "sqlite_master",
        "db.query.summary": "SELECT sqlite_master",
        **({"db.query.text": statement, "db.response.returned_rows": 1} if content else {}),
    }
    assert ("PRIVATE" in repr(backend.spans)) == content
    if content:
        assert playhead.load(as_file(backend.spans)).digest == playhead.load("last").digest


def test_batches_are_halved_and_copies_left_out_before_any_content_is(backend, caplog):
    backend.limit = 30_000
    playhead.init(export_content=True)
    with playhead.run("many"):
        for size in (5_000, 5_000, 20_000, 5_000, 5_000):
            blob(size)
    playhead.flush()
    assert playhead.load(as_file(backend.spans)).digest == playhead.load("last").digest
    assert warnings(caplog) == ""


@both_protocols
def test_a_busy_backend_gets_each_span_once_and_random_does_not_move(backend, caplog):
    backend.script = ["busy"]
    playhead.init()
    before = random.getstate()
    small()
    playhead.flush()
    assert (len(backend.spans), warnings(caplog)) == (2, "")
    assert random.getstate() == before


@both_protocols
@pytest.mark.parametrize(("action", "words"), [("denied", "refused"), ("partial", "too old")])
def test_a_refusal_is_reported_and_not_retried(backend, caplog, action, words):
    backend.script = [action]
    playhead.init()
    echo("lost")
    assert playhead.flush()
    small()
    playhead.flush()
    assert len(backend.spans) == 2
    assert words in warnings(caplog)


def test_a_stuck_backend_holds_no_run_up_and_its_queue_is_bounded(backend, caplog, monkeypatch):
    monkeypatch.setattr(export_queue, "_MAX_QUEUED_BYTES", 10_000)
    asked, go, respond = threading.Event(), threading.Event(), backend.server.respond
    backend.server.respond = lambda request: (asked.set(), go.wait(30), respond(request))[-1]
    playhead.init()
    echo("first")
    assert asked.wait(30)
    with playhead.run("burst") as run:
        for number in range(20):
            echo(number)

    assert (len(playhead.load(run.id).nodes), backend.spans) == (21, [])
    go.set()
    playhead.flush()
    assert len(backend.spans) == 6
    assert "queue for it was full" in warnings(caplog)


def test_no_upload_is_recorded_neither_playheads_nor_another_tracers(backend):
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter()))
    playhead.init()

    @playhead.agent
    def traced(upload):
        echo("hi")
        if upload():
            provider.get_tracer("app").start_span("theirs").end()
            playhead.flush()

    traced(lambda: True)
    assert backend.names[0] == "execute_tool echo"
    assert "theirs" in backend.names
    assert [node.selector for node in playhead.load("last").nodes][1:] == ["tool:echo#1"]
    with playhead.replay("last") as replay:
        traced(lambda: False)
    assert replay.result.digest == playhead.load("last").digest


def test_a_run_nests_in_the_applications_trace_even_an_unsampled_one(backend):
    tracer = TracerProvider(ALWAYS_OFF, shutdown_on_exit=False).get_tracer("app")
    playhead.init()
    with tracer.start_as_current_span("request") as outer:
        small()
        assert trace.get_current_span() is outer
    playhead.flush()
    root, context = backend.named("invoke_agent small"), outer.get_span_context()
    assert (int(root.trace_id, 16), int(root.parent_span_id, 16)) == context[:2]


def test_the_applications_provider_gets_the_spans_in_place_of_the_endpoint(backend):
    limits, memory = (
        SpanLimits(max_span_attributes=1, max_attribute_length=1),
        InMemorySpanExporter(),
    )
    provider = TracerProvider(ALWAYS_OFF, Resource({"service.name": "own"}), span_limits=limits)
    provider.add_span_processor(BatchSpanProcessor(memory))
    playhead.init(tracer_provider=provider, export_content=True)
    small()
    provider.shutdown()  # With no flush before it.

    got, original = list(map(otlp.span_data, memory.get_finished_spans())), playhead.load("last")
    assert {span.span_id for span in got} == {node.id for node in original.nodes}
    assert {span.resource["service.name"] for span in got} == {"own"}
    assert playhead.load(as_file(got)).digest == original.digest
    assert backend.spans == []


def test_a_failing_processor_is_reported_and_harms_nothing(caplog):
    class Failing(SimpleSpanProcessor):
        def on_end(self, span):
            raise RuntimeError

    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(Failing(InMemorySpanExporter()))
    playhead.init(tracer_provider=provider)
    assert small() == "hi"
    assert playhead.flush()
    assert playhead.load("last").status == "ok"
    assert caplog.records  # The SDK logs it, or in older versions Playhead does.
