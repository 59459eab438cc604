"""Closes a replay, and judges it as a whole."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from functools import cache

import playhead_semconv as semconv
from playhead.envelope.node import EXECUTING_KINDS, Node
from playhead.envelope.recording import Recording
from playhead.envelope.truncate import first_few
from playhead.recorder.printed_text import CUT
from playhead.replayer import linked_runs
from playhead.replayer.divergence import Finding
from playhead.replayer.matching import printed_output
from playhead.replayer.messages import stopped_at
from playhead.replayer.replayer import Replayer
from playhead.replayer.report import NOT_THE_SAME, Report
from playhead.replayer.stubs.recorded import RecordedStub


def conclude(replayer: Replayer, error: BaseException | None) -> Report:
    """`error` is what left the block. Afterwards `replayer.finding` is the divergence, if any."""
    _end_root(replayer, error)
    replayer.closed = replayer.schedule.abandoned = True
    replayer.rescue.stop()
    recording, root = replayer.recording, replayer.root
    if (finding := replayer.found_elsewhere()) is not None:
        replayer.fail(finding)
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

    stdout_differs = _judge_stdout(replayer, result)
    linked = linked_runs.review(replayer)
    equal = _digests_agree(replayer, result, pairs)
    if equal is False and strict and not (replayer.comparison.changes or unused):
        line = "The digest of the replay differs from the recorded one."
        replayer.fail(Finding(recording.root.selector, recording.root.title, (line, *result.gaps)))
    stale = any(node.source not in ("recorded", "live") for node in result.nodes)
    injected = tuple(replayer.substituter.injected)
    bindings = replayer.privacy.bindings
    changes = *replayer.comparison.changes, *bindings.changed, *linked.changes
    comparison = replayer.comparison
    unchecked = (
        *comparison.unchecked,
        *bindings.unchecked,
        *replayer.disk.unchecked,
        *linked.unchecked,
    )
    let_through = replayer.isolation.all_let_through()
    is_same = equal and not (stale or replayer.finding or bindings.changed or injected)
    doubts = _doubts(
        is_same=bool(is_same) and not (stdout_differs or linked.differs),
        let_through=let_through,
        uncompared=[each for each in unchecked if each not in comparison.never_compared],
    )
    return Report(
        result,
        proven=not doubts,
        # A retry after a fault differs from the recording just as its first attempt did.
        changes=tuple(dict.fromkeys(changes) if injected else changes),
        unused=tuple(node.selector for node in unused),
        unchecked=unchecked,
        notes=tuple(_notes(replayer)),
        injected=injected,
        failures=tuple(_failures(replayer, result, error)),
        let_through=let_through,
        doubts=doubts,
    )


def _doubts(
    *, is_same: bool, let_through: Sequence[str], uncompared: Sequence[str]
) -> tuple[str, ...]:
    doubts = [] if is_same else [NOT_THE_SAME]
    if let_through:
        doubts.append(f"Something was let through: {first_few(let_through, 5)}.")
    if uncompared:
        doubts.append(f"Something was left uncompared: {first_few(uncompared, 3)}.")
    return tuple(doubts)


def _judge_stdout(replayer: Replayer, result: Recording) -> bool:
    """Whether it differs. It is judged last, since any other divergence says more."""
    recording, options = replayer.recording, replayer.options
    if not recording.has_stdout or replayer.finding is not None:
        return False
    if not options.compare_stdout or replayer.is_being_debugged:
        replayer.notes["Standard output was not compared."] = None
        return False
    left_out = [n for id in replayer.ignoring.left_out for n in recording.nodes if n.id == id]
    ignored = {below.id for node in left_out for below in recording.subtree(node)}
    before = [node for node in recording.nodes if node.id not in ignored]
    counterparts = replayer.counterparts
    after = [
        n for n in result.nodes if n.id not in counterparts or counterparts[n.id].id not in ignored
    ]
    answers = cache(lambda: repr([n.output_data for n in before if n.kind not in EXECUTING_KINDS]))
    bindings = replayer.privacy.bindings

    def compared(text_of: Callable[[list[Node]], str]) -> printed_output.Verdict:
        old, new = text_of(before), replayer.without_scratch(text_of(after))
        new = bindings.applied(new := bindings.applied(new), bindings.by_place(old, new))
        if folders := recording.root.attributes.get(semconv.RUN_FOLDERS):
            old = (
                old.replace(folders[0], os.getcwd())
                if folders[0] not in (*new.split(), "/")
                else old
            )
        return printed_output.compare(old, new, lambda text: text in answers())

    verdict = compared(printed_output.text_of)
    may_be_a_race = verdict.difference is not None and replayer.schedule.concurrent
    if may_be_a_race and not (unordered := compared(printed_output.lines_by_writer)).difference:
        replayer.notes["Tasks or threads printed the same lines in another order."] = None
        verdict = unordered
    replayer.comparison.excused += filter(None, [verdict.excused])
    if any(CUT in each.text for node in before for each in node.printed):
        replayer.unchecked("standard output: there was too much of it to store")
    if verdict.difference is None:
        return False
    root, lines = recording.root, replayer.explain.differs(verdict.difference, "Standard output")
    advice = (
        f"To have this reported, and not fail the replay, pass {options.spell('match', 'order')}.",
        f"To leave it uncompared, pass {options.spell('compare_stdout')}.",
    )
    finding = Finding(root.selector, root.title, (*lines,), advice, path="stdout")
    replayer.fail(finding) if options.strict else replayer.comparison.changes.append(finding.text())
    return True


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
    notes += [*replayer.disk.notes, *replayer.differences()]
    if served := list(replayer.variables.served):
        notes.append(f"Not set here, and so served from the recording: {first_few(served, 10)}.")
    notes += [f"Standard output differs only by chance: {x}." for x in replayer.comparison.excused]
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
