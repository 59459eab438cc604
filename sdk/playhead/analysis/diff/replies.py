"""What a comparison needs of a model call: its answer, its sampling, who served it, its tokens."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import playhead_semconv as semconv
from playhead import dialects
from playhead.analysis import conversation
from playhead.analysis.diff import noise
from playhead.analysis.diff.result import Choice, Parting
from playhead.dialects import framing
from playhead.dialects.fields import Object, as_list, as_object, as_objects, as_text, first
from playhead.envelope import values
from playhead.envelope.node import GENERATOR_SHAPES, Node
from playhead.envelope.values import Json

_SETTINGS = {
    "temperature": semconv.GEN_AI_REQUEST_TEMPERATURE,
    "top_k": semconv.GEN_AI_REQUEST_TOP_K,
    "top_p": semconv.GEN_AI_REQUEST_TOP_P,
    "seed": semconv.GEN_AI_REQUEST_SEED,
}
_NO_SETTINGS = frozenset({"messages", "contents", "tools", "input", "functions", "metadata"})
_WHOLE_REPLY = frozenset({"choices", "candidates"})
_MESSAGE = frozenset({"role", "content", "text", "message", "tool_calls", "output", "response"})


class Reply(NamedTuple):
    raw: Json
    """All of it, as plain data."""
    answer: Json
    """The part that the model wrote."""
    ids: dict[str, str]


def read(node: Node, foreign: bool) -> Reply:
    if node.output_data is None:
        return Reply(None, None, {})
    answer: Json
    if node.shape == "exchange":
        objects = framing.split("", node.body).objects
        raw: Json = objects[0] if len(objects) == 1 else objects
        messages = conversation.reply(node).messages
        answer = _said(messages) if messages else _unread(objects, node)
    elif foreign:
        raw = values.plain(node.output_data)
        messages = as_objects(as_object(raw).get("messages"))
        answer = _said(messages) if messages else noise.without_metadata(as_object(raw))
    else:
        raw = values.plain(node.output_data)
        messages = conversation.reply(node).messages
        events = node.shape in GENERATOR_SHAPES and all(
            isinstance(item, dict) for item in as_list(raw)
        )
        if messages and (events or _WHOLE_REPLY & as_object(raw).keys()):
            answer = _said(messages)
        elif _MESSAGE & as_object(raw).keys():
            answer = noise.without_metadata(raw)
        else:
            # The function's own type: an `id` in it is part of the answer.
            return Reply(raw, values.comparable(node.output_data), _call_ids({}, messages))
    return Reply(raw, answer, _call_ids(raw, messages))


def _call_ids(raw: Json, messages: list[Object]) -> dict[str, str]:
    return noise.issued(raw, (part.get("id") for part in conversation.parts(messages, "tool_call")))


def _said(messages: list[Object]) -> Json:
    return messages[0] if len(messages) == 1 else messages


def _unread(objects: list[Object], node: Node) -> Json:
    """Embeddings, an error, or a shape that the dialect does not know."""
    if not objects:
        return node.output_data
    kept = [noise.without_metadata(each) for each in objects]
    return kept[0] if len(kept) == 1 else kept


def embeds(node: Node) -> bool:
    return "embeddings" in (node.name, node.attributes.get(semconv.GEN_AI_OPERATION_NAME))


def settings(node: Node) -> dict[str, float]:
    """The sampling settings that a request states, under whatever spelling and nesting."""
    found: dict[str, float] = {}
    names = {name.replace("_", ""): name for name in (*_SETTINGS, "do_sample")}
    level = [as_object(values.plain(node.input_data))]
    while level:
        for key, value in (item for members in level for item in members.items()):
            name = names.get(key.lower().replace("_", ""))
            if name and isinstance(value, int | float):
                found.setdefault(name, value)
        below = (v for each in level for k, v in each.items() if k not in _NO_SETTINGS)
        level = [members for members in below if isinstance(members, dict)]
    for name, attribute in _SETTINGS.items():
        if isinstance(value := node.attributes.get(attribute), int | float):
            found[name] = value
    return found


def sampling_off(stated: dict[str, float]) -> str | None:
    """The setting that leaves the model one token to choose, if there is one."""
    off = {"temperature": 0, "top_k": 1, "top_p": 0, "do_sample": False}
    return next(
        (f"{name} {value}" for name, value in off.items() if stated.get(name) == value), None
    )


def served_by(node: Node, raw: Json) -> dict[str, str]:
    """The model and the fingerprint that a reply states."""
    head = as_object(raw[0] if isinstance(raw, list) and raw else raw)
    head = as_object(head.get("response_metadata")) | head
    stated = {
        "served model": first(
            node.attributes.get(semconv.GEN_AI_RESPONSE_MODEL),
            *map(head.get, ("model", "model_name", "model_version")),
        ),
        "fingerprint": first(
            node.attributes.get(semconv.OPENAI_RESPONSE_SYSTEM_FINGERPRINT),
            *map(head.get, ("system_fingerprint", "fingerprint")),
        ),
    }
    return {name: as_text(value) for name, value in stated.items() if as_text(value)}


def last_message(asked: Json) -> Json:
    """What is new in a request whose history repeats."""
    for key in ("messages", "contents", "input", "history"):
        if items := as_list(as_object(asked).get(key)):
            return items[-1]
    return None


def joined(items: list[Json]) -> Json:
    """A generator's items without the boundaries between chunks, where they are chunks."""
    if items and all(isinstance(item, str) for item in items):
        return "".join(items)
    plain = values.plain(items)
    if plain and all(_WHOLE_REPLY & as_object(item).keys() for item in plain):
        return dialects.guess_stream(plain) or items
    return items


class _Token(NamedTuple):
    text: str
    logprob: float
    rivals: dict[str, float]


def parting(raw_a: Json, raw_b: Json) -> Parting | None:
    """The first token that differs, where both replies have log-probabilities."""
    before = ""
    for position, (a, b) in enumerate(zip(_tokens(raw_a), _tokens(raw_b), strict=False), 1):
        if a.text != b.text:
            choices = (Choice(x.text, x.logprob, x.rivals.get(y.text)) for x, y in ((a, b), (b, a)))
            return Parting(position, before, *choices)
        before += a.text
    return None


def _tokens(data: Json) -> Iterator[_Token]:
    if isinstance(data, list):
        for item in data:
            yield from _tokens(item)
    elif isinstance(data, dict):
        if as_text(data.get("type")).endswith((".done", ".completed")):
            return  # The Responses API says each token again in these events.
        if own := _scored([data]):
            yield from (_Token(*each, _scored(data.get("top_logprobs"))) for each in own.items())
        elif chosen := as_list(first(data.get("chosenCandidates"), data.get("chosen_candidates"))):
            tops = as_list(first(data.get("topCandidates"), data.get("top_candidates")))
            for place, token in enumerate(chosen):
                rivals = _scored(as_object(tops[place]).get("candidates")) if tops[place:] else {}
                yield from (_Token(*each, rivals) for each in _scored([token]).items())
        elif scores := as_list(data.get("token_logprobs")):
            tops = as_list(data.get("top_logprobs")) or [{}] * len(scores)
            for text, score, top in zip(as_list(data.get("tokens")), scores, tops, strict=False):
                listed = [{"token": k, "logprob": v} for k, v in as_object(top).items()]
                scored = _scored([{"token": text, "logprob": score}])
                yield from (_Token(*each, _scored(listed)) for each in scored.items())
        else:
            for member in data.values():
                yield from _tokens(member)


def _scored(entries: Json) -> dict[str, float]:
    found = {}
    for entry in as_objects(entries):
        score = first(*map(entry.get, ("logprob", "logProbability", "log_probability")))
        if isinstance(entry.get("token"), str) and isinstance(score, int | float):
            found[entry["token"]] = float(min(max(score, -9999), 0))
    return found
