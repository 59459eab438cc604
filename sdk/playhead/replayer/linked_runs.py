"""Collects the results of the replays that child processes ran, once the parent's has ended."""

from __future__ import annotations

from dataclasses import dataclass, field

from playhead.envelope.truncate import first_few
from playhead.replayer.divergence import Finding
from playhead.replayer.plan import starter_of
from playhead.replayer.state import ReplayState


@dataclass
class ChildResults:
    """The merged results of the replays in child processes, to add to the parent's `Report`."""

    differs: bool = False
    changes: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)


def review(state: ReplayState) -> ChildResults:
    """Merge the child processes' reports, and report linked runs that no child replayed."""
    found, matching, linked = ChildResults(), state.matching, state.recording.child_runs
    if state.is_in_a_child or not linked:
        return found
    reports = {each["run"]: each for each in state.isolation.mailbox.all("replayed")}
    for report in reports.values():
        found.differs |= not report["is_same"]
        found.changes += [f"In a child process, {each}" for each in report["changes"]]
        found.unchecked += [f"in a child process, {each}" for each in report["uncompared"]]
    ran = {id for report in reports.values() for id in report["ran"]}
    for node in matching.plan.with_linked_runs:
        if node.id in matching.index.used and matching.plan.executes(node):
            ran.add(node.id)
        elif node.id in matching.index.used and node.kind == "process":
            found.unchecked.append(
                f"{node.selector}: the calls that were made inside it, since it is no plain Python"
            )
    unused = [run.root for run in linked if starter_of(run) in ran and run.id not in reports]
    unused = [root for root in unused if not matching.ignore.covers(root.kind, root.name)]
    if unused:
        calls = first_few([f"{root.kind}:{root.name}" for root in unused], 4)
        line = f"In the recording a child process made these calls, and now none did: {calls}."
        advice = f"To allow that, pass {state.options.spell('match', 'order')}."
        root = state.recording.root
        finding = Finding(root.selector, root.title, (line,), (advice,))
        found.differs = True
        state.fail(finding) if state.options.strict else found.changes.append(finding.text())
    return found
