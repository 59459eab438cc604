"""What a convention provides, and the one form into which it reads a span."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import playhead_semconv as semconv
from playhead.dialects.fields import Object
from playhead.envelope.node import Kind
from playhead.replayer.foreign.conventions.span import Span

SETTINGS = {
    "temperature": semconv.GEN_AI_REQUEST_TEMPERATURE,
    "top_p": semconv.GEN_AI_REQUEST_TOP_P,
    "top_k": semconv.GEN_AI_REQUEST_TOP_K,
    "max_tokens": semconv.GEN_AI_REQUEST_MAX_TOKENS,
    "seed": semconv.GEN_AI_REQUEST_SEED,
    "frequency_penalty": semconv.GEN_AI_REQUEST_FREQUENCY_PENALTY,
    "presence_penalty": semconv.GEN_AI_REQUEST_PRESENCE_PENALTY,
    "stop": semconv.GEN_AI_REQUEST_STOP_SEQUENCES,
    "n": semconv.GEN_AI_REQUEST_CHOICE_COUNT,
}
"""The parameters that mean the same in every dialect."""
SAMPLING = ("temperature", "top_p")
PENALTIES = ("frequency_penalty", "presence_penalty")
DEFAULTS = {**dict.fromkeys(SAMPLING, 1), **dict.fromkeys(PENALTIES, 0)}


@dataclass(frozen=True)
class Reading:
    """What a span kept. Whatever it did not keep is left out.

    A model call's `input` has `model`, `instructions`, `messages`, `tools` and `parameters`, and
    its `output` has `messages`, `embeddings` and the provider's own `response`. Messages and tools
    are in the form of the GenAI conventions. Any other call has `value` in each.
    """

    kind: Kind | None = None
    name: str = ""
    input: Object = field(default_factory=dict)
    output: Object = field(default_factory=dict)
    attributes: Mapping[str, Any] = field(default_factory=dict)
    """Metadata, under the GenAI conventions' names."""


@dataclass(frozen=True)
class Convention:
    name: str
    recognises: Callable[[Span], bool]
    read: Callable[[Span], Reading]
    capture: str
    """How to have content recorded, as the start of a sentence."""
    always_keeps: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """By the start of a scope's name: the parts of a request that its spans have if it had them."""
    implied: Mapping[str, float] = field(default_factory=dict)
    """Defaults that its spans state whether or not the request did."""


def kept(**parts: Any) -> Object:
    return {name: part for name, part in parts.items() if part not in (None, "", [], {})}


def value(*candidates: Any) -> Object:
    """The input or output of a call that is no model call: the first candidate that is there."""
    return next(({"value": each} for each in candidates if each is not None), {})
