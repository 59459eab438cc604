"""A recorded model call, read in its dialect so that another answer can be written in it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from urllib.parse import urlencode

import playhead_semconv as semconv
from playhead import dialects
from playhead.dialects.fields import Object, as_object, as_objects, as_text, at
from playhead.envelope import values
from playhead.envelope.node import Node
from playhead.replayer.faults.kind import Injection
from playhead.replayer.faults.substitutes import content_type, responding

_KEPT = ("gen_ai.usage.", semconv.GEN_AI_RESPONSE_MODEL, semconv.OPENAI_RESPONSE_SYSTEM_FINGERPRINT)


@dataclass(frozen=True)
class ModelCall:
    node: Node
    dialect: dialects.Dialect
    request: Object
    """The stored input of the call as it is made now, which need not be the recorded one."""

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
    def said(self) -> list[Object]:
        """The text and the calls of the recorded answer."""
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
        """Whether its answer is a message, in a format that can be written."""
        if self.dialect.name == "bedrock.invoke":
            return "messages" in self.body
        return self.dialect.operation != "embeddings" and not self.path.endswith("/compact")

    def answering(self, parts: list[Object], finish_reason: str) -> Injection:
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
        return responding(self.node, 200, headers, written.chunks, chunked=self.streamed)
