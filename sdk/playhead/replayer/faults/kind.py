"""Defines `FaultKind`, which each fault implements, and the `FaultTarget` that it receives."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import urlencode

import playhead_semconv as semconv
from playhead import dialects
from playhead.boundary.database import Query
from playhead.boundary.http import Transport, TransportFailure
from playhead.dialects.fields import Object, as_object, as_objects, as_text, at
from playhead.envelope import values
from playhead.envelope.node import Node
from playhead.replayer.faults.injection import content_type, serve_response
from playhead.replayer.matching.call_matcher import Substitute
from playhead_exporter.errors import PlayheadError

_KEPT = ("gen_ai.usage.", semconv.GEN_AI_RESPONSE_MODEL, semconv.OPENAI_RESPONSE_SYSTEM_FINGERPRINT)


class InvalidFaultError(PlayheadError, ValueError):
    """A fault is misspelt, applies to no node, or could not be built."""


@dataclass(frozen=True, slots=True)
class FaultTarget:
    """The recorded call that a fault is applied to."""

    node: Node
    model: ModelCall | None = None
    """A view of the call as a model request. None unless it is HTTP in a known dialect."""
    transport: Transport | None = None
    """The adapter for the program's HTTP client. Set only when injecting into a request."""
    seconds: float | None = None
    """The duration given with the fault, if any: 2.0 for `delay=2s`."""
    query: Query | None = None
    """The driver's description of the call. Set only when injecting into a query."""

    def failure(self, how: TransportFailure) -> Exception | None:
        """Return the HTTP client's or the database driver's own error, if it is known."""
        if self.query is not None and self.query.failure is not None:
            return self.query.failure(how)
        return self.transport.failure(how) if self.transport else None

    @property
    def is_query(self) -> bool:
        return self.node.kind == "db"

    @property
    def is_model(self) -> bool:
        return self.model is not None or self.node.kind == "llm"

    @property
    def is_span(self) -> bool:
        """Whether this is a model call from another tracer's span, not yet converted to HTTP."""
        is_foreign = semconv.FOREIGN_KEPT in self.node.attributes
        return is_foreign and self.is_model and not self.is_exchange

    @property
    def is_exchange(self) -> bool:
        return self.node.shape == "exchange"


@dataclass(frozen=True, slots=True)
class FaultKind:
    """A kind of fault, such as `timeout`: which calls it applies to, and what it serves."""

    name: str
    needs: str
    """A phrase for the calls that it applies to, such as "a model call", for error messages."""
    applies: Callable[[FaultTarget], bool]
    inject: Callable[[FaultTarget], Substitute]
    timed: bool = False
    """Whether the fault takes a duration, as in `delay=2s`."""


@dataclass(frozen=True)
class ModelCall:
    """Reads a recorded HTTP model call, and writes a different reply in the same wire format."""

    node: Node
    dialect: dialects.Dialect
    request: Object
    """The encoded input of the current call, which may differ from the recorded one."""

    @cached_property
    def body(self) -> Object:
        return as_object(values.plain(self.request.get("body")))

    @property
    def path(self) -> str:
        return as_text(self.request.get("path") or self.request.get("url"))

    @cached_property
    def streamed(self) -> bool:
        asked = dialects.read_request(self.dialect, self.path, self.body, None)
        return bool(asked.attributes.get(semconv.GEN_AI_REQUEST_STREAM))

    @cached_property
    def reply(self) -> dialects.Reply:
        return dialects.read_reply(self.dialect, 200, content_type(self.node), self.node.body)

    @property
    def reply_parts(self) -> list[Object]:
        """The text parts and tool calls of the recorded reply."""
        parts = as_objects(self.reply.messages[0].get("parts")) if self.reply.messages else []
        return [p for p in parts if p["type"] in ("text", "tool_call") and not p.get("server")]

    @cached_property
    def tools(self) -> list[str]:
        """The names of the program's own tools that the model may call."""
        if "none" in (self.body.get("tool_choice"), at(self.body, "tool_choice", "type")):
            return []
        offered = dialects.read_prompt(self.dialect, self.body).tool_definitions
        return [
            each["name"] for each in offered if each["type"] == "function" or "parameters" in each
        ]

    @property
    def generates(self) -> bool:
        """Whether the reply is a generated message, in a format that Playhead can write."""
        if self.dialect.name == "bedrock.invoke":
            return "messages" in self.body
        return self.dialect.operation != "embeddings" and not self.path.endswith("/compact")

    def serve_reply(self, parts: list[Object], finish_reason: str) -> Substitute:
        """Return a substitute reply with these parts, and the recorded model and usage."""
        stated = {key: v for key, v in self.reply.attributes.items() if key.startswith(_KEPT)}
        message = {"role": "assistant", "parts": parts, "finish_reason": finish_reason}
        written = dialects.write_reply(
            self.dialect,
            dialects.Reply(stated, [message]),
            self.body,
            streamed=self.streamed,
            path=self.path,
            query=urlencode(as_object(self.request.get("query")), doseq=True),
        )
        headers = [("content-type", written.content_type)]
        return serve_response(self.node, 200, headers, written.chunks, chunked=self.streamed)
