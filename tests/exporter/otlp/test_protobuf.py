import json
from dataclasses import replace

import pytest
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.trace import Link, SpanKind, StatusCode

from playhead_exporter.errors import PlayheadError
from playhead_exporter.otlp import SpanData, decode_span, encode_data, encode_span, run_id_of

SPAN = SpanData("ab" * 16, "cd" * 8)


def stored(value):
    return decode_span(encode_data(replace(SPAN, attributes={"a": value}))).attributes["a"]


def test_a_span_says_what_the_stock_encoder_says():
    tracer = TracerProvider().get_tracer("scope", "1.2")
    with tracer.start_as_current_span("parent") as parent:
        link = Link(parent.get_span_context(), {"why": "because"})
        span = tracer.start_span("child", kind=SpanKind.CLIENT, links=[link])
    span.set_attributes({"text": "é", "flag": False, "count": 0, "ratio": 0.5, "list": [1, 2]})
    span.add_event("note", {"plan": "look"})
    span.set_status(StatusCode.ERROR, "broke")
    span.end()
    decoded = decode_span(encode_span(span))
    assert decoded == decode_span(encode_spans([span]).SerializeToString())
    assert decoded.parent_span_id == f"{parent.get_span_context().span_id:016x}"


@pytest.mark.parametrize(
    "value", ["", b"\xff", None, (), {}, (1, "a", None), {"k": {"l": (True,)}}]
)
def test_what_otlp_can_hold_comes_back(value):
    assert stored(value) == value


def test_a_lone_surrogate_is_escaped_so_that_json_gets_it_back():
    assert json.loads(stored('"é\ud800"')) == "é\ud800"
    span = replace(SPAN, name="\udc00", status_message="\udc00", attributes={"\udc00": 1})
    assert decode_span(encode_data(span)).name == "\\udc00"


def test_other_values_become_text_without_running_their_code():
    class Hostile:
        def __repr__(self):
            raise AssertionError

    loop, deep = [], {}
    loop += [loop, loop]
    for _ in range(500):
        deep = {"a": deep}
    assert stored(Hostile()).endswith("Hostile>")
    assert stored(2**70) == str(2**70)
    assert stored(loop) == ("<nested too deeply>",) * 2
    assert "nested too deeply" in str(stored(deep))


@pytest.mark.parametrize(
    ("named", "run"), [("EF" * 16, "ef" * 16), ("x", "ab" * 16), (7, "ab" * 16)]
)
def test_a_span_belongs_to_the_run_it_names_else_to_its_trace(named, run):
    assert run_id_of(replace(SPAN, attributes={"playhead.run.id": named})) == run


@pytest.mark.parametrize("body", [b"", b"\xff\xff", encode_data(SPAN) * 2])
def test_a_body_that_is_not_one_span_is_refused(body):
    with pytest.raises(PlayheadError, match="not one span"):
        decode_span(body)
