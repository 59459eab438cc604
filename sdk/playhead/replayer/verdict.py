"""Closes a replay, makes the checks that need the whole run, and writes the report."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from functools import cache

import playhead_semconv as semconv
from playhead.envelope.node import EXECUTING_KINDS, Node
from playhead.envelope.recording import Recording
from playhead.envelope.truncate import first_few
from playhead.recorder.printed_text import CUT
from playhead.replayer import linked_runs
from playhead.replayer.divergence import Finding
from playhead.replayer.matching import printed_output
from playhead.replayer.messages import CLEAN_EXITS, stopped_at
from playhead.replayer.replayer import Replayer
from playhead.replayer.report import NOT_THE_SAME, Report
from playhead.replayer.startup import StartupState
from playhead.replayer.state import ReplayState, is_being_debugged
from playhead.replayer.stubs.recorded import RecordedStub


def conclude(replayer: Replayer, error: BaseException | None) -> Report:
    """Close a replay and return its report. `error` is what the replay's block raised.

    A divergence is not raised here. It is left in `replayer.state.finding`.
    """
    state, matcher = replayer.state, replayer.matcher
    recording, comparison = state.recording, state.matching.comparison
    if state.root is not None:
        _end_root(state, replayer.root_form, error)
    state.closed = state.schedule.abandoned = True
    state.aborter.stop()
    if replayer.startup is not None and isinstance(startup := replayer.startup.state, StartupState):
        startup.report_to_main()
    if (finding := state.external_finding()) is not None:
        state.fail(finding)
    if state.root is None:
        if error is None:
            state.fail(state.matching.explain.unused([recording.root]))
        return Report(None)

    result = Recording.of(state.run.id, map(state.privacy.finalize, state.sink.nodes.values()))
    pairs = [(node, state.counterparts.get(node.id)) for node in result.nodes]
    if recording.root.state == "open":
        state.fail(stopped_at(recording.unfinished[-1], "", "before its end"))
    unused = replayer.review(result)
    for node, recorded in pairs:
        was_judged = node.parent_id is not None and not node.late
        if recorded is None or was_judged or state.finding or node.source in ("override", "fault"):
            continue
        if (finding := comparison.judge(node, recorded)) is not None:
            state.fail(finding)

    stdout_differs = _judge_stdout(state, result)
    linked = linked_runs.review(state)
    equal = _digests_agree(state, result, pairs)
    if equal is False and state.options.strict and not (matcher.changes or unused):
        line = "The digest of the replay differs from the recorded one."
        state.fail(Finding(recording.root.selector, recording.root.title, (line, *result.gaps)))
    stale = any(node.source not in ("recorded", "live") for node in result.nodes)
    injected, bindings = tuple(replayer.injector.injected), state.privacy.bindings
    changes = *matcher.changes, *bindings.changed, *linked.changes
    unchecked = *matcher.unchecked, *bindings.unchecked, *state.disk.unchecked, *linked.unchecked
    is_same = equal and not (stale or state.finding or bindings.changed or injected)
    doubts = [] if is_same and not (stdout_differs or linked.differs) else [NOT_THE_SAME]
    if let_through := state.isolation.all_let_through():
        doubts.append(f"Something was let through: {first_few(let_through, 5)}.")
    if uncompared := [each for each in unchecked if each not in comparison.exempt]:
        doubts.append(f"Something was left uncompared: {first_few(uncompared, 3)}.")
    return Report(
        result,
        proven=not doubts,
        # A retry after a fault differs from the recording just as its first attempt did.
        changes=tuple(dict.fromkeys(changes) if injected else changes),
        unused=tuple(node.selector for node in unused),
        unchecked=unchecked,
        notes=(*state.notes, *replayer.injector.notes(), *_notes(state)),
        injected=injected,
        failures=tuple(_failures(state, result, error)),
        let_through=let_through,
        doubts=tuple(doubts),
    )


def _end_root(state: ReplayState, form: str, error: BaseException | None) -> None:
    """End the root node with the program's result or `error`, and close any open streams."""
    root = state.root
    assert root is not None
    if state.run.background is not None:
        state.run.background.stop_waiting()
    if form == "function" or state.recording.is_inbound:
        root.closed()  # A generator that was not read to its end, or a task that was not awaited.
    elif form == "command" and (error is None or isinstance(error, SystemExit)):
        code = None if error is None else error.code
        root.returned(0 if code is None else code & 0xFF if isinstance(code, int) else 1)
    elif error is None:
        root.returned(None)
    else:
        root.raised(error)
    for node in list(state.run.open.values()):
        in_background = node.holds_run and not state.is_foreground(node.lane)
        if in_background and isinstance(node.stub, RecordedStub):
            node.stub.end_early()
    state.run.close_streams()


def _judge_stdout(state: ReplayState, result: Recording) -> bool:
    """Report and return whether stdout differs. Call it last: other divergences say more."""
    recording, options, matching = state.recording, state.options, state.matching
    if not recording.has_stdout or state.finding is not None:
        return False
    if not options.compare_stdout or is_being_debugged():
        state.note("Standard output was not compared.")
        return False
    tops = [node for node in recording.nodes if node.id in matching.ignore.ignored_ids]
    ignored = {below.id for node in tops for below in recording.subtree(node)}
    ignored |= {id for id, recorded in state.counterparts.items() if recorded.id in ignored}
    before, after = ([n for n in run.nodes if n.id not in ignored] for run in (recording, result))
    answers = cache(lambda: repr([n.output_data for n in before if n.kind not in EXECUTING_KINDS]))

    def compare(text_of: Callable[[list[Node]], str]) -> printed_output.OutputDiff:
        old = text_of(before)
        new = state.privacy.bindings.align(old, state.without_scratch(text_of(after)))
        folders = recording.root.attributes.get(semconv.RUN_FOLDERS)
        if folders and folders[0] not in (*new.split(), "/"):
            old = old.replace(folders[0], os.getcwd())
        return printed_output.compare(old, new, lambda text: text in answers())

    diff = compare(printed_output.text_of)
    may_be_a_race = diff.difference is not None and state.schedule.concurrent
    if may_be_a_race and not (unordered := compare(printed_output.sorted_lines)).difference:
        state.note("Tasks or threads printed the same lines in another order.")
        diff = unordered
    matching.comparison.incidental += filter(None, [diff.incidental])
    if any(CUT in each.text for node in before for each in node.printed):
        matching.comparison.unchecked["standard output: there was too much of it to store"] = None
    if diff.difference is None:
        return False
    root, lines = recording.root, matching.explain.differs(diff.difference, "Standard output")
    advice = (
        matching.explain.advise_reporting(),
        f"To leave it uncompared, pass {options.spell('compare_stdout')}.",
    )
    state.fail_if_strict(Finding(root.selector, root.title, (*lines,), advice, path="stdout"))
    return True


def _digests_agree(
    state: ReplayState, result: Recording, pairs: list[tuple[Node, Node | None]]
) -> bool | None:
    """Whether the digests are equal, apart from what is ignored. None if none was recorded."""
    recording, ignore = state.recording, state.matching.ignore
    if recording.digest is None:
        return None
    if not ignore:
        return result.digest == recording.digest
    before = ignore.digest((node, node) for node in recording.nodes)
    return result.digest is not None and ignore.digest(pairs) == before


def _failures(state: ReplayState, result: Recording, error: BaseException | None) -> Iterator[str]:
    """Describe the agent's uncaught exception, and its checks that failed."""
    root = result.root
    if root.failed and root.error_text not in CLEAN_EXITS and state.finding is None:
        how = f"raised {root.error_text[:300]}" if root.error_text else "did not get to its result"
        yield f"{root.title} {how}"
    elif root.kind not in EXECUTING_KINDS and isinstance(error, Exception):
        # The run is one call, and its client raises only once it has read the reply.
        yield f"The caller of {root.title} raised {type(error).__name__}"
    for node in result.nodes:
        for name in dict.fromkeys(name for name, passed in node.checks if not passed):
            yield f'The check "{name}" failed in {node.title}'


def _notes(state: ReplayState) -> list[str]:
    recording, matching, plan = state.recording, state.matching, state.matching.plan
    notes = [*plan.notes(), *state.disk.notes, *state.changed_inputs()]
    if served := list(state.variables.served):
        notes.append(f"Not set here, and so served from the recording: {first_few(served, 10)}.")
    for each in matching.comparison.incidental:
        notes.append(f"Standard output differs only by chance: {each}.")
    if (node := state.schedule.out_of_order) is not None:
        notes.append(f"The recorded order of events could not be kept, first at {node.title}.")
    for entry in matching.ignore.unused_entries([*recording.nodes, *state.sink.nodes.values()]):
        notes.append(f"The ignored path {entry} is in no node.")
    if inherited := [x.selector for x in recording.nodes if semconv.NODE_INHERITED in x.attributes]:
        notes.append(f"Made by an earlier request, to fill a cache: {first_few(inherited, 10)}.")
    for call in state.unmatched:
        notes.append(f"A call of {call.finding.title} was cancelled before it was made.")
    for source, function in state.entropy.ran_out:
        notes.append(f"{function} read {source} more often than was recorded, and got new values.")
    for stub in recording.nodes:
        if stub.id in matching.index.used and not plan.executes(stub):
            for node in recording.subtree(stub):
                if node is not stub and node.id in plan.live_ids:
                    notes.append(f"{node.title} did not run live: it is inside {stub.title}.")
    return notes
