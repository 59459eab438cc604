"""Reads from a model call what a diff needs: its answer, sampling settings, model and tokens."""

from collections.abc import Iterator
from typing import NamedTuple

import playhead_semconv as semconv
from playhead import dialects
from playhead.analysis import conversation
from playhead.analysis.diff import noise
from playhead.analysis.diff.result import TokenChoice, TokenSplit
from playhead.dialects import body_parser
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


class ModelReply(NamedTuple):
    raw: Json
    """The whole reply, as plain data."""
    answer: Json
    """The part that the model wrote, without metadata."""
    ids: dict[str, str]
    """The placeholder for each id that the provider generated."""


NO_REPLY = ModelReply(None, None, {})


def read(node: Node, foreign: bool) -> ModelReply:
    """Return a model call's whole reply, the part that the model wrote, and its generated ids."""
    if node.output_data is None:
        return NO_REPLY
    answer: Json
    if node.shape == "exchange":
        objects = body_parser.parse_body("", node.body).objects
        raw: Json = _unwrap_single(objects)
        messages = conversation.reply(node).messages
        # Embeddings, errors and shapes that the dialect does not know have no messages.
        content = messages or [noise.without_metadata(each) for each in objects]
        answer = _unwrap_single(content) if content else node.output_data
    elif foreign:
        raw = values.plain(node.output_data)
        messages = as_objects(as_object(raw).get("messages"))
        answer = _unwrap_single(messages) if messages else noise.without_metadata(as_object(raw))
    else:
        raw = values.plain(node.output_data)
        messages = conversation.reply(node).messages
        events = node.shape in GENERATOR_SHAPES and all(isinstance(x, dict) for x in as_list(raw))
        if messages and (events or _WHOLE_REPLY & as_object(raw).keys()):
            answer = _unwrap_single(messages)
        elif _MESSAGE & as_object(raw).keys():
            answer = noise.without_metadata(raw)
        else:
            # The function's own type: an `id` in it is part of the answer.
            return ModelReply(raw, values.comparable(node.output_data), _call_ids({}, messages))
    return ModelReply(raw, answer, _call_ids(raw, messages))


def _call_ids(raw: Json, messages: list[Object]) -> dict[str, str]:
    calls = conversation.parts(messages, "tool_call")
    return noise.id_placeholders(raw, (call.get("id") for call in calls))


def _unwrap_single(items: list[Object]) -> Json:
    return items[0] if len(items) == 1 else items


def is_embedding(node: Node) -> bool:
    return "embeddings" in (node.name, node.attributes.get(semconv.GEN_AI_OPERATION_NAME))


def sampling_settings(node: Node) -> dict[str, float]:
    """Return a request's sampling settings, however their names are spelled and nested."""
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
    """Return the setting that turns sampling off, such as `temperature 0`, or None."""
    off = {"temperature": 0, "top_k": 1, "top_p": 0, "do_sample": False}
    found = (f"{name} {value}" for name, value in off.items() if stated.get(name) == value)
    return next(found, None)


def served_by(node: Node, raw: Json) -> dict[str, str]:
    """Return the model name and the system fingerprint in a reply, where it has them."""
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


def last_message(inputs: Json) -> Json:
    """Return the last message of a model request, or None if the request has no messages."""
    for key in ("messages", "contents", "input", "history"):
        if items := as_list(as_object(inputs).get(key)):
            return items[-1]
    return None


def join_chunks(items: list[Json]) -> Json:
    """Merge a generator's text or reply chunks, so that chunk boundaries are not compared."""
    if items and all(isinstance(item, str) for item in items):
        return "".join(items)
    plain = values.plain(items)
    if plain and all(_WHOLE_REPLY & as_object(item).keys() for item in plain):
        return dialects.guess_stream(plain) or items
    return items


class _Token(NamedTuple):
    text: str
    logprob: float
    alternatives: dict[str, float]


def first_split(raw_a: Json, raw_b: Json) -> TokenSplit | None:
    """Return the first token at which two replies differ, if both have log-probabilities."""
    before = ""
    for position, (a, b) in enumerate(zip(_tokens(raw_a), _tokens(raw_b), strict=False), 1):
        if a.text != b.text:
            in_a = TokenChoice(a.text, a.logprob, a.alternatives.get(b.text))
            in_b = TokenChoice(b.text, b.logprob, b.alternatives.get(a.text))
            return TokenSplit(position, before, in_a, in_b)
        before += a.text
    return None


def _tokens(data: Json) -> Iterator[_Token]:
    if isinstance(data, list):
        for item in data:
            yield from _tokens(item)
    elif isinstance(data, dict):
        if as_text(data.get("type")).endswith((".done", ".completed")):
            return  # The Responses API repeats each token in these events.
        if own := _logprobs([data]):
            yield from (_Token(*each, _logprobs(data.get("top_logprobs"))) for each in own.items())
        elif chosen := as_list(first(data.get("chosenCandidates"), data.get("chosen_candidates"))):
            tops = as_list(first(data.get("topCandidates"), data.get("top_candidates")))
            for place, token in enumerate(chosen):
                top = _logprobs(as_object(tops[place]).get("candidates")) if tops[place:] else {}
                yield from (_Token(*each, top) for each in _logprobs([token]).items())
        elif scores := as_list(data.get("token_logprobs")):
            tops = as_list(data.get("top_logprobs")) or [{}] * len(scores)
            for text, score, top in zip(as_list(data.get("tokens")), scores, tops, strict=False):
                listed = [{"token": k, "logprob": v} for k, v in as_object(top).items()]
                scored = _logprobs([{"token": text, "logprob": score}])
                yield from (_Token(*each, _logprobs(listed)) for each in scored.items())
        else:
            for member in data.values():
                yield from _tokens(member)


def _logprobs(entries: Json) -> dict[str, float]:
    found = {}
    for entry in as_objects(entries):
        score = first(*map(entry.get, ("logprob", "logProbability", "log_probability")))
        if isinstance(entry.get("token"), str) and isinstance(score, int | float):
            found[entry["token"]] = float(min(max(score, -9999), 0))
    return found
