"""The model answers, but not in full: it refuses, or runs out of tokens."""

from __future__ import annotations

import json

from playhead.dialects.fields import Object, as_object
from playhead.envelope.node import GENERATOR_SHAPES, Node
from playhead.replayer.faults.kind import Injection, Kind, Target
from playhead.replayer.faults.model import ModelCall
from playhead.replayer.faults.substitutes import returning

_REFUSAL = "I'm sorry, but I can't help with that."
_WITH_A_REFUSAL_FIELD = ("openai.chat", "openai.responses")


def _text_of(node: Node) -> str:
    """What a function behind `@playhead.llm` gave: text, pieces of it, or a message of it."""
    data = node.output_data
    if node.shape in GENERATOR_SHAPES:
        return "".join(data) if data and all(type(item) is str for item in data) else ""
    if type(data) is dict and not data.get("tool_calls"):
        data = data.get("content")
    return data if type(data) is str else ""


def _saying(node: Node, text: str) -> Injection:
    if node.shape in GENERATOR_SHAPES:
        return returning(node, [text])
    message = as_object(node.output_data)
    return returning(node, message | {"content": text} if message else text)


def _can_refuse(target: Target) -> bool:
    if target.model is not None:
        return target.model.generates
    if target.is_span:
        return "messages" in as_object(target.node.output_data)
    return target.is_model and bool(_text_of(target.node))


def _refuse(target: Target) -> Injection:
    if (model := target.model) is None:
        return _saying(target.node, _REFUSAL)
    if model.dialect.name == "gemini.generate":
        return model.answering([], "content_filter")  # A blocked candidate has no content.
    reason = "stop" if model.dialect.name in _WITH_A_REFUSAL_FIELD else "content_filter"
    return model.answering([{"type": "refusal", "content": _REFUSAL}], reason)


def _truncate(target: Target) -> Injection:
    if (model := target.model) is None:
        return _saying(target.node, _half(_text_of(target.node)))
    said = model.said
    return model.answering([*said[:-1], *(_cut(model, said[-1]) if said else ())], "length")


def _cut(model: ModelCall, part: Object) -> list[Object]:
    if part["type"] == "text":
        return [part | {"content": _half(part["content"])}]
    if model.dialect.name == "gemini.generate":
        return []  # It sends a call whole or not at all.
    if model.streamed or model.dialect.name.startswith("openai."):
        return [part | {"arguments": unfinished(part.get("arguments"))}]
    return [part | {"arguments": {}}]  # These formats can hold nothing but an object.


def unfinished(arguments: object) -> str:
    """The first half of a call's arguments, which is never JSON."""
    return _half(json.dumps(as_object(arguments), ensure_ascii=False))


def _half(text: str) -> str:
    return text[: len(text) // 2]


_NEEDS = "a model call that generates text"
REFUSAL = Kind("refusal", _NEEDS, _can_refuse, _refuse, ("refuse", "refused", "content_filter"))
TRUNCATED = Kind(
    "truncated",
    _NEEDS,
    _can_refuse,
    _truncate,
    ("truncate", "truncation", "token_limit", "max_tokens", "length"),
)
