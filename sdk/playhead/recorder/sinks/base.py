"""The interface of a sink, which receives the nodes of runs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from playhead.boundary.scope import Waitable
from playhead.envelope.digest import NodeHash
from playhead.envelope.node import Node
from playhead.recorder import completion


class UnfinishedNode(Protocol):
    """An open node, of which a sink can take a snapshot."""

    @property
    def id(self) -> str: ...

    @property
    def run_id(self) -> str: ...

    def snapshot(self) -> Node: ...


class Sink:
    """Receives nodes. This base class discards them. No method may raise, or wait on a process."""

    def outer_span(self) -> tuple[str, str] | None:
        """Return the trace id and span id of the application's current span, if there is one."""
        return None

    def opened(self, node: UnfinishedNode) -> None:
        """Take note that a node has begun, or has new data that should survive a crash."""

    def add(self, run_id: str, node: Node, size: int) -> None:
        """Store a node of about `size` bytes. It replaces any earlier one with its id."""

    def complete(
        self, run_id: str, root: Node, leaves: Sequence[NodeHash], gap: str | None, size: int
    ) -> None:
        """Store the root, which comes last, with the run's digest."""
        self.add(run_id, completion.complete(root, leaves, gap), size)

    def gap(self, run_id: str, reason: str) -> None:
        """Record that part of a run is missing, and why."""

    def keep_alive(self, run_id: str) -> None:
        """Make retention spare a run for as long as this process lives."""

    def refusal(self) -> str | None:
        """Return why nodes cannot be stored, if `strict` is set: the call then fails. Else None."""
        return None

    def durable(self) -> Waitable | None:
        """Return a wait until the ended run is stored, or None if it can be stored later."""
        return None


class MemorySink(Sink):
    """Keeps the nodes of one run."""

    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {}

    def add(self, run_id: str, node: Node, size: int) -> None:
        self.nodes[node.id] = node
