"""Compares the streams that were abandoned because a request's client left.

The cancellation takes a few turns of the event loop to reach them, and whether one more chunk gets
through meanwhile is chance. Nobody receives that chunk.
"""

from __future__ import annotations

from dataclasses import replace

from playhead.envelope.difference import first_difference
from playhead.envelope.node import CLIENT_LEFT, GENERATOR_SHAPES, Mark, Node
from playhead.envelope.recording import Recording
from playhead.replayer.matching.masks import fits_mask


def when_client_left(recording: Recording) -> Mark | None:
    """Return the position in the run at which the application learnt that its client had gone."""
    calls = recording.children(recording.root) if recording.is_inbound else ()
    return next((x.start for x in calls if (x.kind, x.name) == ("state", CLIENT_LEFT)), None)


def as_far_as_recorded(node: Node, recorded: Node, left: Mark) -> Node:
    """Give `node` the recorded outcome, if they differ only in how far they got after `left`."""
    are_abandoned = all(x.partial and x.state in ("cancelled", "closed") for x in (node, recorded))
    if not (are_abandoned and recorded.end and recorded.end > left):
        return node
    if len(node.chunk_marks) < sum(mark < left for mark in recorded.chunk_marks):
        return node
    old, new = recorded.output_data, node.output_data
    if recorded.shape in GENERATOR_SHAPES and node.shape in GENERATOR_SHAPES:
        shared = min(len(old), len(new))
        agree = first_difference(old[:shared], new[:shared], fits_mask) is None
    elif recorded.shape == "exchange" and old and new:
        shorter, longer = sorted((recorded.body, node.body), key=len)
        agree = longer.startswith(shorter)
        agree &= all(old.get(key) == new.get(key) for key in ("status", "headers"))
    else:
        return node
    return (
        replace(node, output_data=old, stream=recorded.stream, state=recorded.state)
        if agree
        else node
    )
