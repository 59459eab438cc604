"""What became of the runs that a recording's child processes made, once the replay has ended."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import playhead_semconv as semconv
from playhead.envelope.recording import Recording
from playhead.envelope.truncate import first_few
from playhead.replayer.divergence import Finding

if TYPE_CHECKING:
    from playhead.replayer.replayer import Replayer


@dataclass
class Review:
    differs: bool = False
    changes: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)


def starter_of(run: Recording) -> str:
    """The id of the node that started the process of a linked run."""
    return str(run.root.attributes[semconv.RUN_STARTED_BY]).partition("/")[0]


def review(replayer: Replayer) -> Review:
    """Each child has posted a report for each linked run that it replayed."""
    found, chooser = Review(), replayer.chooser
    if replayer.is_in_a_child or not replayer.recording.linked:
        return found
    reports = {each["run"]: each for each in replayer.isolation.mailbox.all("replayed")}
    for report in reports.values():
        found.differs |= not report["is_same"]
        found.changes += [f"In a child process, {each}" for each in report["changes"]]
        found.unchecked += [f"in a child process, {each}" for each in report["uncompared"]]
    ran = {id for report in reports.values() for id in report["ran"]}
    for id, node in chooser.with_linked_runs.items():
        if id in replayer.matcher.used and chooser.executes(node):
            ran.add(id)
        elif id in replayer.matcher.used and node.kind == "process":
            found.unchecked.append(
                f"{node.selector}: the calls that were made inside it, since it is no plain Python"
            )
    linked = replayer.recording.linked
    unused = [run.root for run in linked if starter_of(run) in ran and run.id not in reports]
    unused = [root for root in unused if not replayer.ignoring.covers(root.kind, root.name)]
    if unused:
        calls = first_few([f"{root.kind}:{root.name}" for root in unused], 4)
        line = f"In the recording a child process made these calls, and now none did: {calls}."
        advice = f"To allow that, pass {replayer.options.spell('match', 'order')}."
        root = replayer.recording.root
        finding = Finding(root.selector, root.title, (line,), (advice,))
        found.differs = True
        replayer.fail(finding) if replayer.options.strict else found.changes.append(finding.text())
    return found
