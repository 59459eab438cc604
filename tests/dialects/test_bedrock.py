import pytest

from tests.dialects.wire import (
    aws_message,
    aws_stream,
    blob,
    call,
    prompt,
    reasoning,
    reply,
    reply_parts,
    result,
    settings,
    text,
    usage,
)

NAME = "bedrock.converse"


def start(index, **fields):
    return {"contentBlockStart": {"contentBlockIndex": index, "start": fields}}


def delta(index, **fields):
    return {"contentBlockDelta": {"contentBlockIndex": index, "delta": fields}}


EVENTS = [
    delta(0, reasoningContent={"text": "Hm"}),
    delta(1, text="Hel"),
    delta(1, text="lo"),
    start(2, toolUse={"toolUseId": "1", "name": "f"}),
    delta(2, toolUse={"input": '{"a"'}),
    delta(2, toolUse={"input": ": 1}"}),
    start(3, toolUse={"toolUseId": "2", "name": "g"}),
    start(4, image={"format": "png"}),
    delta(4, image={"source": {"bytes": "YQ=="}}),
    {"messageStop": {"stopReason": "tool_use"}},
    {"metadata": {"usage": {"inputTokens": 3, "cacheReadInputTokens": 20, "outputTokens": 9}}},
]


def test_a_stream_is_assembled_with_cached_tokens_in_the_input():
    found = reply(NAME, aws_stream(*EVENTS))

    assert found.messages[0]["parts"] == [
        reasoning("Hm"),
        text("Hello"),
        call("1", "f", {"a": 1}),
        call("2", "g", {}),
        blob("image", "image/png", "YQ=="),
    ]
    assert usage(found) == {"input_tokens": 23, "cache_read.input_tokens": 20, "output_tokens": 9}
    assert (found.streamed, found.complete) == (True, True)


def test_an_exception_in_a_stream_is_named():
    failure = aws_message("throttlingException", {"message": "Slow"}, header=":exception-type")

    found = reply(NAME, aws_stream(*EVENTS[:2]) + failure)

    assert found.attributes == {"error.type": "throttlingException"}
    assert not found.complete


def test_an_error_type_loses_its_namespace():
    found = reply(NAME, {"__type": "com.amazon.coral#ValidationException"}, 400)

    assert found.attributes == {"error.type": "ValidationException"}


def test_settings_come_from_the_path_and_both_configurations():
    found = settings(
        NAME,
        "/model/a.b:0/converse",
        inferenceConfig={"maxTokens": 9, "stopSequences": ["END"]},
        additionalModelRequestFields={"top_k": 3},
    )

    assert found == {
        "model": "a.b:0",
        "max_tokens": 9,
        "stop_sequences": ("END",),
        "top_k": 3.0,
        "stream": False,
    }


def test_a_prompt_has_its_media_and_results_but_no_cache_points():
    media = [
        {"document": {"format": "pdf", "source": {"bytes": "AAAA"}}},
        {"video": {"format": "mp4", "source": {"s3Location": {"uri": "s3://b/v"}}}},
        {"guardContent": {"text": {"text": "Hi"}}},
    ]
    answered = [{"toolResult": {"toolUseId": "1", "content": [{"json": 2}]}}]
    found = prompt(
        NAME,
        system=[{"text": "Be brief"}, {"cachePoint": {"type": "default"}}],
        messages=[{"role": "user", "content": media}, {"role": "user", "content": answered}],
        toolConfig={"tools": [{"toolSpec": {"name": "f", "inputSchema": {"json": {}}}}]},
    )

    video = {"type": "uri", "modality": "video", "mime_type": "video/mp4", "uri": "s3://b/v"}
    assert found.system_instructions == [text("Be brief")]
    assert found.messages == [
        {"role": "user", "parts": [blob("document", "application/pdf", "AAAA"), video, text("Hi")]},
        {"role": "tool", "parts": [result("1", [{"json": 2}])]},
    ]
    assert found.tool_definitions == [{"type": "function", "name": "f", "parameters": {}}]


@pytest.mark.parametrize(
    ("content", "body"),
    [
        ([{"text": "Hi"}], {"output": {"message": {"content": [{"text": "Yes"}]}}}),
        ("Hi", {"choices": [{"message": {"content": "Yes"}}]}),
    ],
    ids=["nova", "openai"],
)
def test_invoke_model_is_read_in_the_models_own_format(content, body):
    asked = prompt("bedrock.invoke", messages=[{"role": "user", "content": content}])

    assert asked.messages == [{"role": "user", "parts": [text("Hi")]}]
    assert reply_parts("bedrock.invoke", body) == [text("Yes")]


def test_titan_embeddings_give_their_tokens():
    found = reply("bedrock.embeddings", {"embedding": [0.5], "inputTextTokenCount": 2})

    assert usage(found) == {"input_tokens": 2}
