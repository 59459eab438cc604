"""Rebuilds spans into a recording."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

import playhead_semconv as semconv
from playhead.envelope import digest
from playhead.envelope.node import Node
from playhead.envelope.recording import Recording
from playhead.record import spans
from playhead.replay import wellformed
from playhead_exporter.errors import PlayheadError
from playhead_exporter.otlp import SpanData


class BadRecording(PlayheadError):
    """Spans that do not make a run."""


def read_run(
    run_id: str,
    run_spans: Iterable[SpanData],
    *,
    gaps: Iterable[str] = (),
    signer: str | None = None,
    trusted: bool = False,
) -> Recording:
    """The spans may come in any order, and a node's opening entries may be among them."""
    nodes: dict[str, Node] = {}
    for span in filter(spans.is_node, run_spans):
        try:
            node = spans.from_span(span, trusted=trusted)
            wellformed.check(node)
        except ValueError as error:
            raise BadRecording(
                f"Span {span.span_id} of run {run_id} cannot be read: {error}. If a backend or a "
                "Collector shortened it, export the run from its log instead."
            ) from error
        if node.id not in nodes or _progress(node) >= _progress(nodes[node.id]):
            nodes[node.id] = node
    gaps = tuple(gaps)
    if not nodes and not gaps:
        raise BadRecording(
            f"Run {run_id} has no spans that Playhead recorded, so it has no nodes. Record it with "
            "playhead.init() or `playhead record`."
        )
    recording = Recording.of(run_id, _as_tree(run_id, nodes), gaps, signer)
    if signer is None:
        _check_digest(recording)
    return recording


def _progress(node: Node) -> tuple[bool, bool]:
    return node.state != "open", node.late


def _as_tree(run_id: str, nodes: dict[str, Node]) -> list[Node]:
    """Hang the nodes whose parents are missing on the root, which may be missing too."""
    roots = [node for node in nodes.values() if node.parent_id is None]
    if len(roots) > 1:
        raise BadRecording(f"Run {run_id} has {len(roots)} roots. Export it from its log again.")
    lost = Node(id="0" * 16, parent_id=None, kind="agent", name="(unknown)", state="open")
    root = roots[0] if roots else lost
    below = [
        node if node.parent_id in nodes else replace(node, parent_id=root.id)
        for node in nodes.values()
        if node is not root
    ]
    tree = Recording(run_id, (root, *below))
    if sum(1 for _ in tree.subtree(root)) != len(tree.nodes):
        raise BadRecording(
            f"Some nodes of run {run_id} are their own ancestors. Export it from its log again."
        )
    return [root, *below]


def _check_digest(recording: Recording) -> None:
    """Nothing else vouches for unsigned spans, and a changed one would be served as recorded."""
    stated = recording.digest
    if stated is None or not stated.startswith(f"{digest.VERSION}:"):
        return
    if digest.run_digest(map(digest.leaf, recording.nodes)) != stated:
        raise BadRecording(
            f"The spans of run {recording.id} do not give its {semconv.RUN_DIGEST}: something has "
            "changed them since they were recorded. Export the run from its log again."
        )
