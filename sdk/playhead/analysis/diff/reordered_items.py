"""A step that only gives its items in another order must not hide what really changed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import playhead_semconv as semconv
from playhead.analysis.diff import causes, changes
from playhead.analysis.diff.causes import Runs, Verdict
from playhead.analysis.diff.events import Event

_MAX_LOOKED_AT = 50


def looked_past(verdict: Verdict | None, runs: Runs, events: Sequence[Event]) -> Verdict | None:
    """The verdict without such steps, if their order shows in nothing that followed."""
    if verdict is None or verdict[1].cause == "code" or not _is_shuffled(verdict[0]):
        return verdict
    step, finding = verdict
    rest = [event for event in events if not _is_shuffled(event)]
    acts = [event for event in rest if event.by_program][:_MAX_LOOKED_AT]
    moved = changes.sides(step.edits)
    effects = changes.sides(edit for act in acts for edit in act.edits)
    if moved[0] & effects[0] or moved[1] & effects[1]:
        return verdict
    other = causes.judge(runs, rest)
    if other is None or not acts:
        return other
    event, found = other
    if found.cause == "code":  # Nothing else explains the change, so the order picked a branch.
        return verdict
    reason = f"{step.call.node.selector} gave its items in another order, which does not show."
    doubts = dict(found.doubts) | {finding.cause: reason}
    return event, replace(found, doubts=tuple(x for x in doubts.items() if x[0] != found.cause))


def _is_shuffled(event: Event) -> bool:
    """Only inside an agent, whose result shows what became of it. A command may print it."""
    above = (call.node for call in event.call.lineage())
    return (
        (event.sort, event.call.node.kind) == ("result", "step")
        and any(
            node.kind == "agent" and node.attributes.get(semconv.RUN_ROOT) in (None, "function")
            for node in above
        )
        and changes.only_reordered(event.edits)
    )
