"""Writes the value of an override as an HTTP response, in the form that the request asks for."""

from __future__ import annotations

import json
import re
from typing import Any

import playhead_semconv as semconv
from playhead import dialects
from playhead.dialects import parts
from playhead.dialects.fields import Object, as_list, as_object, as_objects
from playhead.envelope.node import Node
from playhead.recorder.capture.input import CapturedCall
from playhead.replayer import http_response
from playhead.replayer.options import InvalidOptionError

_JSON, _EVENTS = "application/json", "text/event-stream"
_RESPONSE = {"status", "body", "headers", "messages"}
_EVENT_LINE = re.compile(r"\s*(event: ?[\w.]+\r?\n)?data: ?\{")
_MESSAGE = {"role", "content", "tool_calls", "refusal"}
_REPLY_MARKS = {"choices", "candidates", "stopReason", "embedding", "embeddings"}


def exchange(node: Node, value: Any, call: CapturedCall) -> Node:
    """Return `node` with an HTTP response that is built from an override's `value`.

    A dict with a `status`, and perhaps `body` and `headers`, is the whole response. Any other value
    is its body.
    """
    value, status, headers = _as_json(value), 200, {}
    if isinstance(value, dict) and _is_status(value.get("status")) and value.keys() <= _RESPONSE:
        status = value["status"]
        headers = {str(k): str(v) for k, v in as_object(value.get("headers")).items()}
        value = value.get("body", "")
    dialect = dialects.by_name(call.attributes.get(semconv.DIALECT, ""))
    if dialect is not None and status < 300:
        content_type, chunks = _model_reply(dialect, value, call)
    else:
        content_type, chunks = _body(value)
    chunks = [each for each in chunks if each]
    node = http_response.with_response(node, status, content_type, chunks, headers.items())
    return http_response.with_reply_attributes(node, dialect, content_type)


def _body(value: Any) -> tuple[str, list[bytes]]:
    if isinstance(value, bytes):
        return "application/octet-stream", [value]
    if isinstance(value, str):
        kind = _EVENTS if _EVENT_LINE.match(value) else "text/plain; charset=utf-8"
        return kind, [value.encode()]
    return _JSON, [json.dumps(value).encode()]


def _model_reply(
    dialect: dialects.Dialect, value: Any, call: CapturedCall
) -> tuple[str, list[bytes]]:
    """Return the content type and the chunks of a model's reply, streamed if the request asks."""
    streamed = bool(call.attributes.get(semconv.GEN_AI_REQUEST_STREAM))
    if isinstance(value, bytes):
        if not _EVENT_LINE.match(text := value.decode(errors="replace")):
            return "application/vnd.amazon.eventstream" if streamed else _JSON, [value]
        value = text
    vectors: list[Any] = []
    if isinstance(value, str) and _EVENT_LINE.match(value):
        if streamed:
            return _EVENTS, [each.encode() for each in re.split(r"(?<=\n\n)", value)]
        reply = dialects.read_reply(dialect, 200, _EVENTS, value.encode())
    elif _is_whole_reply(value):
        reply = dialects.read_reply(dialect, 200, _JSON, json.dumps(value).encode())
        if not (reply.messages or dialect.operation == "embeddings"):
            reply = dialects.Reply({}, dialects.guess_reply(value))  # Another provider's.
        elif not streamed:
            return _body(value)
    elif dialect.operation == "embeddings":
        rows = as_list(value)
        vectors = rows if all(isinstance(row, list) for row in rows) else [rows]
        reply = dialects.Reply({}, [])
    else:
        reply = dialects.Reply({}, _messages(dialect, value))
    written = http_response.write_model_reply(dialect, reply, call, vectors)
    if written.left_out:
        raise InvalidOptionError(
            f"A reply of {dialect.name} has no form for its {written.left_out[0]} part."
        )
    return written.content_type, written.chunks


def _messages(dialect: dialects.Dialect, value: Any) -> list[Object]:
    """Convert a message or a stream's events to reply messages. Any other value becomes text."""
    if isinstance(value, list) and value and (events := as_objects(value)) == value:
        whole, complete = dialect.assemble(events)
        if (complete or "choices" in events[0]) and (found := dialect.answer(whole).messages):
            return found
        if len(events) == 1 and "role" in events[0]:
            value = events[0]
    if isinstance(value, dict) and _is_message(value):
        if any("type" in part for part in as_objects(value.get("parts"))):
            return [value]  # The conventions' own form, as `node.output["messages"]` has it.
        return dialects.guess_reply(value)
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return [parts.message("assistant", parts.text(text))]


def _is_message(value: Object) -> bool:
    is_reply = value.get("role") in ("assistant", "model") or "tool_calls" in value
    return is_reply or (bool(value) and value.keys() <= _MESSAGE and "role" not in value)


def _is_whole_reply(value: Any) -> bool:
    body = as_object(value)
    if body.get("type") == "message" or body.get("object") in ("response", "list"):
        return True
    return any(
        key == "stopReason" or as_objects(body[key]) or key.startswith("embedding")
        for key in body.keys() & _REPLY_MARKS
    )


def _is_status(value: object) -> bool:
    return type(value) is int and 200 <= value < 600


def _as_json(value: Any) -> Any:
    """Convert a client's own objects, such as a `ChatCompletion`, to the JSON they came from."""
    if isinstance(value, bytes) or (isinstance(value, dict) and type(value.get("body")) is bytes):
        return value
    return json.loads(json.dumps(value, default=_dump_model))


def _dump_model(value: Any) -> Any:
    if not hasattr(value, "model_dump"):
        raise InvalidOptionError(
            f"An HTTP reply is text, bytes or JSON data, not {type(value).__name__}."
        )
    return value.model_dump(mode="json", by_alias=True, exclude_unset=True)
