"""Reads a recorded HTTP model call, and writes a different reply in the same wire format."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from urllib.parse import urlencode

import playhead_semconv as semconv
from playhead import dialects
from playhead.dialects.fields import Object, as_object, as_objects, as_text, at
from playhead.envelope import values
from playhead.envelope.node import Node
from playhead.replayer.faults.injection import Injection, content_type, serve_response

_KEPT = ("gen_ai.usage.", semconv.GEN_AI_RESPONSE_MODEL, semconv.OPENAI_RESPONSE_SYSTEM_FINGERPRINT)


@dataclass(frozen=True)
class ModelCall:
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

    def serve_reply(self, parts: list[Object], finish_reason: str) -> Injection:
        """Serve a reply with these parts, keeping the recorded model name and token usage."""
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
