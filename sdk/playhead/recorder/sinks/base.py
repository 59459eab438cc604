"""Where a run's nodes go."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from playhead.boundary.scope import Waitable
from playhead.envelope.digest import Leaf
from playhead.envelope.node import Node
from playhead.recorder import completion


class Unfinished(Protocol):
    @property
    def id(self) -> str: ...

    @property
    def run_id(self) -> str: ...

    def snapshot(self) -> Node: ...


class Sink:
    """This base keeps nothing. No method may raise, or wait for another process."""

    def outer_span(self) -> tuple[str, str] | None:
        """The trace id and span id of the application's current span."""
        return None

    def opened(self, node: Unfinished) -> None:
        """A node has begun, or has more to show should the process die now."""

    def add(self, run_id: str, node: Node, size: int) -> None:
        """Take a node of about `size` bytes. It replaces what came before under its id."""

    def complete(
        self, run_id: str, root: Node, leaves: Sequence[Leaf], gap: str | None, size: int
    ) -> None:
        """Take the root, which comes last."""
        self.add(run_id, completion.complete(root, leaves, gap), size)

    def gap(self, run_id: str, reason: str) -> None:
        """Part of a run could not be recorded."""

    def refusal(self) -> str | None:
        """Why the node that has just begun must not go on, under the `strict` setting."""
        return None

    def durable(self) -> Waitable | None:
        """What the end of a run is to wait for, where no exit handler will do so."""
        return None


class MemorySink(Sink):
    """Keeps the nodes of one run."""

    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {}

    def add(self, run_id: str, node: Node, size: int) -> None:
        self.nodes[node.id] = node
