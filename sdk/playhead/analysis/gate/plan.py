"""Which faults go to which nodes, and which of those scenarios a limit keeps."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from hashlib import sha256
from typing import NamedTuple

import playhead_semconv as semconv
from playhead.envelope.node import EXECUTING_KINDS, Node
from playhead.envelope.recording import Recording
from playhead.replayer import faults
from playhead.replayer.options import Options


class Cell(NamedTuple):
    node: str
    fault: str


def possible(recording: Recording, options: Options, unused: Collection[str]) -> list[Cell]:
    """`unused` are the selectors of the nodes that today's code no longer calls."""
    return [
        Cell(node.selector, kind)
        for node in _stubbed(recording, options, unused)
        for kind in faults.applicable(node)
    ]


def sample(cells: Sequence[Cell], name: str, seed: int, limit: int) -> set[Cell]:
    """Each cell has a rank of its own, so other recordings never change the choice."""

    def rank(cell: Cell) -> bytes:
        return sha256(ascii((seed, name, *cell)).encode()).digest()

    return set(sorted(cells, key=rank)[: limit or None])


def _stubbed(recording: Recording, options: Options, unused: Collection[str]) -> Iterator[Node]:
    live = {node.id for selector in options.live for node in recording.select(selector)}
    given = {node.id for selector in options.override for node in recording.select(selector)}
    running: set[str | None] = {None}
    for node in recording.nodes:
        if node.parent_id not in running or node.selector in unused or node.id in given:
            continue
        # The request of a live `@llm` function is live with it.
        is_its_request = node.kind == "http" and semconv.DIALECT in node.attributes
        if (
            node.kind in EXECUTING_KINDS
            or node.id in live
            or (is_its_request and node.parent_id in live)
        ):
            running.add(node.id)
        else:
            yield node
