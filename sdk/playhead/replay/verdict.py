"""Closes a replay, and judges it as a whole."""

from __future__ import annotations

from collections.abc import Iterator

from playhead.envelope.node import EXECUTING_KINDS, Node
from playhead.envelope.recording import Recording
from playhead.replay.divergence import Finding
from playhead.replay.explaining import stopped_at
from playhead.replay.replayer import Replayer
from playhead.replay.report import Report
from playhead.replay.stub import RecordedStub


def conclude(replayer: Replayer, error: BaseException | None) -> Report:
    """`error` is what left the block. Afterwards `replayer.finding` is the divergence, if any."""
    _end_root(replayer, error)
    replayer.closed = replayer.schedule.abandoned = True
    replayer.rescue.stop()
    recording, root = replayer.recording, replayer.root
    if root is None:
        if error is None:
            replayer.fail(replayer.explain.unused([recording.root]))
        return Report(None)

    result = Recording.of(
        replayer.run.id, map(replayer.privacy.finished, replayer.sink.nodes.values())
    )
    pairs = [(node, replayer.counterparts.get(node.id)) for node in result.nodes]
    strict = replayer.options.strict
    if recording.root.state == "open":
        where = "before its end"
        replayer.fail(stopped_at(recording.unfinished[-1], "", where))
    unused = replayer.review(result)
    for node, recorded in pairs:
        judged = node.parent_id is not None and not node.late
        if recorded is None or judged or replayer.finding or node.source in ("override", "fault"):
            continue
        if (finding := replayer.comparison.judge(node, recorded)) is not None:
            replayer.fail(finding)

    equal = _digests_agree(replayer, result, pairs)
    if equal is False and strict and not (replayer.comparison.changes or unused):
        line = "The digest of the replay differs from the recorded one."
        replayer.fail(Finding(recording.root.selector, recording.root.title, (line, *result.gaps)))
    stale = any(node.source not in ("recorded", "live") for node in result.nodes)
    injected = tuple(replayer.substituter.injected)
    bindings = replayer.privacy.bindings
    changes = *replayer.comparison.changes, *bindings.changed
    doubtful = stale or replayer.finding or replayer.outsiders.ran_for_real or bindings.changed
    return Report(
        result,
        proven=bool(equal) and not (doubtful or injected),
        # A retry after a fault differs from the recording just as its first attempt did.
        changes=tuple(dict.fromkeys(changes) if injected else changes),
        unused=tuple(node.selector for node in unused),
        unchecked=(*replayer.comparison.unchecked, *bindings.unchecked),
        notes=tuple(_notes(replayer)),
        injected=injected,
        failures=tuple(_failures(replayer, result, error)),
    )


def _failures(replayer: Replayer, result: Recording, error: BaseException | None) -> Iterator[str]:
    root = result.root
    exited = root.error_text in ("SystemExit", "SystemExit: 0", "SystemExit: None")
    if root.failed and not exited and replayer.finding is None:
        how = f"raised {root.error_text[:300]}" if root.error_text else "did not get to its result"
        yield f"{root.title} {how}"
    elif root.kind not in EXECUTING_KINDS and isinstance(error, Exception):
        # The run is one call, and its client raises only once it has read the reply.
        yield f"The caller of {root.title} raised {type(error).__name__}"
    for node in result.nodes:
        for name in dict.fromkeys(name for name, passed in node.checks if not passed):
            yield f'The check "{name}" failed in {node.title}'


def _end_root(replayer: Replayer, error: BaseException | None) -> None:
    root = replayer.root
    if root is None:
        return
    form = replayer.root_form
    if form == "function":
        root.closed()  # A generator that was not read to its end, or a task that was not awaited.
    elif form == "command" and (error is None or isinstance(error, SystemExit)):
        root.returned(exit_status(error))
    elif error is None:
        root.returned(None)
    else:
        root.raised(error)
    for node in list(replayer.run.open.values()):
        in_background = node.holds_run and not replayer.is_foreground(node.lane)
        if in_background and isinstance(node.stub, RecordedStub):
            node.stub.settle()
    replayer.run.close_streams()


def exit_status(error: SystemExit | None) -> int:
    code = None if error is None else error.code
    return 0 if code is None else code & 0xFF if isinstance(code, int) else 1


def _digests_agree(
    replayer: Replayer, result: Recording, pairs: list[tuple[Node, Node | None]]
) -> bool | None:
    recording, ignoring = replayer.recording, replayer.ignoring
    if recording.digest is None:
        return None
    if not ignoring:
        return result.digest == recording.digest
    before = ignoring.digest((node, node) for node in recording.nodes)
    return result.digest is not None and ignoring.digest(pairs) == before


def _notes(replayer: Replayer) -> list[str]:
    recording, notes = replayer.recording, list(replayer.notes)
    notes += [*replayer.substituter.notes(), *replayer.plan.notes()]
    if (node := replayer.schedule.out_of_order) is not None:
        notes.append(f"The recorded order of events could not be kept, first at {node.title}.")
    for entry in replayer.ignoring.idle_entries([*recording.nodes, *replayer.sink.nodes.values()]):
        notes.append(f"The ignored path {entry} is in no node.")
    for waiting in replayer.unanswered:
        notes.append(f"A call of {waiting.finding.title} was cancelled before it was made.")
    for source, function in replayer.entropy.ran_out:
        notes.append(f"{function} read {source} more often than was recorded, and got new values.")
    for stub in recording.nodes:
        if stub.id in replayer.matcher.used and not replayer.chooser.executes(stub):
            for node in recording.subtree(stub):
                if node is not stub and node.id in replayer.chooser.live_ids:
                    notes.append(f"{node.title} did not run live: it is inside {stub.title}.")
    return notes
