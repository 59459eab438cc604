import pytest

from tests.dialects.wire import (
    blob,
    call,
    chunk,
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

CHAT, RESPONSES = "openai.chat", "openai.responses"
SCHEMA = {"type": "object"}


def calling(index, arguments, call_id=None, name=None):
    function = {"name": name, "arguments": arguments}
    return chunk(tool_calls=[{"index": index, "id": call_id, "function": function}])


def test_settings_become_attributes_of_the_conventions_types():
    found = settings(
        CHAT, "/", model="m", temperature=0, max_completion_tokens=9, seed=-1, stop="END", n=2
    )

    assert found == {
        "model": "m",
        "temperature": 0.0,
        "max_tokens": 9,
        "seed": -1,
        "stop_sequences": ("END",),
        "choice.count": 2,
    }
    assert isinstance(found["temperature"], float)


def test_settings_of_a_wrong_type_are_left_out():
    wrong = {"model": 4, "temperature": "0", "top_p": 10**400, "seed": 2**63, "n": True}

    assert settings(CHAT, "/", **wrong, stop=[1], stream="yes", max_tokens=-1) == {}


def test_a_chat_history_keeps_roles_calls_and_results():
    function = {"name": "f", "arguments": '{"a": 1}'}
    found = prompt(
        CHAT,
        messages=[
            {"role": "system", "content": "Be brief"},
            {"role": "user", "name": "ada", "content": "Hi"},
            {"role": "assistant", "tool_calls": [{"id": "1", "function": function}]},
            {"role": "tool", "tool_call_id": "1", "content": "2"},
        ],
        tools=[{"type": "function", "function": {"name": "f", "parameters": SCHEMA}}],
    )

    assert found.messages == [
        {"role": "system", "parts": [text("Be brief")]},
        {"role": "user", "name": "ada", "parts": [text("Hi")]},
        {"role": "assistant", "parts": [call("1", "f", {"a": 1})]},
        {"role": "tool", "parts": [result("1", "2")]},
    ]
    assert found.tool_definitions == [{"type": "function", "name": "f", "parameters": SCHEMA}]


def test_images_audio_and_files_become_parts():
    content = [
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}},
        {"type": "image_url", "image_url": {"url": "https://example.com/a"}},
        {"type": "input_audio", "input_audio": {"data": "BBBB", "format": "mp3"}},
        {"type": "file", "file": {"file_data": "data:application/pdf;base64,CCCC"}},
        {"type": "file", "file": {"file_id": "file-1"}},
        {"type": "hologram", "depth": 3},
    ]

    assert prompt(CHAT, messages=[{"role": "user", "content": content}]).messages[0]["parts"] == [
        blob("image", "image/png", "AAAA"),
        {"type": "uri", "modality": "image", "uri": "https://example.com/a"},
        blob("audio", "audio/mpeg", "BBBB"),
        blob("document", "application/pdf", "CCCC"),
        {"type": "file", "modality": "document", "file_id": "file-1"},
        {"type": "hologram", "depth": 3},
    ]


def test_interleaved_tool_calls_are_assembled_by_index():
    body = sse(
        calling(0, '{"a"', "1", "f"),
        calling(1, '{"b"', "2", "g"),
        calling(0, ": 1}"),
        calling(1, ": 2}"),
        chunk("tool_calls"),
    )

    found = reply(CHAT, body)

    assert found.attributes == {"gen_ai.response.finish_reasons": ("tool_calls",)}
    assert found.messages[0]["finish_reason"] == "tool_call"
    assert found.messages[0]["parts"] == [call("1", "f", {"a": 1}), call("2", "g", {"b": 2})]


@pytest.mark.parametrize("index", [0, None])
def test_tool_calls_that_share_an_index_are_told_apart_by_id(index):
    body = sse(calling(index, "{", "1", "f"), calling(index, "}", "1", "f"))
    body += sse(calling(index, "{}", "2", "f"))

    assert reply_parts(CHAT, body) == [call("1", "f", {}), call("2", "f", {})]


def test_arguments_that_do_not_parse_stay_text():
    assert reply_parts(CHAT, sse(calling(0, '{"a": ', "1", "f"))) == [call("1", "f", '{"a": ')]


def test_a_stream_of_several_choices_is_complete_when_all_have_finished():
    events = [chunk(index=1, content="B"), chunk("stop", content="A"), chunk("length", index=1)]

    found = reply(CHAT, sse(*events))

    assert found.attributes["gen_ai.response.finish_reasons"] == ("stop", "length")
    assert [message["parts"] for message in found.messages] == [[text("A")], [text("B")]]
    assert found.complete
    assert not reply(CHAT, sse(*events[:2])).complete


@pytest.mark.parametrize(
    "delta",
    [
        {"reasoning": "Hm"},
        {"reasoning_content": "Hm"},
        {"reasoning": "Hm", "reasoning_content": "Hm"},
        {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]}]},
    ],
)
def test_a_compatible_servers_reasoning_is_read(delta):
    body = sse(chunk(**delta), chunk(**delta), chunk(content="Yes"))

    assert reply_parts(CHAT, body) == [reasoning("HmHm"), text("Yes")]


def test_a_refusal_is_text():
    assert reply_parts(CHAT, sse(chunk(refusal="I can"), chunk(refusal="not"))) == [
        text("I cannot")
    ]


def test_streamed_audio_is_joined_as_bytes():
    body = sse(chunk(audio={"transcript": "Hi", "data": "YQ=="}), chunk(audio={"data": "Yg=="}))

    sound = {"type": "blob", "modality": "audio", "content": "YWI="}
    assert reply_parts(CHAT, body) == [text("Hi"), sound]


def test_azures_empty_chunks_erase_nothing():
    empty = {"id": "", "model": "", "choices": [], "usage": None}

    found = reply(CHAT, sse(empty, {"id": "c", "model": "m"}, empty))

    assert found.attributes == {"gen_ai.response.id": "c", "gen_ai.response.model": "m"}


@pytest.mark.parametrize(("total", "output"), [(15, 5), (18, 8)])
def test_reasoning_tokens_are_added_only_where_the_total_shows_them_apart(total, output):
    counts = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": total}
    counts["completion_tokens_details"] = {"reasoning_tokens": 3}
    counts["prompt_tokens_details"] = {"cached_tokens": 4}

    assert usage(reply(CHAT, {"usage": counts})) == {
        "input_tokens": 10,
        "cache_read.input_tokens": 4,
        "output_tokens": output,
        "reasoning.output_tokens": 3,
    }


def test_responses_items_are_gathered_into_turns():
    found = prompt(
        RESPONSES,
        instructions="Be brief",
        input=[
            {"role": "user", "content": [{"type": "input_text", "text": "Hi"}]},
            {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm"}]},
            {"type": "function_call", "id": "fc", "call_id": "1", "name": "f", "arguments": "{}"},
            {"type": "function_call_output", "call_id": "1", "output": "2"},
        ],
        tools=[{"type": "web_search"}],
    )

    assert found.system_instructions == [text("Be brief")]
    assert found.messages == [
        {"role": "user", "parts": [text("Hi")]},
        {"role": "assistant", "parts": [reasoning("Hm"), call("1", "f", {})]},
        {"role": "tool", "parts": [result("1", "2")]},
    ]
    assert found.tool_definitions == [{"type": "web_search", "name": "web_search"}]


def test_tools_that_the_server_ran_are_calls_with_their_results():
    output = [
        {"type": "web_search_call", "id": "w", "action": {"query": "q"}},
        {"type": "mcp_call", "id": "m", "name": "ask", "arguments": "{}", "output": "42"},
        {"type": "image_generation_call", "id": "i", "output_format": "png", "result": "AAAA"},
    ]

    (message,) = reply(RESPONSES, {"status": "completed", "output": output}).messages

    assert message["finish_reason"] == "stop"
    assert message["parts"] == [
        call("w", "web_search", {"query": "q"}, server=True),
        call("m", "ask", {}, server=True),
        result("m", "42"),
        call("i", "image_generation", {"output_format": "png"}, server=True),
        blob("image", "image/png", "AAAA"),
    ]


def test_an_incomplete_response_gives_its_reason():
    response = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}

    found = reply(RESPONSES, sse({"type": "response.incomplete", "response": response}))

    assert found.attributes == {"gen_ai.response.finish_reasons": ("max_output_tokens",)}
    assert found.messages[0]["finish_reason"] == "length"
    assert found.complete


def test_a_failed_response_names_its_error():
    response = {"status": "failed", "error": {"code": "server_error"}}

    found = reply(RESPONSES, sse({"type": "response.failed", "response": response}))

    assert found.attributes["error.type"] == "server_error"
    assert found.messages[0]["finish_reason"] == "error"


def test_a_cut_responses_stream_is_built_from_its_deltas():
    item = {"type": "function_call", "call_id": "1", "name": "f", "arguments": ""}
    body = sse(
        {"type": "response.created", "response": {"id": "r", "status": "in_progress"}},
        {"type": "response.output_item.added", "item": {"type": "reasoning", "summary": []}},
        {"type": "response.reasoning_summary_text.delta", "summary_index": 0, "delta": "Hm"},
        {"type": "response.output_item.added", "output_index": 1, "item": item},
        {"type": "response.function_call_arguments.delta", "output_index": 1, "delta": "{}"},
    )

    found = reply(RESPONSES, body)

    assert found.attributes == {"gen_ai.response.id": "r"}
    assert found.messages == [{"role": "assistant", "parts": [reasoning("Hm"), call("1", "f", {})]}]
    assert not found.complete


def test_embeddings_give_their_inputs_and_usage_but_no_vectors():
    body = {"data": [{"embedding": [-0.5, 1e-3]}], "model": "e", "usage": {"total_tokens": 2}}

    found = reply("openai.embeddings", body)

    assert found.attributes == {"gen_ai.response.model": "e", "gen_ai.usage.input_tokens": 2}
    assert (found.messages, found.complete) == ([], True)
    inputs = prompt("openai.embeddings", input=["a", "b"]).messages
    assert [message["parts"] for message in inputs] == [[text("a")], [text("b")]]


def test_a_legacy_completion_stream_is_joined():
    body = sse({"choices": [{"text": "a"}]}, {"choices": [{"text": "b", "finish_reason": "stop"}]})

    assert reply("openai.completions", body).messages == [
        {"role": "assistant", "parts": [text("ab")], "finish_reason": "stop"}
    ]
