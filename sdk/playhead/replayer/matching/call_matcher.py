"""The interface of a matcher: what it is told about a call, and what it decides."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

from playhead.boundary.scope import Call
from playhead.envelope.digest import fingerprint
from playhead.envelope.node import Node, Source
from playhead.envelope.values import Json
from playhead.recorder.capture.input import CapturedCall
from playhead.replayer.divergence import Finding


class CallMatcher(Protocol):
    """Chooses the answer to each call. The caller holds a lock around each method.

    `TreeMatcher` is for Playhead's own recordings, and `SpanMatcher` for foreign spans.
    `playhead serve` uses `ProviderCalls` and `ModelCalls`.
    """

    def choose(self, incoming: IncomingCall) -> Choice | Finding:
        """Return how to answer a call, or a `Finding`, without a call site, if it diverges."""

    def unused(self) -> list[Node]:
        """Return the recorded nodes that the program should have called, and has not."""

    @property
    def changes(self) -> Collection[str]:
        """Descriptions of the differences from the recording that the options allowed."""

    @property
    def unchecked(self) -> Collection[str]:
        """Descriptions of the values that could not be compared."""


class IncomingCall(NamedTuple):
    """A call to be matched. For a request to `playhead serve`, only `captured` is set."""

    captured: CapturedCall
    parent: Choice | None = None
    """What was chosen for the node that the call is made in. None for the root."""
    lane: str = ""
    is_inside_live: bool = False
    original: Call | None = None
    """The call as its integration described it, with the program's own objects."""


class Choice(NamedTuple):
    """How a call is to be answered."""

    recorded: Node | None
    """The call's recorded counterpart. Only a call that runs or is overridden can lack one."""
    source: Source
    call: CapturedCall
    substitute: Substitute | None = None

    @property
    def is_faulted(self) -> bool:
        """Whether a fault replaces the recorded answer, and does not merely delay it."""
        return self.source == "fault" and bool(self.substitute and not self.substitute.is_recorded)


class Substitute(NamedTuple):
    """What an override or a fault serves in place of the recorded answer."""

    node: Node
    error: BaseException | None = None
    """The exception to raise, instead of one that is decoded from `node`."""
    values: Sequence[Any] | None = None
    """The result, or a generator's items, instead of those that are decoded from `node`."""
    delay: float = 0.0
    """How long to wait before serving, in seconds of real time."""
    is_recorded: bool = False
    """Whether `node` is the recorded answer unchanged, as it is for a `delay` fault."""


def with_input(call: CapturedCall, data: Json) -> CapturedCall:
    """Return a copy of a call with another input, and the fingerprint of that input."""
    return replace(call, data=data, fingerprint=fingerprint(data))
