"""Faults in a model's answer: it refuses, runs out of tokens, or calls a tool wrongly."""

from __future__ import annotations

import json

from playhead.dialects.fields import Object, as_object
from playhead.envelope.node import GENERATOR_SHAPES, Node
from playhead.replayer.faults.injection import serve_result
from playhead.replayer.faults.kind import FaultKind, FaultTarget, ModelCall
from playhead.replayer.matching.call_matcher import Substitute

_REFUSAL = "I'm sorry, but I can't help with that."
_WITH_A_REFUSAL_FIELD = ("openai.chat", "openai.responses")


def _text_of(node: Node) -> str:
    """Return the text that a `@playhead.llm` function returned or streamed, or else ""."""
    data = node.output_data
    if node.shape in GENERATOR_SHAPES:
        return "".join(data) if data and all(type(item) is str for item in data) else ""
    if type(data) is dict and not data.get("tool_calls"):
        data = data.get("content")
    return data if type(data) is str else ""


def _serve_text(node: Node, text: str) -> Substitute:
    if node.shape in GENERATOR_SHAPES:
        return serve_result(node, [text])
    message = as_object(node.output_data)
    return serve_result(node, message | {"content": text} if message else text)


def _can_refuse(target: FaultTarget) -> bool:
    if target.model is not None:
        return target.model.generates
    if target.is_span:
        return "messages" in as_object(target.node.output_data)
    return target.is_model and bool(_text_of(target.node))


def _refuse(target: FaultTarget) -> Substitute:
    if (model := target.model) is None:
        return _serve_text(target.node, _REFUSAL)
    if model.dialect.name == "gemini.generate":
        return model.serve_reply([], "content_filter")  # A blocked candidate has no content.
    reason = "stop" if model.dialect.name in _WITH_A_REFUSAL_FIELD else "content_filter"
    return model.serve_reply([{"type": "refusal", "content": _REFUSAL}], reason)


def _truncate(target: FaultTarget) -> Substitute:
    if (model := target.model) is None:
        return _serve_text(target.node, _half(_text_of(target.node)))
    parts = model.reply_parts
    return model.serve_reply([*parts[:-1], *(_cut(model, parts[-1]) if parts else ())], "length")


def _cut(model: ModelCall, part: Object) -> list[Object]:
    if part["type"] == "text":
        return [part | {"content": _half(part["content"])}]
    if model.dialect.name == "gemini.generate":
        return []  # Gemini sends a tool call whole or not at all.
    if model.streamed or model.dialect.name.startswith("openai."):
        return [part | {"arguments": _truncated_json(part.get("arguments"))}]
    return [part | {"arguments": {}}]  # These formats can hold nothing but an object.


def _truncated_json(arguments: object) -> str:
    """Return the first half of a tool call's JSON arguments, which is never valid JSON."""
    return _half(json.dumps(as_object(arguments), ensure_ascii=False))


def _half(text: str) -> str:
    return text[: len(text) // 2]


def _offers_tools(target: FaultTarget) -> bool:
    if target.is_span:
        return bool(as_object(target.node.input_data).get("tools"))
    return target.model is not None and target.model.generates and bool(target.model.tools)


def _a_call(model: ModelCall) -> Object:
    """Return the reply's first tool call without its id, or else call the first tool offered."""
    calls = (part for part in model.reply_parts if part["type"] == "tool_call")
    recorded = next(calls, {"name": next(iter(model.tools), "tool")})
    return {key: value for key, value in recorded.items() if key != "id"} | {"type": "tool_call"}


def _unknown_tool(target: FaultTarget) -> Substitute:
    model = target.model
    assert model is not None
    name = "no_such_tool"
    while name in model.tools:
        name += "_"
    return model.serve_reply([_a_call(model) | {"name": name}], "tool_call")


def _invalid_arguments(target: FaultTarget) -> Substitute:
    model = target.model
    assert model is not None
    call = _a_call(model)
    # OpenAI passes on the model's own text. The others always deliver an object.
    as_text = model.dialect.name.startswith("openai.")
    arguments = _truncated_json(call.get("arguments")) if as_text else {"no_such_argument": True}
    return model.serve_reply([call | {"arguments": arguments}], "tool_call")


_WITH_TEXT = "a model call that generates text"
_WITH_TOOLS = "a model call over HTTP that offers tools"
REFUSAL = FaultKind("refusal", _WITH_TEXT, _can_refuse, _refuse)
TRUNCATED = FaultKind("truncated", _WITH_TEXT, _can_refuse, _truncate)
UNKNOWN_TOOL = FaultKind("unknown_tool", _WITH_TOOLS, _offers_tools, _unknown_tool)
INVALID_ARGUMENTS = FaultKind("invalid_arguments", _WITH_TOOLS, _offers_tools, _invalid_arguments)
