"""Faults in which the model's answer is incomplete: it refuses, or runs out of tokens."""

from __future__ import annotations

import json

from playhead.dialects.fields import Object, as_object
from playhead.envelope.node import GENERATOR_SHAPES, Node
from playhead.replayer.faults.injection import Injection, serve_result
from playhead.replayer.faults.kind import FaultKind, FaultTarget
from playhead.replayer.faults.model import ModelCall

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


def _serve_text(node: Node, text: str) -> Injection:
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


def _refuse(target: FaultTarget) -> Injection:
    if (model := target.model) is None:
        return _serve_text(target.node, _REFUSAL)
    if model.dialect.name == "gemini.generate":
        return model.serve_reply([], "content_filter")  # A blocked candidate has no content.
    reason = "stop" if model.dialect.name in _WITH_A_REFUSAL_FIELD else "content_filter"
    return model.serve_reply([{"type": "refusal", "content": _REFUSAL}], reason)


def _truncate(target: FaultTarget) -> Injection:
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
        return [part | {"arguments": truncated_json(part.get("arguments"))}]
    return [part | {"arguments": {}}]  # These formats can hold nothing but an object.


def truncated_json(arguments: object) -> str:
    """Return the first half of a tool call's JSON arguments, which is never valid JSON."""
    return _half(json.dumps(as_object(arguments), ensure_ascii=False))


def _half(text: str) -> str:
    return text[: len(text) // 2]


_NEEDS = "a model call that generates text"
REFUSAL = FaultKind(
    "refusal", _NEEDS, _can_refuse, _refuse, ("refuse", "refused", "content_filter")
)
TRUNCATED = FaultKind(
    "truncated",
    _NEEDS,
    _can_refuse,
    _truncate,
    ("truncate", "truncation", "token_limit", "max_tokens", "length"),
)
