"""Finds model calls that were traced twice, such as by a framework and by the client it uses."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from playhead.dialects.fields import as_object, at
from playhead.envelope.node import Node
from playhead.envelope.recording import Recording
from playhead.replayer.foreign import request_match
from playhead.replayer.foreign.conventions.table import SCOPE

_SLACK_NS = 1_000_000
"""The tolerance when comparing end times, since some tracers round to the millisecond."""


def replacements(recording: Recording) -> dict[str, list[Node]]:
    """Map the id of each duplicate model span to the spans that are served in its place."""
    models = [node for node in recording.nodes if node.kind == "llm"]
    by_id = {node.id: node for node in recording.nodes}
    inner: defaultdict[str, list[Node]] = defaultdict(list)
    for node in models:
        if (outer := _enclosing_model(node, by_id)) is not None:
            inner[outer.id].append(node)
    nested = {node.id for found in inner.values() for node in found}
    for outer, node in _overlapping([node for node in models if node.id not in nested]):
        inner[outer.id].append(node)
    found: dict[str, list[Node]] = {}
    for outer_id, nodes in inner.items():
        outer = by_id[outer_id]
        is_pair = len(nodes) == 1 and nodes[0].id not in inner
        if is_pair and _completeness(outer) > _completeness(nodes[0]):
            found[nodes[0].id] = [outer]
        else:
            found[outer_id] = nodes
    return found


def _enclosing_model(node: Node, by_id: dict[str, Node]) -> Node | None:
    above = by_id.get(node.parent_id or "")
    while above is not None and above.kind in ("step", "http"):
        above = by_id.get(above.parent_id or "")
    return above if above and (above.kind, above.name) == (node.kind, node.name) else None


def _overlapping(models: list[Node]) -> Iterator[tuple[Node, Node]]:
    """Yield (outer, inner) spans of one call that overlap in time, but are not parent and child.

    That happens because a framework's callback does not make its span the current one.
    """
    if len({node.attributes.get(SCOPE) for node in models}) < 2:
        return
    taken: set[str] = set()
    models = sorted(models, key=lambda node: (node.start_ns, -(node.end_ns or 0)))
    for place, outer in enumerate(models):
        if outer.id in taken:
            continue
        for later in range(place + 1, len(models)):
            node = models[later]
            if node.start_ns > (outer.end_ns or 0):
                break
            within = (node.end_ns or 0) <= (outer.end_ns or 0) + _SLACK_NS
            if within and node.id not in taken and _is_same_call(outer, node):
                taken.add(node.id)
                yield outer, node
                break


def _is_same_call(outer: Node, inner: Node) -> bool:
    if outer.attributes.get(SCOPE) == inner.attributes.get(SCOPE) or outer.name != inner.name:
        return False
    asked = [request_match.of_span(as_object(node.input_data)) for node in (outer, inner)]
    last = [each.get("messages", [{}])[-1].get("content") for each in asked]
    if all("messages" in each for each in asked):
        return bool(last[0] == last[1])
    return asked[0].get("model") == asked[1].get("model")


def _completeness(node: Node) -> int:
    answered = node.output_data is not None or node.error_data is not None
    return bool(at(node.input_data, "messages") or at(node.input_data, "request")) + answered
