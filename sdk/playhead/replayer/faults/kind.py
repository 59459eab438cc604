"""Defines `FaultKind`, which each fault implements, and the `FaultTarget` that it receives."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import playhead_semconv as semconv
from playhead.boundary.http import Transport
from playhead.envelope.node import Node
from playhead.replayer.faults.injection import Injection
from playhead.replayer.faults.model import ModelCall
from playhead_exporter.errors import PlayheadError


class InvalidFaultError(PlayheadError, ValueError):
    """A fault is misspelt, applies to no node, or could not be built."""


@dataclass(frozen=True, slots=True)
class FaultTarget:
    """The recorded call that a fault is applied to."""

    node: Node
    model: ModelCall | None = None
    """Set if the call is an HTTP request to a model, in a known dialect."""
    transport: Transport | None = None
    """The HTTP client's adapter, set only while the request is being made."""
    seconds: float | None = None
    """The time in the fault's text, as in `delay=2s`."""

    @property
    def is_model(self) -> bool:
        return self.model is not None or self.node.kind == "llm"

    @property
    def is_span(self) -> bool:
        """Whether this is a model call from another tracer's span, not yet converted to HTTP."""
        return (
            self.is_model and not self.is_exchange and semconv.FOREIGN_KEPT in self.node.attributes
        )

    @property
    def is_exchange(self) -> bool:
        return self.node.shape == "exchange"


@dataclass(frozen=True, slots=True)
class FaultKind:
    """A kind of fault, such as `timeout`: which calls it applies to, and what it serves."""

    name: str
    needs: str
    """The calls that it applies to, in words, for error messages."""
    applies: Callable[[FaultTarget], bool]
    inject: Callable[[FaultTarget], Injection]
    synonyms: tuple[str, ...] = ()
    timed: bool = False
    """Whether it takes a time, as in `delay=2s`."""
