"""Defines `Convention`, which each reader implements, and the `SpanContent` that it returns."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from playhead.dialects.fields import Object
from playhead.envelope.node import Kind
from playhead.replayer.foreign.conventions.span import Span


@dataclass(frozen=True)
class SpanContent:
    """What one span recorded about a call. Anything that it did not record is absent.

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
    """One tracer's way of describing calls in span attributes: how to recognise and read it."""

    name: str
    recognises: Callable[[Span], bool]
    read: Callable[[Span], SpanContent]
    capture: str
    """Advice on making the tracer record content, worded as the start of a sentence."""
    always_recorded: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The request fields that spans record whenever they are sent, by OTel scope name prefix."""
    implied: Mapping[str, float] = field(default_factory=dict)
    """Default parameter values that this tracer records even if the request did not set them."""


def first_value(*candidates: Any) -> Object:
    """Return `{"value": x}` for the first candidate that is not None, or else `{}`."""
    return next(({"value": each} for each in candidates if each is not None), {})
