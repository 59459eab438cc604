"""Keeps a step that only returned its items in another order from hiding the real change."""

from collections.abc import Sequence
from dataclasses import replace

import playhead_semconv as semconv
from playhead.analysis.diff import causes, changes
from playhead.analysis.diff.causes import AlignedRuns, Diagnosis
from playhead.analysis.diff.events import DiffEvent


def reconsider(
    diagnosis: Diagnosis | None, runs: AlignedRuns, events: Sequence[DiffEvent]
) -> Diagnosis | None:
    """Diagnose again without reordered steps, if one is blamed but its order had no effect."""
    if diagnosis is None or diagnosis[1].cause == "code" or not _is_shuffled(diagnosis[0]):
        return diagnosis
    step, finding = diagnosis
    rest = [event for event in events if not _is_shuffled(event)]
    actions = [event for event in rest if event.by_program][: causes.MAX_EVENTS]
    moved = changes.changed_words(step.edits)
    effects = changes.changed_words(edit for action in actions for edit in action.edits)
    if moved[0] & effects[0] or moved[1] & effects[1]:
        return diagnosis
    other = causes.diagnose(runs, rest)
    if other is None or not actions:
        return other
    event, found = other
    if found.cause == "code":  # Nothing else explains the change, so the order picked a branch.
        return diagnosis
    reason = f"{step.call.node.selector} gave its items in another order, which does not show."
    doubts = dict(found.doubts) | {finding.cause: reason}
    return event, replace(found, doubts=tuple(x for x in doubts.items() if x[0] != found.cause))


def _is_shuffled(event: DiffEvent) -> bool:
    """Return whether a step inside an agent only reordered its result.

    An agent's result shows whether the order mattered. A command may have printed the items.
    """
    above = (call.node for call in event.call.lineage())
    return (
        (event.kind, event.call.node.kind) == ("result", "step")
        and any(
            node.kind == "agent" and node.attributes.get(semconv.RUN_ROOT) in (None, "function")
            for node in above
        )
        and changes.only_reordered(event.edits)
    )
