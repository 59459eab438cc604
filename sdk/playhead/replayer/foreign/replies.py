"""Rebuilds the HTTP response that a real client expects from a foreign model span."""

from __future__ import annotations

import ast
import json
import re
import sys
from dataclasses import replace
from typing import Any

import playhead_semconv as semconv
from playhead import dialects
from playhead.dialects import attributes
from playhead.dialects.fields import Object, as_list, as_object, as_objects, as_text, at
from playhead.dialects.partial_json import parse
from playhead.envelope import values
from playhead.envelope.node import Node
from playhead.recorder.capture.input import CapturedCall
from playhead.replayer.http_response import with_response, write_model_reply

_METADATA = (
    semconv.GEN_AI_RESPONSE_ID,
    semconv.GEN_AI_RESPONSE_MODEL,
    semconv.OPENAI_RESPONSE_SYSTEM_FINGERPRINT,
    semconv.GEN_AI_USAGE_INPUT_TOKENS,
    semconv.GEN_AI_USAGE_OUTPUT_TOKENS,
    semconv.GEN_AI_USAGE_CACHE_READ_INPUT_TOKENS,
    semconv.GEN_AI_USAGE_CACHE_CREATION_INPUT_TOKENS,
    semconv.GEN_AI_USAGE_REASONING_OUTPUT_TOKENS,
)
# How a whole, unstreamed response of each dialect says what it is.
_TYPE_FIELDS = {
    "openai.chat": ("object", "chat.completion"),
    "openai.responses": ("object", "response"),
    "openai.completions": ("object", "text_completion"),
    "openai.embeddings": ("object", "list"),
    "anthropic.messages": ("type", "message"),
}
_STATUS = re.compile(r"(?:Error code: |status_code: |^)([45]\d\d)\b")
_PREAMBLE = re.compile(r"^Error code: \d+( - )?")
_AWS_ERROR = re.compile(r"An error occurred \((\w+)\) when calling the [^:]+: (.*)", re.S)
_STATUSES = {
    400: ("BadRequest", "Validation", "InvalidArgument", "ContextWindow", "ContextOverflow"),
    401: ("Authentication",),
    403: ("PermissionDenied", "AccessDenied"),
    404: ("NotFound",),
    409: ("Conflict",),
    422: ("UnprocessableEntity",),
    429: ("RateLimit", "Throttling", "ResourceExhausted"),
    500: ("InternalServer",),
    503: ("ServiceUnavailable",),
    529: ("Overloaded",),
}
_MAX_ERROR_LENGTH = 20_000


class NoReplyError(Exception):
    """The span does not hold what a reply needs. The message says why."""


def exchange(span: Node, call: CapturedCall, dialect: dialects.Dialect) -> tuple[Node, list[str]]:
    """Return an HTTP node that answers `call` from `span`, and a list of what the span lacks."""
    node = replace(span, shape="exchange", input_data=call.data, output_data=None, attributes={})
    if span.error_data is not None:
        return _failure(node, span, dialect, call.data["path"]), ["all of the error"]
    output = as_object(values.plain(span.output_data))
    streamed = bool(call.attributes.get(semconv.GEN_AI_REQUEST_STREAM))
    metadata = attributes.well_typed({key: span.attributes.get(key) for key in _METADATA})
    node = replace(node, attributes=metadata)
    exact = as_object(output.get("response"))
    key, mark = _TYPE_FIELDS.get(dialect.name, ("", ""))
    if exact.get(key) == mark and not streamed:
        return with_response(node, 200, "application/json", [json.dumps(exact).encode()]), []
    messages = _with_exact_arguments(as_objects(output.get("messages")), exact)
    reply = dialects.Reply(metadata, messages, streamed, True)
    try:
        written = write_model_reply(dialect, reply, call, as_list(output.get("embeddings")))
    except dialects.UnwritableError as error:
        raise NoReplyError(f"Its reply cannot be rebuilt. {error}") from error
    lost = ["the chunks of the stream" if streamed else "the provider's own response"]
    lost += [f"a form for its {kind} part" for kind in written.left_out]
    return with_response(node, 200, written.content_type, written.chunks), lost


def _with_exact_arguments(messages: list[Object], response: Object) -> list[Object]:
    """Give tool calls the exact text of their arguments, if the provider's response was kept."""
    written = {
        as_text(call.get("id")): at(call, "function", "arguments")
        for choice in as_objects(response.get("choices"))
        for call in as_objects(at(choice, "message", "tool_calls"))
    }
    for item in as_objects(response.get("output")):
        written[as_text(item.get("call_id"))] = item.get("arguments")

    def restored(part: Object) -> Object:
        text = as_text(written.get(as_text(part.get("id"))))
        # Some servers give every call the same id.
        fits = text and part.get("type") == "tool_call" and parse(text) == part.get("arguments")
        return part | {"arguments": text} if fits else part

    return [each | {"parts": [*map(restored, as_objects(each.get("parts")))]} for each in messages]


def _failure(node: Node, span: Node, dialect: dialects.Dialect, path: str) -> Node:
    name, message = (as_text(at(span.error_data, key)) for key in ("type", "message"))
    aws = _AWS_ERROR.search(message)
    status = _status(span, aws[1] if aws else name, message)
    if status is None:
        if not re.search("Timeout|Connect|Network|Protocol|ReadError", name):
            raise NoReplyError(
                f"It failed with {span.error_text[:300]}, which is no provider's reply."
            )
        return replace(node, error_data=values.encode_error(_transport_error(name, message)))
    # One span covers all of the client's attempts, so there is nothing for a retry to get.
    text, code = (aws[2], aws[1]) if aws else (_PREAMBLE.sub("", message), None)
    written = dialects.write_error(dialect, status, text, code=code, path=path, retry=False)
    own = _body_in(message)
    body = json.dumps(own).encode() if "error" in own else written.body
    headers = [pair for pair in written.headers if pair[0].lower() != "content-length"]
    return with_response(node, status, "application/json", [body], headers)


def _status(span: Node, name: str, message: str) -> int | None:
    metadata = span.attributes.get(semconv.HTTP_RESPONSE_STATUS_CODE, 0)
    if metadata >= 400:
        return int(metadata)
    if found := _STATUS.search(message) or _STATUS.fullmatch(name):
        return int(found[1])
    return next((code for code, words in _STATUSES.items() if any(w in name for w in words)), None)


def _body_in(message: str) -> Object:
    """Extract the provider's error body, which clients print as a dict in their message."""
    text = message[message.find("{") : message.rfind("}") + 1]
    if len(text) > _MAX_ERROR_LENGTH:
        return {}
    try:
        return as_object(parse(text) or json.loads(json.dumps(ast.literal_eval(text))))
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return {}


def _transport_error(name: str, message: str) -> Exception:
    """Return a timeout or connection error, of the class that the calling HTTP library raises."""
    timed_out = "Timeout" in name
    frame: Any = sys._getframe()
    while frame is not None:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package in ("httpx", "httpx2"):
            build = getattr(sys.modules[package], "ReadTimeout" if timed_out else "ConnectError")
            return build(message)  # type: ignore[no-any-return]
        frame = frame.f_back
    return TimeoutError(message) if timed_out else ConnectionError(message)
