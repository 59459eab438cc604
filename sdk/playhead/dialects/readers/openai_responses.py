"""Reads OpenAI's Responses API."""

import playhead_semconv as semconv
from playhead.dialects import fields, parts
from playhead.dialects.deltas import DeltaBuffer
from playhead.dialects.dialect import Assembled, Dialect, Prompt, RawReply
from playhead.dialects.fields import Object, as_count, as_object, as_objects, as_text, at
from playhead.dialects.readers import openai_shapes

FINISH_REASONS = {
    "completed": "stop",
    "max_output_tokens": "length",
    "max_messages": "length",
    "failed": "error",
}
_INPUT_KEYS = ("input", "instructions", "prompt", "previous_response_id", "conversation")
_UNFINISHED = ("queued", "in_progress")
_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed", "response.done")

# The item of a built-in tool holds its arguments, and often its result, beside its bookkeeping.
_RESULT_KEYS = ("output", "outputs", "results", "result", "tools", "error")
_NOT_ARGUMENTS = ("type", "id", "call_id", "name", "status", "execution", *_RESULT_KEYS)

# Where the text of each kind of delta belongs: the item's list, and the block's type and field.
_BLOCK_DELTAS = {
    "response.output_text.delta": ("content", "output_text", "text"),
    "response.refusal.delta": ("content", "refusal", "refusal"),
    "response.reasoning_text.delta": ("content", "reasoning_text", "text"),
    "response.reasoning_summary_text.delta": ("summary", "summary_text", "text"),
}
_ITEM_DELTAS = {
    "response.function_call_arguments.delta": "arguments",
    "response.mcp_call_arguments.delta": "arguments",
    "response.custom_tool_call_input.delta": "input",
    "response.code_interpreter_call_code.delta": "code",
}


def _matches(path: str, body: Object) -> bool:
    if not path.endswith(("/responses", "/responses/compact")):
        return False
    # A stored prompt or agent brings its own model.
    if as_text(at(body, "prompt", "id")).startswith("pmpt_") or "agent_reference" in body:
        return True
    if path.endswith(("/openai/responses", "/openai/v1/responses")):
        return True
    model = as_text(body.get("model")) or openai_shapes.deployment(path)
    return bool(model) and any(key in body for key in _INPUT_KEYS)


def _prompt(body: Object) -> Prompt:
    messages = parts.plain_prompt(as_text(body.get("input"))).messages
    for item in as_objects(body.get("input")):
        if not (found := _parts(item)):
            continue
        is_result = found[0]["type"] == "tool_call_response"
        role = item.get("role") or ("tool" if is_result else "assistant")
        # The API lists a turn's reasoning, text and calls as items of their own.
        if role == "assistant" and messages and messages[-1]["role"] == role:
            messages[-1]["parts"] += found
        else:
            messages.append(parts.message(role, found))
    tools = openai_shapes.tool_definitions(body.get("tools"))
    return Prompt(messages, parts.text(body.get("instructions")), tools)


def _parts(item: Object) -> list[Object]:
    kind = as_text(item.get("type")) or "message"
    call_id = item.get("call_id") or item.get("id")
    if kind == "message":
        return openai_shapes.content(item.get("content"))
    if kind == "reasoning":
        blocks = as_objects(item.get("summary")) + as_objects(item.get("content"))
        return [part for block in blocks for part in parts.reasoning(block.get("text"))]
    if kind == "function_call":
        return parts.tool_call(call_id, item.get("name"), item.get("arguments"))
    if kind == "custom_tool_call":
        return parts.tool_call(call_id, item.get("name"), item.get("input"))
    if kind.endswith("_output"):
        return parts.tool_response(call_id, _result(item))
    if kind.endswith("_call"):
        return _built_in_call(kind.removesuffix("_call"), call_id, item)
    return parts.other(item)


def _built_in_call(tool: str, call_id: object, item: Object) -> list[Object]:
    others = {k: v for k, v in item.items() if v is not None and k not in _NOT_ARGUMENTS}
    arguments = item.get("arguments") or item.get("action") or others or None
    # A call has a `call_id` so that the caller can answer it.
    server = item.get("execution") == "server" or not item.get("call_id")
    found = parts.tool_call(call_id, item.get("name") or tool, arguments, server=server)
    result = _result(item)
    if tool == "image_generation":
        encoding = as_text(item.get("output_format"))
        return found + parts.blob(result, encoding and f"image/{encoding}", "image")
    return found if result is None else found + parts.tool_response(call_id, result)


def _result(item: Object) -> object:
    return next((item[key] for key in _RESULT_KEYS if item.get(key) is not None), None)


def _answer(body: Object) -> RawReply:
    reason = as_text(at(body, "incomplete_details", "reason")) or as_text(body.get("status"))
    raw = openai_shapes.summary(body, input_word="input", output_word="output")
    raw[semconv.GEN_AI_RESPONSE_FINISH_REASONS] = reason
    found = [part for item in as_objects(body.get("output")) for part in _parts(item)]
    finished = "" if reason in _UNFINISHED else reason
    return RawReply(raw, parts.output(found, finished, FINISH_REASONS))


def _assemble(events: list[Object]) -> Assembled:
    body: Object = {}
    complete = False
    for event in events:
        if "response" in event:
            body |= fields.without_nulls(event["response"])
        complete = complete or event.get("type") in _LAST_EVENTS
    # The last event repeats the whole output, though some servers leave it empty there.
    if not (complete and body.get("output")):
        body["output"] = _items(events)
    if body.get("status") in _UNFINISHED:
        del body["status"]
    return Assembled(body, complete)


def _items(events: list[Object]) -> list[Object]:
    """Build a reply's `output` list from the stream's item and delta events."""
    pieces = DeltaBuffer()
    items: dict[int, Object] = {}
    blocks: dict[tuple[int, str, int | None], Object] = {}
    for event in events:
        kind, index = as_text(event.get("type")), as_count(event.get("output_index")) or 0
        if kind in ("response.output_item.added", "response.output_item.done"):
            items[index] = as_object(event.get("item"))
        elif kind in _ITEM_DELTAS:
            pieces.add(items.setdefault(index, {}), _ITEM_DELTAS[kind], event.get("delta"))
        elif kind in _BLOCK_DELTAS:
            section, block_type, field = _BLOCK_DELTAS[kind]
            place = (index, section, as_count(event.get(f"{section}_index")))
            if place not in blocks:
                blocks[place] = {"type": block_type}
                item = items.setdefault(index, {})
                item[section] = [*as_objects(item.get(section)), blocks[place]]
            pieces.add(blocks[place], field, event.get("delta"))
    pieces.join()
    return [items[index] for index in sorted(items)]


DIALECT = Dialect(
    name="openai.responses",
    operation="chat",
    provider="openai",
    matches=_matches,
    settings=openai_shapes.settings,
    answer=_answer,
    assemble=_assemble,
    prompt=_prompt,
)
