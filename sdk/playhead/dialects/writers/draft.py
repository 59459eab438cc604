"""Builds the `Draft` that every writer starts from: a reply with checked types and defaults."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import playhead_semconv as semconv
from playhead.dialects.dialect import Dialect, Reply
from playhead.dialects.fields import Object, as_count, as_objects, as_text
from playhead.dialects.partial_json import parse
from playhead.dialects.writers import wire
from playhead.dialects.writers.finish_reasons import FinishReason, choose_finish


@dataclass(frozen=True, slots=True)
class RequestInfo:
    body: Object
    streamed: bool
    path: str
    query: str | None
    vectors: Sequence[Sequence[float]]


@dataclass(frozen=True, slots=True)
class DraftPart:
    """A part of a message. `content` is text, base64, or a call's arguments as JSON text."""

    kind: str
    content: str
    # A part of any kind has an id, since Responses gives one to each item.
    id: str
    has_own_id: bool = False
    # The name of a call's tool, or a blob's media type.
    name: str = ""

    @property
    def arguments(self) -> object:
        """A tool call's parsed arguments, or their text if it is not JSON."""
        parsed = parse(self.content or "{}")
        return self.content if parsed is None else parsed


@dataclass(frozen=True, slots=True)
class DraftChoice:
    parts: list[DraftPart]
    finish: FinishReason

    def of(self, *kinds: str) -> list[DraftPart]:
        return [part for part in self.parts if part.kind in kinds]

    def text(self, *kinds: str) -> str:
        return "".join(part.content for part in self.of(*kinds))


@dataclass(frozen=True, slots=True)
class Usage:
    """Token counts. `input` includes the cached tokens, and `output` the reasoning tokens."""

    stated: bool
    input: int
    output: int
    cache_read: int | None
    cache_creation: int | None
    reasoning: int | None

    @property
    def total(self) -> int:
        return self.input + self.output

    @property
    def uncached(self) -> int:
        return max(0, self.input - (self.cache_read or 0) - (self.cache_creation or 0))


@dataclass(frozen=True, slots=True)
class Draft:
    # Empty if the reply has no id. Writers then make one from `digest`.
    id: str
    digest: str
    model: str
    fingerprint: str | None
    choices: list[DraftChoice]
    usage: Usage
    # Whether a stream gets its closing events, and the error that it reports, if any.
    ends: bool
    error: str | None


def make_draft(
    dialect: Dialect, reply: Reply, request: RequestInfo, kinds: tuple[str, ...], has_choices: bool
) -> tuple[Draft, tuple[str, ...]]:
    """Normalise a reply for a writer. Also return what was left out, such as unsupported parts.

    `kinds` are the part types that the dialect supports, and `has_choices` whether it allows
    several.
    """
    stated = reply.attributes
    digest = hashlib.sha256(wire.json_bytes([request.body, reply.messages])).hexdigest()[:20]
    reasons = stated.get(semconv.GEN_AI_RESPONSE_FINISH_REASONS)
    provider_reasons = list(reasons) if isinstance(reasons, tuple | list) else [as_text(reasons)]
    messages = as_objects(reply.messages) or [{}]
    left_out = ["choice"] if len(messages) > 1 and not has_choices else []
    choices = []
    for index, message in enumerate(messages if has_choices else messages[:1]):
        found = [
            _part(part, f"{digest}{index:02}{place:02}")
            for place, part in enumerate(as_objects(message.get("parts")))
        ]
        left_out += [part.kind for part in found if part.kind not in kinds]
        kept = [part for part in found if part.kind in kinds]
        own = as_text(provider_reasons[index]) if index < len(provider_reasons) else ""
        reason = as_text(message.get("finish_reason"))
        choices.append(DraftChoice(kept, choose_finish(reason, own, {part.kind for part in kept})))
    requested = dialect.settings(request.path, request.body).get(semconv.GEN_AI_REQUEST_MODEL)
    model = stated.get(semconv.GEN_AI_RESPONSE_MODEL) or requested
    error = as_text(stated.get(semconv.ERROR_TYPE)) or None
    draft = Draft(
        id=as_text(stated.get(semconv.GEN_AI_RESPONSE_ID)),
        digest=digest,
        model=as_text(model or stated.get(semconv.GEN_AI_REQUEST_MODEL)),
        fingerprint=as_text(stated.get(semconv.OPENAI_RESPONSE_SYSTEM_FINGERPRINT)) or None,
        choices=choices,
        usage=_usage(stated),
        ends=reply.complete and not error,
        error=error,
    )
    return draft, tuple(dict.fromkeys(left_out))


def _part(part: Object, made_id: str) -> DraftPart:
    kind = as_text(part.get("type")) or "unknown"
    if kind != "tool_call":
        mime_type = as_text(part.get("mime_type"))
        return DraftPart(kind, as_text(part.get("content")), made_id, name=mime_type)
    arguments = part.get("arguments")
    if not isinstance(arguments, str):
        arguments = wire.json_text({} if arguments is None else arguments)
    own_id = as_text(part.get("id"))
    return DraftPart(
        "server_tool_call" if part.get("server") else kind,
        arguments,
        own_id or f"call_{made_id}",
        has_own_id=bool(own_id),
        name=as_text(part.get("name")),
    )


def _usage(stated: Mapping[str, object]) -> Usage:
    input_tokens = as_count(stated.get(semconv.GEN_AI_USAGE_INPUT_TOKENS))
    output_tokens = as_count(stated.get(semconv.GEN_AI_USAGE_OUTPUT_TOKENS))
    return Usage(
        stated=input_tokens is not None or output_tokens is not None,
        input=input_tokens or 0,
        output=output_tokens or 0,
        cache_read=as_count(stated.get(semconv.GEN_AI_USAGE_CACHE_READ_INPUT_TOKENS)),
        cache_creation=as_count(stated.get(semconv.GEN_AI_USAGE_CACHE_CREATION_INPUT_TOKENS)),
        reasoning=as_count(stated.get(semconv.GEN_AI_USAGE_REASONING_OUTPUT_TOKENS)),
    )
