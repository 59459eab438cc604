import json
import re

import pytest

from playhead_exporter.errors import PlayheadError
from playhead_exporter.otlp import read_spans
from tests.support.shared import shared_file

pytestmark = pytest.mark.filterwarnings("error")

TRACE = {"id": "0D9C2F5E-1111-4222-8333-444455556666", "timestamp": "2026-01-01T00:00:00Z"}
CALL = {"id": "c1", "type": "function", "function": {"name": "f", "arguments": '{"a": 1}'}}


def observation(id="one", type="GENERATION", **stated):
    times = {"startTime": "2026-01-01T00:00:00.250Z", "endTime": None}
    return {"id": id, "traceId": TRACE["id"], "type": type, "name": id, **times, **stated}


def download(*observations):
    return {"trace": TRACE, "observations": observations}


def test_the_sample_keeps_its_model_usage_and_messages():
    (span,) = read_spans(shared_file("span-files/langfuse-trace.json"))
    stated = span.attributes
    assert (span.scope_name, span.end_ns - span.start_ns) == ("pydantic-ai", 1_820_000_000)
    assert stated["gen_ai.request.model"] == "gemini-2.5-flash"
    assert stated["gen_ai.usage.output_tokens"] == 159
    assert stated["gen_ai.response.finish_reasons"] == ("stop",)
    assert json.loads(stated["gen_ai.output.messages"])[0]["finish_reason"] == "stop"


def test_any_ids_become_hex_and_keep_their_parents_in_every_shape(read):
    both = [
        observation("time-12_chatcmpl-x", "SPAN"),
        observation("b", "TOOL", parentObservationId="time-12_chatcmpl-x", level="ERROR"),
    ]
    parent, child = spans = read(download(*both))
    assert re.fullmatch("[0-9a-f]{16}", parent.span_id)
    assert (child.parent_span_id, child.status_code) == (parent.span_id, 2)
    assert child.trace_id == "0d9c2f5e111142228333444455556666"
    assert child.start_ns == child.end_ns == 1_767_225_600_250_000_000
    assert read(TRACE | {"observations": both}) == read({"data": both}) == spans


@pytest.mark.parametrize("spell", [lambda value: value, json.dumps], ids=["values", "text"])
def test_a_generation_of_langfuses_own_sdk_gets_the_genai_attributes(read, spell):
    asked = [
        {"role": "user", "content": "hi"},
        {"role": "tool", "tool_call_id": "c", "content": "4"},
    ]
    generation = observation(
        model="m",
        modelParameters={"temperature": "0.5", "max_tokens": "inf"},
        usageDetails={"input": 3, "output": 4},
        input=spell({"messages": asked, "tools": [{"name": "f"}]}),
        output=spell({"role": "assistant", "content": None, "tool_calls": [CALL]}),
    )
    (span,) = read(download(generation))
    stated = {key[7:]: value for key, value in span.attributes.items() if key.startswith("gen_ai.")}
    assert [message["parts"] for message in json.loads(stated.pop("input.messages"))] == [
        [{"type": "text", "content": "hi"}],
        [{"type": "tool_call_response", "id": "c", "response": "4"}],
    ]
    assert json.loads(stated.pop("output.messages"))[0]["parts"] == [
        {"type": "tool_call", "id": "c1", "name": "f", "arguments": {"a": 1}}
    ]
    assert stated == {
        "operation.name": "chat",
        "request.model": "m",
        "request.temperature": 0.5,
        "usage.input_tokens": 3,
        "usage.output_tokens": 4,
        "tool.definitions": '[{"name": "f"}]',
    }


@pytest.mark.parametrize(
    "output",
    [
        {"role": "assistant", "content": [{"type": "text", "text": "a"}, {"type": "image"}]},
        {"choices": [{"message": {"role": "assistant", "content": "a"}}]},
        json.dumps({"choices": [{"message": {"role": "assistant", "content": "a"}}]}),
    ],
)
def test_an_answer_that_cannot_be_converted_whole_is_kept_only_as_it_was(read, output):
    (span,) = read(download(observation(output=output)))
    assert "gen_ai.output.messages" not in span.attributes
    assert "assistant" in span.attributes["langfuse.observation.output"]


@pytest.mark.parametrize(
    ("sent", "key"),
    [
        ({}, "gen_ai.tool.call.result"),
        ({"openinference.span.kind": "TOOL"}, "output.value"),
        ({"traceloop.entity.name": "f"}, "traceloop.entity.output"),
    ],
)
def test_content_goes_back_where_its_instrumentation_had_it(read, sent, key):
    (span,) = read(download(observation("f", "TOOL", output="4", metadata={"attributes": sent})))
    assert span.attributes[key] == "4"


def test_a_download_without_content_gives_its_spans_and_a_warning(read):
    with pytest.warns(UserWarning, match="leaves them out of a download from 350"):
        assert len(read(download(*(observation(str(n), "SPAN") for n in range(350))))) == 350


def test_a_list_of_traces_says_that_it_lacks_the_observations(read):
    with pytest.raises(PlayheadError, match="only the ids"):
        read({"data": [TRACE | {"observations": ["one"]}]})
