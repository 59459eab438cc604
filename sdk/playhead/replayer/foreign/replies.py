"""Makes of a model span the HTTP exchange that a real client expects."""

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
from playhead.replayer.stubs.http_response import answered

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
_WHOLE = {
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
_LONGEST_ERROR = 20_000


class NoReplyError(Exception):
    """The span does not hold what a reply needs. The message says why."""


def exchange(span: Node, call: CapturedCall, dialect: dialects.Dialect) -> tuple[Node, list[str]]:
    """The node as if Playhead had recorded this call, and how it falls short of the original."""
    node = replace(span, shape="exchange", input_data=call.data, output_data=None, attributes={})
    if span.error_data is not None:
        return _failure(node, span, dialect, call.data["path"]), ["all of the error"]
    got, body = as_object(values.plain(span.output_data)), values.plain(call.data["body"])
    streamed = bool(call.attributes.get(semconv.GEN_AI_REQUEST_STREAM))
    stated = attributes.valid({key: span.attributes.get(key) for key in _METADATA})
    node = replace(node, attributes=stated)
    exact = as_object(got.get("response"))
    key, mark = _WHOLE.get(dialect.name, ("", ""))
    if exact.get(key) == mark and not streamed:
        return answered(node, 200, "application/json", [json.dumps(exact).encode()]), []
    reply = dialects.Reply(
        stated, _as_written(as_objects(got.get("messages")), exact), streamed, True
    )
    query = as_object(call.data.get("query"))
    try:
        written = dialects.write_reply(
            dialect,
            reply,
            body,
            streamed=streamed,
            path=call.data["path"],
            query="&".join(f"{name}={each}" for name, each in query.items()),
            vectors=as_list(got.get("embeddings")),
        )
    except dialects.UnwritableError as error:
        raise NoReplyError(f"Its reply cannot be rebuilt. {error}") from error
    lost = ["the chunks of the stream" if streamed else "the provider's own response"]
    lost += [f"a form for its {kind} part" for kind in written.left_out]
    return answered(node, 200, written.content_type, written.chunks), lost


def _as_written(messages: list[Object], response: Object) -> list[Object]:
    """Tool calls get back the very text of their arguments, where the response has it."""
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
    said, code = (aws[2], aws[1]) if aws else (_PREAMBLE.sub("", message), None)
    written = dialects.write_error(dialect, status, said, code=code, path=path, retry=False)
    own = _body_in(message)
    body = json.dumps(own).encode() if "error" in own else written.body
    headers = [pair for pair in written.headers if pair[0].lower() != "content-length"]
    return answered(node, status, "application/json", [body], headers)


def _status(span: Node, name: str, message: str) -> int | None:
    stated = span.attributes.get(semconv.HTTP_RESPONSE_STATUS_CODE, 0)
    if stated >= 400:
        return int(stated)
    if found := _STATUS.search(message) or _STATUS.fullmatch(name):
        return int(found[1])
    return next((code for code, words in _STATUSES.items() if any(w in name for w in words)), None)


def _body_in(message: str) -> Object:
    """Clients put the provider's error in their message, as Python prints it."""
    text = message[message.find("{") : message.rfind("}") + 1]
    if len(text) > _LONGEST_ERROR:
        return {}
    try:
        return as_object(parse(text) or json.loads(json.dumps(ast.literal_eval(text))))
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return {}


def _transport_error(name: str, message: str) -> Exception:
    """A client tells a timeout from a lost connection by the classes of the library below it."""
    timed_out = "Timeout" in name
    frame: Any = sys._getframe()
    while frame is not None:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package in ("httpx", "httpx2"):
            build = getattr(sys.modules[package], "ReadTimeout" if timed_out else "ConnectError")
            return build(message)  # type: ignore[no-any-return]
        frame = frame.f_back
    return TimeoutError(message) if timed_out else ConnectionError(message)
