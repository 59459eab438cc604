"""What each provider's own client makes of a recorded exchange, with no code of Playhead's."""

import json
import ssl
from dataclasses import dataclass, field
from types import SimpleNamespace

import anthropic
import botocore.parsers
import botocore.session
import httpx
import httpx2
import openai
from google import genai
from openai.lib.streaming.chat import ChatCompletionStreamState


@dataclass
class Seen:
    id: str | None = None
    model: str | None = None
    finish_reasons: tuple = ()
    fingerprint: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read: int | None = None
    cache_creation: int | None = None
    reasoning_tokens: int | None = None
    total_tokens: int | None = None
    text: str = ""
    reasoning: str = ""
    calls: list = field(default_factory=list)


def _http(module, exchange):
    def answer(request):
        headers = {"content-type": exchange["content_type"]}
        return module.Response(exchange["status"], headers=headers, content=exchange["body"])

    return module.Client(transport=module.MockTransport(answer), trust_env=False)


def _openai(exchange):
    return openai.OpenAI(api_key="unused", max_retries=0, http_client=_http(httpx2, exchange))


def _is_stream(exchange):
    return "event-stream" in exchange["content_type"] or "eventstream" in exchange["content_type"]


def _get(value, *names):
    for name in names:
        value = getattr(value, name, None)
    return value


def _first(*values):
    return next((value for value in values if value is not None), None)


def openai_chat(exchange):
    stream = _is_stream(exchange)
    got = _openai(exchange).chat.completions.create(model="m", messages=[], stream=stream)
    if stream:
        state = ChatCompletionStreamState()
        for chunk in got:
            state.handle_chunk(chunk)
        got = state.current_completion_snapshot
    (choice,) = got.choices
    message, usage = choice.message, got.usage
    return Seen(
        id=got.id or None,
        model=got.model,
        finish_reasons=(choice.finish_reason,) if choice.finish_reason else (),
        fingerprint=got.system_fingerprint or None,
        input_tokens=_get(usage, "prompt_tokens"),
        output_tokens=_get(usage, "completion_tokens"),
        cache_read=_first(
            _get(usage, "prompt_tokens_details", "cached_tokens"),
            _get(usage, "num_cached_tokens"),
            _get(usage, "cached_tokens"),
        ),
        cache_creation=_get(usage, "prompt_tokens_details", "cache_write_tokens"),
        reasoning_tokens=_get(usage, "completion_tokens_details", "reasoning_tokens"),
        text=message.content or "",
        reasoning=_get(message, "reasoning_content") or _get(message, "reasoning") or "",
        calls=[
            (call.id or None, call.function.name, json.loads(call.function.arguments or "null"))
            for call in message.tool_calls or []
        ],
    )


def openai_responses(exchange):
    stream = _is_stream(exchange)
    got = _openai(exchange).responses.create(model="m", input="", stream=stream)
    output = None
    if stream:
        events = list(got)
        got = events[-1].response
        output = [event.item for event in events if event.type == "response.output_item.done"]
    got.output = got.output or output
    return Seen(
        id=got.id,
        model=got.model,
        finish_reasons=(_get(got, "incomplete_details", "reason") or got.status,),
        input_tokens=got.usage.input_tokens,
        output_tokens=got.usage.output_tokens,
        cache_read=got.usage.input_tokens_details.cached_tokens,
        cache_creation=_get(got.usage.input_tokens_details, "cache_write_tokens"),
        reasoning_tokens=got.usage.output_tokens_details.reasoning_tokens,
        total_tokens=got.usage.total_tokens,
        text=got.output_text,
        reasoning="".join(
            block.text
            for item in got.output
            if item.type == "reasoning"
            for block in [*item.summary, *(item.content or [])]
        ),
        calls=[
            (item.call_id, item.name, json.loads(item.arguments))
            if item.type == "function_call"
            else (item.call_id, "tool_search", item.arguments)
            for item in got.output
            if item.type == "function_call"
            or (item.type == "tool_search_call" and item.execution == "client")
        ],
    )


def openai_embeddings(exchange):
    got = _openai(exchange).embeddings.create(model="m", input="", encoding_format="base64")
    return Seen(model=got.model, input_tokens=got.usage.total_tokens)


def anthropic_messages(exchange):
    http = _http(httpx2, exchange)
    messages = anthropic.Anthropic(api_key="unused", max_retries=0, http_client=http).beta.messages
    if _is_stream(exchange):
        with messages.stream(model="m", max_tokens=1, messages=[]) as stream:
            got = stream.get_final_message()
    else:
        got = messages.create(model="m", max_tokens=1, messages=[])
    usage = got.usage
    cached = (usage.cache_read_input_tokens or 0) + (usage.cache_creation_input_tokens or 0)
    return Seen(
        id=got.id,
        model=got.model,
        finish_reasons=(got.stop_reason,),
        input_tokens=usage.input_tokens + cached,
        output_tokens=usage.output_tokens,
        cache_read=usage.cache_read_input_tokens,
        cache_creation=usage.cache_creation_input_tokens,
        reasoning_tokens=_get(usage, "output_tokens_details", "thinking_tokens"),
        text="".join(block.text for block in got.content if block.type == "text"),
        reasoning="".join(block.thinking for block in got.content if block.type == "thinking"),
        calls=[(b.id, b.name, b.input) for b in got.content if b.type == "tool_use"],
    )


def gemini_generate(exchange):
    # Without `verify`, each client spends most of its time loading certificates.
    options = {
        "httpx_client": _http(httpx, exchange),
        "client_args": {"verify": _NO_AUTHORITIES},
        "async_client_args": {"verify": _NO_AUTHORITIES, "ssl": _NO_AUTHORITIES},
    }
    with genai.Client(api_key="unused", vertexai=False, http_options=options) as client:
        if _is_stream(exchange):
            chunks = list(client.models.generate_content_stream(model="m", contents="hi"))
        else:
            chunks = [client.models.generate_content(model="m", contents="hi")]
    last, usage = chunks[-1], chunks[-1].usage_metadata
    parts = [part for chunk in chunks for part in chunk.parts or []]
    input_tokens = usage.prompt_token_count + (usage.tool_use_prompt_token_count or 0)
    return Seen(
        id=last.response_id,
        model=last.model_version,
        finish_reasons=tuple(candidate.finish_reason.value for candidate in last.candidates),
        input_tokens=input_tokens,
        output_tokens=usage.total_token_count - input_tokens,
        cache_read=usage.cached_content_token_count,
        reasoning_tokens=usage.thoughts_token_count,
        total_tokens=usage.total_token_count,
        text="".join(part.text or "" for part in parts if not part.thought),
        reasoning="".join(part.text or "" for part in parts if part.thought),
        calls=[(c.id, c.name, c.args) for chunk in chunks for c in chunk.function_calls or []],
    )


_NO_AUTHORITIES = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
_BEDROCK = botocore.session.Session().get_service_model("bedrock-runtime")


def bedrock_converse(exchange):
    stream = _is_stream(exchange)
    operation = _BEDROCK.operation_model("ConverseStream" if stream else "Converse")
    body = SimpleNamespace(stream=lambda: [exchange["body"]]) if stream else exchange["body"]
    response = {"status_code": 200, "headers": {}, "body": body, "context": {"operation_name": ""}}
    got = botocore.parsers.create_parser("rest-json").parse(response, operation.output_shape)
    seen = Seen()
    if stream:
        calls = {}
        for event in got["stream"]:
            ((name, fields),) = event.items()
            index, delta = fields.get("contentBlockIndex"), fields.get("delta", {})
            seen.text += delta.get("text", "")
            seen.reasoning += delta.get("reasoningContent", {}).get("text", "")
            if "toolUse" in fields.get("start", {}):
                calls[index] = {**fields["start"]["toolUse"], "input": ""}
            if "toolUse" in delta:
                calls[index]["input"] += delta["toolUse"]["input"]
            if name in ("messageStop", "metadata"):
                got = {**got, **fields}
        uses = [{**use, "input": json.loads(use["input"] or "{}")} for use in calls.values()]
    else:
        blocks = got["output"]["message"]["content"]
        seen.text = "".join(block.get("text", "") for block in blocks)
        thoughts = [block["reasoningContent"] for block in blocks if "reasoningContent" in block]
        seen.reasoning = "".join(thought["reasoningText"]["text"] for thought in thoughts)
        uses = [block["toolUse"] for block in blocks if "toolUse" in block]
    seen.calls = [
        (use["toolUseId"], use["name"], use["input"])
        for use in uses
        if use.get("type") != "server_tool_use"
    ]
    usage = got["usage"]
    seen.finish_reasons = (got["stopReason"],)
    seen.total_tokens, seen.output_tokens = usage["totalTokens"], usage["outputTokens"]
    seen.input_tokens = usage["totalTokens"] - usage["outputTokens"]
    seen.cache_read = usage.get("cacheReadInputTokens")
    seen.cache_creation = usage.get("cacheWriteInputTokens")
    return seen


def error_name(exchange):
    """Return what the client's exception calls the failure, else its status code."""
    if exchange["dialect"] == "bedrock.converse":
        # Bedrock names it only in a header.
        return str(exchange["status"])
    try:
        READERS[exchange["dialect"]](exchange)
    except openai.APIStatusError as error:
        return str(error.code or error.type or error.status_code)
    except anthropic.APIStatusError as error:
        return error.body["error"]["type"]
    except genai.errors.APIError as error:
        return error.status
    raise AssertionError("the client took an error reply for an answer")


READERS = {
    "openai.chat": openai_chat,
    "openai.responses": openai_responses,
    "openai.embeddings": openai_embeddings,
    "anthropic.messages": anthropic_messages,
    "gemini.generate": gemini_generate,
    "bedrock.converse": bedrock_converse,
}
