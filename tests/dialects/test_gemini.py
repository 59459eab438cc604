import json

import pytest

from tests.dialects.wire import (
    blob,
    call,
    prompt,
    reasoning,
    reply,
    reply_parts,
    result,
    settings,
    sse,
    text,
    usage,
)

NAME = "gemini.generate"


def saying(*parts, **candidate):
    return {"candidates": [{"content": {"role": "model", "parts": list(parts)}, **candidate}]}


EVENTS = [
    saying({"text": "Hm", "thought": True}),
    saying({"text": "Hel"}),
    saying({"text": "lo"}, finishReason="MAX_TOKENS"),
]


@pytest.mark.parametrize("body", [sse(*EVENTS), EVENTS], ids=["events", "array"])
def test_a_stream_is_read_in_either_framing(body):
    found = reply(NAME, body)

    parts = [reasoning("Hm"), text("Hello")]
    assert found.messages == [{"role": "assistant", "parts": parts, "finish_reason": "length"}]
    assert found.attributes == {"gen_ai.response.finish_reasons": ("MAX_TOKENS",)}
    assert (found.streamed, found.complete) == (True, True)


def test_a_cut_array_keeps_the_elements_that_arrived():
    body = json.dumps(EVENTS, indent=2).encode()

    found = reply(NAME, body[: body.rindex(b"candidates")])

    assert found.messages == [{"role": "assistant", "parts": [reasoning("Hm"), text("Hel")]}]
    assert (found.streamed, found.complete) == (True, False)


def test_an_error_in_an_array_is_no_stream():
    found = reply(NAME, [{"error": {"code": 429, "status": "RESOURCE_EXHAUSTED"}}], 429)

    assert found.attributes == {"error.type": "RESOURCE_EXHAUSTED"}
    assert not found.streamed


def test_input_and_output_add_up_to_geminis_total():
    counts = {
        "promptTokenCount": 100,
        "cachedContentTokenCount": 60,
        "toolUsePromptTokenCount": 10,
        "candidatesTokenCount": 5,
        "thoughtsTokenCount": 20,
    }

    assert usage(reply(NAME, {"usageMetadata": counts})) == {
        "input_tokens": 110,
        "cache_read.input_tokens": 60,
        "output_tokens": 25,
        "reasoning.output_tokens": 20,
    }


def test_a_blocked_prompt_gives_its_reason_and_ends_the_stream():
    found = reply(NAME, sse({"promptFeedback": {"blockReason": "OTHER"}}))

    assert found.attributes == {"gen_ai.response.finish_reasons": ("OTHER",)}
    assert found.messages[0]["finish_reason"] == "content_filter"
    assert found.complete


def test_candidates_are_kept_apart():
    body = sse(saying({"text": "B"}, index=1), saying({"text": "A"}))

    assert [each["parts"] for each in reply(NAME, body).messages] == [[text("A")], [text("B")]]


def test_only_a_call_for_the_caller_makes_the_finish_reason_a_tool_call():
    function = saying({"functionCall": {"name": "f"}}, finishReason="STOP")
    code = saying({"executableCode": {"code": "1"}}, finishReason="STOP")

    assert reply(NAME, function).messages[0]["finish_reason"] == "tool_call"
    assert reply(NAME, code).messages[0]["finish_reason"] == "stop"


def test_arguments_streamed_by_path_are_put_together():
    def more(path, **value):
        arguments = [{"jsonPath": path, **value}]
        return saying({"functionCall": {"partialArgs": arguments, "willContinue": True}})

    body = sse(
        saying({"functionCall": {"id": "1", "name": "f", "willContinue": True}}),
        more("$.to.city", stringValue="Par"),
        more("$.to.city", stringValue="is"),
        more("$.days[0]", numberValue=0),
        more("$.days[1]", nullValue=None),
        saying({"functionCall": {}}),
        saying({"functionCall": {"id": "2", "name": "g", "args": {}}}),
    )

    assert reply_parts(NAME, body) == [
        call("1", "f", {"to": {"city": "Paris"}, "days": [0, None]}),
        call("2", "g", {}),
    ]


def test_a_request_may_spell_its_fields_with_underscores():
    answered = {"function_response": {"id": "1", "response": {"the_sum": 2}}}
    found = prompt(
        NAME,
        system_instruction={"parts": {"text": "Be brief"}},
        contents=[
            {"parts": [{"inline_data": {"mime_type": "audio/wav", "data": "-_8="}}]},
            {"role": "model", "parts": [{"function_call": {"id": "1", "name": "f", "args": {}}}]},
            {"role": "user", "parts": [answered]},
        ],
        tools=[{"function_declarations": [{"name": "f"}]}, {"google_search": {}}],
    )

    assert found.system_instructions == [text("Be brief")]
    assert found.messages == [
        {"role": "user", "parts": [blob("audio", "audio/wav", "+/8=")]},
        {"role": "assistant", "parts": [call("1", "f", {})]},
        {"role": "tool", "parts": [result("1", {"the_sum": 2})]},
    ]
    assert [tool["name"] for tool in found.tool_definitions] == ["f", "googleSearch"]
    assert settings(
        NAME, "/models/g:streamGenerateContent", generation_config={"top_k": 3, "seed": 7}
    ) == {"model": "g", "top_k": 3.0, "seed": 7, "stream": True}


def test_embeddings_give_their_inputs_and_the_tokens_of_a_whole_batch():
    prediction = {"embeddings": {"values": [0.5], "statistics": {"token_count": 2.0}}}
    found = prompt("gemini.embeddings", requests=[{"content": {"parts": [{"text": "a"}]}}])

    assert found.messages == [{"role": "user", "parts": [text("a")]}]
    assert usage(reply("gemini.embeddings", {"predictions": [prediction] * 2})) == {
        "input_tokens": 4
    }


def test_the_last_usage_of_a_stream_replaces_the_earlier_ones():
    reports = [{"candidatesTokenCount": 5}, {"thoughtsTokenCount": 7}, {"trafficType": "ON_DEMAND"}]

    found = reply(NAME, sse(*({"usageMetadata": report} for report in reports)))

    assert usage(found) == {"output_tokens": 7, "reasoning.output_tokens": 7}
