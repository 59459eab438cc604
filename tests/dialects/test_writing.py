"""Written replies and errors, as the providers' own clients and stream helpers take them."""

import json
import ssl

import anthropic
import botocore.config
import botocore.session
import openai
import pytest
from google import genai

from playhead.dialects import (
    DIALECTS,
    Reply,
    UnwritableError,
    by_name,
    read_reply,
    write_error,
    write_reply,
)
from tests.dialects.wire import call, reasoning, text
from tests.support import server as http

ASK = [{"role": "user", "content": "Hi"}]
SAID = "Zwölf  Grad,\nand a line\u2028more 🌦 "
WEATHER = {"city": "São Paulo", "days": [1, 2]}
PARTS = [reasoning("Let me see."), text(SAID), call("c1", "weather", WEATHER), call("c2", "t", {})]
STATED = {
    "gen_ai.response.id": "r1",
    "gen_ai.response.model": "m-2",
    "gen_ai.usage.input_tokens": 30,
    "gen_ai.usage.cache_read.input_tokens": 20,
    "gen_ai.usage.output_tokens": 7,
}
CHATS = [
    "openai.chat",
    "openai.responses",
    "anthropic.messages",
    "gemini.generate",
    "bedrock.converse",
]


def reply(*parts, finish=None, stated=STATED, complete=True):
    message = {"role": "assistant", "parts": list(parts), "finish_reason": finish}
    return Reply(stated, [message], complete=complete)


def again(name, given, streamed=False):
    written = write_reply(by_name(name), given, {}, streamed=streamed)
    return read_reply(by_name(name), 200, written.content_type, b"".join(written.chunks))


@pytest.fixture(scope="module")
def provider():
    with http.Server() as server:

        def answer(name, given, **more):
            def respond(request):
                path, _, query = request.path.partition("?")
                streamed = bool(request.json.get("stream")) or "stream" in path
                written = write_reply(
                    by_name(name), given, request.json,
                    streamed=streamed, path=path, query=query, **more,
                )  # fmt: skip
                headers = {"Content-Type": written.content_type}
                return http.Reply(iter(written.chunks), headers=headers)

            server.respond = respond

        server.answer = answer
        yield server


@pytest.fixture(scope="module")
def gpt(provider):
    # The client then checks each body against its own types.
    with openai.OpenAI(
        api_key="k", base_url=provider.url, _strict_response_validation=True
    ) as made:
        yield made


@pytest.fixture(scope="module")
def claude(provider):
    options = {"base_url": provider.url, "_strict_response_validation": True}
    with anthropic.Anthropic(api_key="k", **options) as made:
        yield made


@pytest.fixture(scope="module")
def gemini(provider):
    plain = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    options = {
        "base_url": provider.url,
        "client_args": {"verify": plain},
        "async_client_args": {"verify": plain, "ssl": plain},
    }
    with genai.Client(api_key="k", vertexai=False, http_options=options) as made:
        yield made.models


@pytest.fixture(scope="module")
def bedrock(provider):
    config = botocore.config.Config(retries={"total_max_attempts": 1}, defaults_mode="legacy")
    made = botocore.session.Session().create_client(
        "bedrock-runtime", "us-east-1", endpoint_url=provider.url, config=config,
        aws_access_key_id="k", aws_secret_access_key="k",
    )  # fmt: skip
    yield made
    made.close()


def test_openai_chat_is_the_same_whole_and_through_the_stream_helper(provider, gpt):
    second = {"role": "assistant", "parts": [{"type": "refusal", "content": "I will not."}]}
    provider.answer("openai.chat", Reply(STATED, [*reply(*PARTS).messages, second]))

    whole = gpt.chat.completions.create(model="m", messages=ASK)
    usage = {"include_usage": True}
    with gpt.chat.completions.stream(model="m", messages=ASK, stream_options=usage) as stream:
        streamed = stream.get_final_completion()

    for got in whole, streamed:
        first, refused = got.choices
        calls = [(c.id, c.function.name, c.function.arguments) for c in first.message.tool_calls]
        assert calls == [("c1", "weather", '{"city":"São Paulo","days":[1,2]}'), ("c2", "t", "{}")]
        assert (first.message.content, first.finish_reason) == (SAID, "tool_calls")
        assert first.message.reasoning_content == "Let me see."
        assert (refused.message.content, refused.message.refusal) == (None, "I will not.")
        assert (got.id, got.model, got.usage.total_tokens) == ("r1", "m-2", 37)


def test_every_chunk_has_a_choice_unless_usage_was_asked_for(provider, gpt):
    provider.answer("openai.chat", reply(text("a b")))

    chunks = gpt.chat.completions.create(model="m", messages=ASK, stream=True)

    assert [chunk.choices[0].delta.content for chunk in chunks] == ["", "a", " b", None]


def test_a_caller_of_the_older_functions_gets_a_function_call(provider, gpt):
    provider.answer("openai.chat", reply(call("c1", "weather", WEATHER)))
    ask = {"model": "m", "messages": ASK, "functions": [{"name": "weather"}]}

    with gpt.chat.completions.stream(**ask) as stream:
        for got in gpt.chat.completions.create(**ask), stream.get_final_completion():
            assert json.loads(got.choices[0].message.function_call.arguments) == WEATHER
            assert got.choices[0].finish_reason == "function_call"


def test_openai_responses_are_the_same_whole_and_through_the_stream_helper(provider, gpt):
    provider.answer("openai.responses", reply(*PARTS, {"type": "refusal", "content": "No."}))

    with gpt.responses.stream(model="m", input="Hi") as stream:
        deltas = [event.delta for event in stream if event.type == "response.output_text.delta"]
        streamed = stream.get_final_response()

    assert "".join(deltas) == SAID
    for got in gpt.responses.create(model="m", input="Hi"), streamed:
        thought, _, weather, _, refused = got.output
        assert (got.status, got.output_text, got.usage.total_tokens) == ("completed", SAID, 37)
        assert (thought.summary[0].text, refused.content[0].refusal) == ("Let me see.", "No.")
        assert (weather.call_id, json.loads(weather.arguments)) == ("c1", WEATHER)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_text_completions_and_embeddings_reach_openais_client(provider, gpt):
    provider.answer("openai.completions", reply(text(SAID), finish="length"))
    [choice] = gpt.completions.create(model="m", prompt="Hi").choices
    assert (choice.text, choice.finish_reason) == (SAID, "length")

    # Its types allow neither base64 nor a chunk without a finish reason, though OpenAI sends both.
    lax = gpt.with_options(_extra_kwargs={"_strict_response_validation": False})
    chunks = lax.completions.create(model="m", prompt="Hi", stream=True)
    assert "".join(chunk.choices[0].text for chunk in chunks) == SAID
    provider.answer("openai.embeddings", Reply(STATED, []), vectors=[[0.5, -2.0], [1.0, 0.25]])
    for form in {}, {"encoding_format": "float"}:
        got = lax.embeddings.create(model="m", input=["a", "b"], **form)
        assert [each.embedding for each in got.data] == [[0.5, -2.0], [1.0, 0.25]]


def test_anthropic_is_the_same_whole_and_through_the_stream_helper(provider, claude):
    provider.answer("anthropic.messages", reply(*PARTS))
    ask = {"model": "m", "max_tokens": 9, "messages": ASK}

    with claude.messages.stream(**ask) as stream:
        assert "".join(stream.text_stream) == SAID
        streamed = stream.get_final_message()

    for got in claude.messages.create(**ask), streamed:
        thought, said, weather, bare = got.content
        assert (thought.thinking, said.text) == ("Let me see.", SAID)
        assert (weather.id, weather.input, bare.input) == ("c1", WEATHER, {})
        assert (got.stop_reason, got.usage.input_tokens, got.usage.output_tokens) == (
            "tool_use", 10, 7,
        )  # fmt: skip


def test_gemini_is_the_same_whole_as_events_and_as_an_array(provider, gemini):
    provider.answer("gemini.generate", reply(*PARTS))

    whole = [gemini.generate_content(model="m", contents="Hi")]
    streamed = list(gemini.generate_content_stream(model="m", contents="Hi"))
    array = write_reply(by_name("gemini.generate"), reply(*PARTS), {}, streamed=True, query="")
    listed = map(
        genai.types.GenerateContentResponse.model_validate, json.loads(b"".join(array.chunks))
    )

    for chunks in whole, streamed, list(listed):
        parts = [part for chunk in chunks for part in chunk.parts]
        assert "".join(part.text or "" for part in parts if not part.thought) == SAID
        assert [part.function_call.args for part in parts if part.function_call] == [WEATHER, {}]
        assert chunks[-1].candidates[0].finish_reason == "STOP"
        assert chunks[-1].usage_metadata.total_token_count == 37


def test_embeddings_reach_googles_client(provider, gemini):
    provider.answer("gemini.embeddings", Reply({}, []), vectors=[[0.5], [0.25]])

    got = gemini.embed_content(model="m", contents=["a", "b"])

    assert [each.values for each in got.embeddings] == [[0.5], [0.25]]


def test_converse_reaches_botocore_whole_and_streamed(provider, bedrock):
    provider.answer("bedrock.converse", reply(*PARTS))

    whole = bedrock.converse(modelId="a.b", messages=[])
    events = list(bedrock.converse_stream(modelId="a.b", messages=[])["stream"])

    _, said, weather, _ = whole["output"]["message"]["content"]
    assert (said["text"], weather["toolUse"]["input"]) == (SAID, WEATHER)
    deltas = [
        event["contentBlockDelta"]["delta"] for event in events if "contentBlockDelta" in event
    ]
    assert "".join(delta.get("text", "") for delta in deltas) == SAID
    assert events[-2] == {"messageStop": {"stopReason": whole["stopReason"]}}
    assert events[-1]["metadata"]["usage"] == whole["usage"]


def test_claude_on_bedrock_streams_in_amazons_framing(provider):
    provider.answer("anthropic.messages", reply(*PARTS))
    keys = {"aws_access_key": "k", "aws_secret_key": "k", "aws_region": "us-east-1"}

    with (
        anthropic.AnthropicBedrock(base_url=provider.url, **keys) as client,
        client.messages.stream(model="anthropic.c", max_tokens=9, messages=ASK) as stream,
    ):
        assert stream.get_final_message().content[2].input == WEATHER


@pytest.mark.parametrize(("content", "key"), [([{"text": "Hi"}], "output"), ("Hi", "choices")])
def test_invoke_answers_in_the_format_of_its_request(provider, bedrock, content, key):
    provider.answer("bedrock.invoke", reply(text("a b")))
    ask = {"modelId": "a.b", "body": json.dumps({"messages": [{"content": content}]})}

    whole = json.load(bedrock.invoke_model(**ask)["body"])
    stream = bedrock.invoke_model_with_response_stream(**ask)["body"]
    events = [json.loads(event["chunk"]["bytes"]) for event in stream]

    dialect = by_name("bedrock.invoke")
    assert key in whole
    for body in whole, dialect.assemble(events).body:
        assert dialect.answer(body).messages[0]["parts"] == [text("a b")]


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("name", CHATS)
@pytest.mark.parametrize(
    ("given", "meant"),
    [
        (None, "stop"),
        ("end_turn", "stop"),
        ("STOP", "stop"),
        ("length", "length"),
        ("MAX_TOKENS", "length"),
        ("content_filter", "content_filter"),
    ],
)
def test_a_finish_reason_in_anybodys_words_outranks_the_attribute(name, streamed, given, meant):
    stated = {"gen_ai.response.finish_reasons": ("stop",)}

    got = again(name, reply(text("Half a"), finish=given, stated=stated), streamed)

    assert got.messages == [
        {"role": "assistant", "parts": [text("Half a")], "finish_reason": meant}
    ]
    if name == "anthropic.messages":
        assert got.attributes["gen_ai.response.finish_reasons"] != ("stop",)


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("name", CHATS)
def test_arguments_that_are_not_json_are_sent_as_they_are(name, streamed):
    broken = call("c1", "weather", '{"city": "Par')

    [message] = again(name, reply(broken), streamed).messages

    if name == "gemini.generate":
        assert (message["parts"], message["finish_reason"]) == ([], "error")
    else:
        assert message["parts"] == [broken]


@pytest.mark.parametrize("name", CHATS)
def test_a_stream_can_break_off_or_fail(name):
    cut = again(name, reply(text("Half a"), complete=False), streamed=True)
    failed = again(name, reply(text("Half a"), stated={"error.type": "busy"}), streamed=True)

    assert (cut.complete, cut.messages[0]["parts"]) == (False, [text("Half a")])
    assert (failed.attributes["error.type"], failed.messages[0]["parts"]) == (
        "busy", [text("Half a")],
    )  # fmt: skip


@pytest.mark.parametrize("dialect", DIALECTS, ids=lambda dialect: dialect.name)
def test_writing_is_deterministic_and_takes_parts_of_any_shape(dialect):
    odd = [{"parts": [3, {}, {"type": "tool_call"}, {"type": "text", "content": "\ud800"}]}, None]
    given = Reply({"gen_ai.usage.input_tokens": "many"}, odd)

    def write(streamed):
        return write_reply(dialect, given, {"messages": []}, streamed=streamed, vectors=[[1.0]])

    assert json.loads(b"".join(write(False).chunks))
    assert write(True) == write(True)


def test_what_cannot_be_written_is_named():
    searched = reply(call("s1", "web_search", {}, server=True), text("Found."))
    two = Reply({}, searched.messages * 2)

    written = write_reply(by_name("anthropic.messages"), two, {}, streamed=False)

    assert written.left_out == ("choice", "server_tool_call")
    with pytest.raises(UnwritableError, match="vectors"):
        write_reply(by_name("openai.embeddings"), Reply({}, []), {}, streamed=False)
    with pytest.raises(UnwritableError, match="is its own"):
        write_reply(
            by_name("bedrock.invoke"), searched, {"prompt": "Hi"},
            streamed=False, path="/model/meta.llama/invoke",
        )  # fmt: skip


def test_each_client_raises_its_own_error_and_obeys_the_header(
    provider, gpt, claude, gemini, bedrock
):
    def fail(name):
        error = write_error(by_name(name), 429, "Slow down.", retry=False, retry_after=1.5)
        provider.respond = lambda _: http.Reply(error.body, error.status, dict(error.headers))

    provider.requests.clear()
    fail("openai.chat")
    with pytest.raises(openai.RateLimitError, match="Slow down") as raised:
        gpt.chat.completions.create(model="m", messages=ASK)
    fail("anthropic.messages")
    with pytest.raises(anthropic.RateLimitError, match="rate_limit_error"):
        claude.messages.create(model="m", max_tokens=9, messages=ASK)
    fail("gemini.generate")
    with pytest.raises(genai.errors.ClientError, match=r"RESOURCE_EXHAUSTED.*Slow down"):
        gemini.generate_content(model="m", contents="Hi")
    fail("bedrock.converse")
    with pytest.raises(bedrock.exceptions.ThrottlingException, match="Slow down"):
        bedrock.converse(modelId="a.b", messages=[])

    assert len(provider.requests) == 4
    assert raised.value.code == "rate_limit_exceeded"
    assert raised.value.response.headers["retry-after"] == "2"
