"""Builds a recording from the spans of one run."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

import playhead_semconv as semconv
from playhead.envelope import digest
from playhead.envelope.node import FORMAT, Node
from playhead.envelope.recording import Recording
from playhead.recorder.spans import codec
from playhead.replayer import validation
from playhead_exporter.errors import PlayheadError
from playhead_exporter.otlp import SpanData


class InvalidRecordingError(PlayheadError):
    """The spans cannot be read as a run, or the run cannot be replayed."""


def read_run(
    run_id: str,
    run_spans: Iterable[SpanData],
    *,
    gaps: Iterable[str] = (),
    signer: str | None = None,
    trusted: bool = False,
) -> Recording:
    """Return the recording of a run's spans, which may come in any order.

    A node may have several spans, from when it opened and when it ended. Foreign spans are used
    only if there are none of Playhead's. `signer` is the key that signed the spans, if any, and
    `trusted` says that replay may import what they name.
    """
    nodes: dict[str, Node] = {}
    others: list[SpanData] = []
    for span in run_spans:
        if not codec.is_node(span):
            others.append(span)
            continue
        try:
            node = _node(span, trusted)
            validation.check(node)
        except ValueError as error:
            raise InvalidRecordingError(
                f"Span {span.span_id} of run {run_id} cannot be read: {error}. If a backend or a "
                "Collector shortened it, export the run from its log instead."
            ) from error
        if node.id not in nodes or _progress(node) >= _progress(nodes[node.id]):
            nodes[node.id] = node
    gaps = tuple(gaps)
    if others and not nodes:
        from playhead.replayer.foreign.trace import read_trace

        return read_trace(run_id, others, gaps, signer)
    if not nodes and not gaps:
        raise InvalidRecordingError(
            f"Run {run_id} has no spans. Record it with playhead.init() or `playhead record`."
        )
    recording = Recording.of(run_id, _as_tree(run_id, nodes), gaps, signer)
    if recording.format > FORMAT:
        raise InvalidRecordingError(
            f"Run {run_id} has format version {recording.format}, and this Playhead reads up to "
            f"{FORMAT}. Upgrade Playhead."
        )
    if recording.redacted_on_receipt and not (recording.gaps or recording.foreign):
        recording = replace(recording, gaps=("`playhead collect` redacted some of its content",))
    if recording.derived_from:
        recording = replace(recording, origin="derived")
    if signer is None and not recording.withheld:
        _check_digest(recording)
    return recording


def _node(span: SpanData, trusted: bool) -> Node:
    """Decode a span. If it was exported without content, the node is empty and marked as such."""
    if (reason := span.attributes.get(semconv.CONTENT_WITHHELD)) is None:
        return codec.from_span(span, trusted=trusted)
    stored = {**span.attributes, semconv.INPUT: "{}"}
    del stored[semconv.CONTENT_WITHHELD]
    node = codec.from_span(replace(span, attributes=stored, events=()), trusted=trusted)
    error = node.error_data
    if error is None and node.state == "raised":
        error = {"type": str(stored.get(semconv.ERROR_TYPE, "Exception")), "message": ""}
    marked = {**node.attributes, semconv.CONTENT_WITHHELD: reason}
    return replace(node, attributes=marked, error_data=error)


def require_content(recording: Recording) -> None:
    """Raise unless every node has its payloads, as a replay needs."""
    for node in recording.withheld:
        if node.attributes[semconv.CONTENT_WITHHELD] == "size":
            raise InvalidRecordingError(
                f"Run {recording.id} cannot be replayed: {node.title} was shipped without its "
                "content, since the receiver refused it as too large. Raise the receiver's limit, "
                "or export the run from its log."
            )
        raise InvalidRecordingError(
            f"Run {recording.id} cannot be replayed: its spans were shipped without prompts, "
            "arguments and results. Set PLAYHEAD_EXPORT_CONTENT=true where it is recorded, or "
            "export the run from its log."
        )


def _progress(node: Node) -> tuple[bool, bool]:
    return node.state != "open", node.late


def _as_tree(run_id: str, nodes: dict[str, Node]) -> list[Node]:
    """Return the nodes, root first. Orphans go below the root, a placeholder if it is missing."""
    roots = [node for node in nodes.values() if node.parent_id is None]
    if len(roots) > 1:
        raise InvalidRecordingError(
            f"Run {run_id} has {len(roots)} roots. Export it from its log again."
        )
    placeholder = Node(id="0" * 16, parent_id=None, kind="agent", name="(unknown)", state="open")
    root = roots[0] if roots else placeholder
    below = [
        node if node.parent_id in nodes else replace(node, parent_id=root.id)
        for node in nodes.values()
        if node is not root
    ]
    tree = Recording(run_id, (root, *below))
    if sum(1 for _ in tree.subtree(root)) != len(tree.nodes):
        raise InvalidRecordingError(
            f"Some nodes of run {run_id} are their own ancestors. Export it from its log again."
        )
    return [root, *below]


def _check_digest(recording: Recording) -> None:
    """Raise if a recording does not match its digest, the only check on unsigned spans."""
    stored = recording.digest
    if stored is None or not stored.startswith(f"v{recording.format}:"):
        return
    if digest.run_digest(map(digest.leaf, recording.nodes), recording.format) != stored:
        raise InvalidRecordingError(
            f"The spans of run {recording.id} do not give its {semconv.RUN_DIGEST}: something has "
            "changed them since they were recorded. Export the run from its log again."
        )
