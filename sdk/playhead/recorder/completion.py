"""Completes a run, by giving its root the run's status, node count and digest."""

from __future__ import annotations

from collections.abc import Sequence

import playhead_semconv as semconv
from playhead.envelope import digest
from playhead.envelope.digest import NodeHash
from playhead.envelope.node import Node, replace_fields
from playhead.envelope.recording import format_of


def complete(root: Node, leaves: Sequence[NodeHash], gap: str | None) -> Node:
    """Return the completed root. `leaves` has the hash of each node, the root included.

    `gap` is the reason why part of the run is missing, if it is. Such a run gets no digest.
    """
    is_command = root.attributes.get(semconv.RUN_ROOT) == "command"
    failed = root.failed or (is_command and bool(root.output_data))
    facts = {semconv.RUN_STATUS: "error" if failed else "ok", semconv.RUN_NODE_COUNT: len(leaves)}
    if gap:
        facts[semconv.RUN_GAP] = gap
    else:
        facts[semconv.RUN_DIGEST] = digest.run_digest(leaves, format_of(root))
    return replace_fields(root, attributes={**root.attributes, **facts})


def complete_command(
    root: Node, leaves: Sequence[NodeHash], gap: str | None, exit_status: int
) -> Node:
    """Like `complete`, for the run of a whole command, whose exit status becomes its output."""
    if root.error_data is None:
        root = replace_fields(root, output_data=exit_status)
    return complete(
        root, [digest.leaf(root), *(leaf for leaf in leaves if leaf.id != root.id)], gap
    )
