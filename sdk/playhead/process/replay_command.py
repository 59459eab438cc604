"""Replays a recording in a process of its own, with the recorded hash seed."""

import contextlib
import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import playhead_semconv as semconv
from playhead.envelope import digest
from playhead.envelope.recording import Recording
from playhead.isolation.diverted_files import DivertedFiles
from playhead.isolation.kernel.supervisor import supervising
from playhead.isolation.mailbox import Mailbox
from playhead.isolation.overlay import Overlay
from playhead.process import launch as launcher
from playhead.recorder import completion
from playhead.replayer.divergence import Divergence, Finding
from playhead.replayer.isolation import findings_in
from playhead.replayer.messages import stopped_at
from playhead.replayer.network.hosts import AllowedHosts
from playhead.replayer.options import Options
from playhead.replayer.report import NOT_THE_SAME, Report
from playhead.runtime import children, entry_points, inbound_replay
from playhead.runtime.ipc import IpcDirectory
from playhead.runtime.record_session import current_settings
from playhead.runtime.replay_session import Replay, require_hooks
from playhead_exporter.errors import PlayheadError

_ENTRY_PROGRAM = "playhead.process.call_entry_point"


@dataclass(frozen=True)
class ReplayResult:
    """The outcome of `replay_command`."""

    report: Report
    divergence: Divergence | None
    files: Mapping[str, bytes | None] = field(default_factory=dict)
    """The files that the program wrote, if `with_files` was set. A deleted one is None."""


def replay_command(
    recording: Recording,
    options: Options,
    command: Sequence[str],
    stdout: int | None = None,
    launch: launcher.Launch = launcher.launch,
    *,
    with_files: bool = False,
) -> ReplayResult:
    """Run `command` against the recording, and return the outcome.

    If `command` is empty, the stored command or entry point is run, provided the recording is
    trusted. `stdout` is a file descriptor for the program's output.
    """
    Replay(recording, options)  # Bad options are reported before anything is started.
    require_hooks(recording, current_settings().disable)
    if command and recording.is_inbound and _ENTRY_PROGRAM not in command:
        raise entry_points.CannotRunError(
            f"Run {recording.id[:12]} is a {recording.form}, which is handed to the application "
            "with no server. Leave out the command, or name the application with --app MODULE:NAME."
        )
    attributes = recording.root.attributes
    application = launcher.application_of(command) if command else []
    command = command or stored_command(recording, options)
    seed = attributes.get(semconv.RUN_HASH_SEED)
    with launcher.new_ipc_directory() as files, contextlib.ExitStack() as stack:
        scratch = os.path.join(os.path.realpath(files.folder), "scratch")
        skipped = options.skipped_urls(recording)
        child_context = children.ReplayChildContext.of(scratch, options, skipped)
        unconfined, supervisor = _why_not_confined(command), None
        if unconfined is None:
            hosts = AllowedHosts(options.allow_hosts).allow if options.allow_hosts else None
            supervisor = stack.enter_context(
                supervising(str(files.folder), scratch, child_context.allow_writes, hosts)
            )
        files.put_recordings("recording", [recording, *recording.linked])
        plan = {
            "options": options.as_data(),
            "application": application,
            "child_context": child_context.as_text(),
            "supervisor": supervisor,
            "unconfined": unconfined,
        }
        files.put("replay", plan)
        variables = {} if seed is None else {"PYTHONHASHSEED": str(int(seed))}
        status = launch(command, files, variables, stdout)
        if not files.get("attached"):
            raise PlayheadError(f"Nothing was replayed. {launcher.attach_failure_message(files)}")
        if (reason := files.get("cannot_run")) is not None:
            raise entry_points.CannotRunError(reason)
        replayed = _outcome(recording, options, files, scratch, status)
        if replayed.divergence is not None:
            replayed = replace(replayed, report=_as_unproven(replayed.report))
        return replace(replayed, files=DivertedFiles.of(Overlay(scratch)) if with_files else {})


def _why_not_confined(command: Sequence[str]) -> str | None:
    if sys.platform != "linux":
        return "that takes Linux"
    return "a debugger has to reach its editor" if "debugpy" in command else None


def _as_unproven(report: Report) -> Report:
    doubts = tuple(dict.fromkeys([NOT_THE_SAME, *report.doubts]))
    return replace(report, proven=False, doubts=doubts)


def stored_command(recording: Recording, options: Options) -> Sequence[str]:
    """Return the command that reruns a recording, or raise if it is untrusted or has none."""
    stored = recording.root.attributes.get(semconv.RUN_COMMAND)
    if not stored:
        if recording.is_inbound:
            inbound_replay.application_name(recording, options.app)
        else:
            entry_points.stored_entry_point(recording)
        return [sys.executable, "-m", _ENTRY_PROGRAM]
    entry_points.require_trust(recording)
    # A replay runs in the current environment, which may be on another machine.
    if Path(stored[0]).name.startswith("python") and shutil.which(stored[0]) is None:
        return [sys.executable, *stored[1:]]
    return list(stored)


def _outcome(
    recording: Recording, options: Options, files: IpcDirectory, scratch: str, status: int
) -> ReplayResult:
    """Combine the child's report with its exit status, which only the parent can see."""
    root = recording.root
    late = next(findings_in(Mailbox(scratch), options, root), None)
    divergence = late.divergence() if late else None
    if reported := files.get("divergence"):
        divergence = Divergence(**reported)
    fields: dict[str, Any] | None = files.get("report")
    if fields is None and root.state == "open":
        stopped = stopped_at(recording.unfinished[-1], "", "where the program has now ended too")
        return ReplayResult(Report(None), divergence or stopped.divergence())
    if fields is None:
        line = (
            f"The program ended abruptly, with status {status}, before the replay could be judged."
        )
        finding = Finding(root.selector, root.title, (line,))
        return ReplayResult(Report(None), divergence or finding.divergence())
    nodes = files.get_nodes("result", trusted=recording.trusted)
    result = Recording.of(fields.pop("result"), nodes) if nodes else fields.pop("result")
    report = Report(result, **fields)
    is_command = root.attributes.get(semconv.RUN_ROOT) == "command"
    if status and status != (root.output_data if is_command else 0) and not divergence:
        report = replace(report, failures=report.failures or (f"The exit status is {status}",))
    if recording.foreign and status and not any(node.failed for node in recording.nodes):
        lines: tuple[str, ...] = (f"The exit status is {status}. In the recording nothing failed.",)
        finding = Finding(root.selector, root.title, lines, path="output")
        if options.strict:
            return ReplayResult(report, divergence or finding.divergence())
        report = replace(report, changes=(*report.changes, finding.text()))
    if result is None or not is_command or result.root.error_data:
        return ReplayResult(report, divergence)
    if result.root.output_data == status:
        return ReplayResult(report, divergence)

    leaves = [digest.leaf(node) for node in result.nodes]
    ended = completion.complete_command(result.root, leaves, next(iter(result.gaps), None), status)
    lines = (f"The exit status is {status}. In the recording it was {root.output_data}.",)
    option = options.spell("match", "order")
    advice = f"To have this reported, and not fail the replay, pass {option}."
    finding = Finding(root.selector, root.title, lines, (advice,), path="output")
    result = Recording.of(result.id, [ended, *result.nodes[1:]])
    report = replace(_as_unproven(report), result=result)
    if options.strict:
        return ReplayResult(report, divergence or finding.divergence(report.notes))
    return ReplayResult(replace(report, changes=(*report.changes, finding.text())), divergence)
