import base64
import copy
import io
import json
import random
import re
import warnings
from dataclasses import replace

import pytest
import yaml
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

from playhead_exporter.errors import PlayheadError
from playhead_exporter.otlp import EventData, LinkData, SpanData, read_spans, span_data
from tests.exporter.otlp import downloads
from tests.exporter.otlp.writers import FIRST, lines, protos
from tests.support.shared import REPOSITORY, shared_file

pytestmark = pytest.mark.filterwarnings("error")

# How many spans each has, and how many of them have a parent.
SAMPLES = {
    "jaeger-genai-bare-trace.json": (57, 56),
    "jaeger-ui-data.json": (2, 2),
    "langfuse-trace.json": (1, 0),
    "otlp-example-trace.json": (1, 1),
    "otlp-multi-resource-pretty.json": (4, 3),
    "phoenix-rest-otlpv1.json": (6, 5),
    "phoenix-rest-spans.json": (6, 5),
    "python-console-exporter.txt": (6, 5),
    "python-otlp-json-file.jsonl": (2, 1),
    "tempo-batches.json": (1, 1),
    "weather/openinference.jsonl": (4, 3),
    "weather/openllmetry.jsonl": (4, 3),
    "weather/otel-genai-default-no-content.jsonl": (4, 3),
    "weather/otel-genai.jsonl": (4, 3),
    "weather/pydantic-ai.jsonl": (6, 4),
}
SPAN = SpanData(
    *("ab" * 16, "cd" * 8, "ef" * 8, "chat m", 3, 5000, 9000),
    attributes={"n": 1, "f": 1.0, "text": '["a"]', "gen_ai.response.finish_reasons": ("stop",)},
    events=(EventData("note", 7000, {"plan": "look"}),),
    links=(LinkData("12" * 16, "34" * 8),),
    status_code=2,
    status_message="broke",
    resource={"service.name": "support", "host.name": "h"},
    scope_name="scope",
)


def sample(name):
    return list(read_spans(shared_file(f"span-files/{name}")))


@pytest.mark.parametrize("name", SAMPLES)
def test_a_sample_has_all_its_spans_however_it_was_saved(read, tmp_path, name):
    spans = sample(name)
    assert (len(spans), sum(bool(span.parent_span_id) for span in spans)) == SAMPLES[name]
    assert all(10**18 < span.start_ns <= span.end_ns for span in spans)

    text = shared_file(f"span-files/{name}").read_text("utf-8")
    untidy = "\r\n" + text.replace("\n", "\r\n\r\n")
    # As text, since one sample holds a NaN.
    clean = repr(spans)
    assert repr(read(untidy.encode("utf-8-sig"))) == repr(read(untidy.encode("utf-16"))) == clean
    assert repr(list(read_spans(tmp_path))) == clean
    ids = {each for span in spans for each in (span.trace_id, span.span_id)}
    upper = re.sub("|".join(ids), lambda found: found[0].upper(), text)
    assert repr(read(upper.encode())) == clean


def test_the_sample_with_empty_ids_gets_a_message():
    with pytest.raises(PlayheadError, match="line 1, the traceId '' is not 32 hex"):
        sample("otlp-spec-file.jsonl")


@pytest.mark.parametrize("name", ["phoenix-rest-spans.json", "phoenix-rest-otlpv1.json"])
def test_phoenix_gives_back_the_attributes_that_were_sent(name):
    found = {span.span_id: span for span in sample(name)}
    for sent in sample("python-console-exporter.txt"):
        span = found[sent.span_id]
        assert {key: span.attributes[key] for key in sent.attributes} == sent.attributes
        assert span.parent_span_id == sent.parent_span_id
        assert abs(span.start_ns - sent.start_ns) < 2000


def test_phoenix_gives_back_json_text_and_says_when_a_page_is_missing(read):
    flat = {"metadata.a.b": 1, "tool.parameters.type": "object", "llm.tools.0.tool.name": "t"}
    page = downloads.phoenix([replace(SPAN, attributes=flat)]) | {"next_cursor": "U3Bhbjo2"}
    with pytest.warns(UserWarning, match="not the last"):
        (span,) = read(page)
    assert span.attributes == {
        "metadata": '{"a": {"b": 1}}',
        "tool.parameters": '{"type": "object"}',
        "llm.tools.0.tool.name": "t",
        "llm.model_name": "derived",
        "openinference.span.kind": "LLM",
    }
    assert (span.events, span.status_code, span.status_message) == (SPAN.events, 2, "broke")


@pytest.mark.parametrize("download", [downloads.jaeger, downloads.phoenix, downloads.langfuse])
def test_every_attribute_of_the_registry_comes_back_with_its_type(read, download):
    registry = yaml.safe_load((REPOSITORY / "semconv/model/playhead/registry.yaml").read_text())
    examples = {"string[]": ("a", "b"), "int": 7, "boolean": True, "double": 0.5}
    attributes = {
        each["id"]: examples.get(str(each["type"]), '["7"]')
        for group in registry["groups"]
        for each in group["attributes"]
    }
    (span,) = read(download([replace(SPAN, attributes=attributes)]))
    assert span.attributes == attributes


def test_jaeger_gives_back_the_whole_span(read):
    download = downloads.jaeger([SPAN])
    assert read(download) == read(download["data"][0]) == [SPAN]
    assert read({"result": json.loads(lines([FIRST])[0])}) == [FIRST]


def test_jaegers_short_ids_and_typed_tags_are_read(read):
    download = downloads.jaeger([replace(SPAN, trace_id="abc", span_id="1", parent_span_id="2")])
    download["data"][0]["spans"][0]["tags"] = [
        {"key": "large", "type": "int64", "value": str(2**60)},
        {"key": "whole", "type": "float64", "value": 1},
        {"key": "raw", "type": "binary", "value": "+/8="},
    ]
    (span,) = read(download)
    assert (span.trace_id, span.parent_span_id) == ("abc".zfill(32), "2".zfill(16))
    assert repr(span.attributes) == repr({"large": 2**60, "whole": 1.0, "raw": b"\xfb\xff"})


def test_jaegers_own_error_is_passed_on(read):
    with pytest.warns(UserWarning, match="trace not found"):
        assert read({"data": None, "total": 0, "errors": [{"msg": "trace not found"}]}) == []


def test_tempo_is_read_in_each_shape_with_ids_in_base64(read):
    text = lines([SPAN])[0].decode().replace('"kind":3', '"kind":"SPAN_KIND_CLIENT"')
    for id in "ab" * 16, "cd" * 8, "ef" * 8, "12" * 16, "34" * 8:
        text = text.replace(id, base64.b64encode(bytes.fromhex(id)).decode())
    older = text.replace("resourceSpans", "batches").replace(
        '"scope":', '"instrumentationLibrary":'
    )
    assert read(older.encode()) == read({"trace": json.loads(text)}) == [SPAN]
    assert read(older.replace("scopeSpans", "instrumentationLibrarySpans").encode()) == [SPAN]
    with pytest.warns(UserWarning, match="only part of this trace"):
        assert read({"trace": json.loads(text), "status": "PARTIAL"}) == [SPAN]


def printed_spans():
    out, provider = io.StringIO(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter(out=out)))
    tracer, times = provider.get_tracer("scope"), {"start_time": 10**18}
    parent = tracer.start_span("parent", kind=trace.SpanKind.SERVER, **times)
    link = trace.Link(parent.get_span_context(), {"why": "retry"})
    child = tracer.start_span("child", trace.set_span_in_context(parent), links=[link], **times)
    child.set_attributes({"list": [1, 2], "flag": True, "text": "é\n"})
    child.add_event("note", {"n": 1}, 10**18)
    child.set_status(trace.StatusCode.ERROR, "broke")
    for span in child, parent:
        span.end(2 * 10**18)
    return out.getvalue(), [replace(span_data(span), scope_name="") for span in (child, parent)]


def test_the_real_console_exporter_is_read_between_a_programs_own_lines(read):
    text, spans = printed_spans()
    assert read(text.encode()) == spans
    mixed = "Starting\n" + text.replace("\n}\n", "\n}\n{'answer': 4}\n")
    with pytest.warns(UserWarning, match="line 1 is no batch of spans.* 2 more"):
        assert read(mixed.encode()) == spans
    with pytest.warns(UserWarning, match=r"line \d+ \(of the document from line \d+\) is cut off"):
        assert read(text[:-50].encode()) == spans[:1]


def places(value):
    keys = value if isinstance(value, dict) else range(len(value))
    for key in keys:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


@pytest.mark.parametrize(
    "make",
    [
        lambda: downloads.jaeger([SPAN]),
        lambda: downloads.phoenix([SPAN]),
        lambda: downloads.langfuse([SPAN]),
        lambda: {"trace": json.loads(lines([FIRST])[0])},
        lambda: json.JSONDecoder().raw_decode(printed_spans()[0])[0],
    ],
    ids=["jaeger", "phoenix", "langfuse", "tempo", "console"],
)
def test_a_wrong_value_anywhere_gives_spans_that_can_be_stored_or_a_message(read, make):
    deep = json.loads("[" * 200 + "]" * 200)
    wrong = [None, True, -1, 10**400, float("nan"), "", "x", "\ud800", [], [7], {"a": []}, deep]
    chance, clean, refused = random.Random(6), make(), 0
    for _ in range(120):
        document = copy.deepcopy(clean)
        holder, key = chance.choice(list(places(document)))
        holder[key] = chance.choice(wrong)
        with warnings.catch_warnings(action="ignore"):
            try:
                protos(read(document))
            except PlayheadError:
                refused += 1
    assert refused > 10
