"""Starts the replay inside a process that `playhead replay` launched."""

import os
import sys
from dataclasses import asdict, replace
from typing import Any

import playhead_semconv as semconv
from playhead.boundary import callers
from playhead.boundary.scope import NULL_SCOPE, ProcessState, current
from playhead.isolation.kernel import filter as kernel_filter
from playhead.recorder import run_metadata
from playhead.recorder.open_node import OpenNode
from playhead.replayer.divergence import Divergence
from playhead.replayer.options import Options
from playhead.runtime import children
from playhead.runtime.ipc import IpcDirectory
from playhead.runtime.program_exit import call_at_exit
from playhead.runtime.replay_session import Replay


class Attached:
    """Globals through which `call_entry_point` finds this process's replay and IPC directory."""

    replay: Replay | None = None
    ipc_dir: IpcDirectory | None = None


def attach_replay(ipc_dir: IpcDirectory, plan: dict[str, Any]) -> None:
    """Start the replay, and report at exit. If another process has started it, join as a child."""
    Attached.ipc_dir = ipc_dir
    text = os.environ.get(children.VARIABLE) or plan["child_context"]
    child_context = children.ReplayChildContext.from_text(text)
    if not ipc_dir.claim():
        ProcessState.scope = child_context.scope()
        return
    recorded, *linked = ipc_dir.get_recordings("recording")
    recorded = replace(recorded, linked=tuple(linked))
    replay = Attached.replay = Replay(recorded, Options.from_data(plan["options"]), child_context)
    for package in plan["application"]:
        callers.add_application(package)

    def report_divergence(divergence: Divergence) -> None:
        if replay.bad_option is not None:
            ipc_dir.put("cannot_run", str(replay.bad_option))
        # Report at once, since the program may never exit cleanly.
        ipc_dir.put("divergence", {"message": str(divergence), **vars(divergence)})

    is_command = recorded.root.attributes.get(semconv.RUN_ROOT) == "command"
    run_metadata.git_build_id()  # Cache it now, while running git is still allowed.
    unconfined = plan["unconfined"] or kernel_filter.confine(
        plan["supervisor"], child_context.folder
    )
    ProcessState.scope = scope = replay.open(report_divergence)
    if is_command and isinstance(scope, OpenNode):
        scope.run.redactor.command(sys.orig_argv)  # Learn argv's secrets, as in recording.
    ProcessState.watchers = ()  # Every thread is inside this replay.

    def conclude(error: BaseException | None) -> None:
        if error is None and is_command:
            # The parent compares the real exit status.
            error = SystemExit(recorded.root.output_data or 0)
        if (divergence := replay.close(error)) is not None:
            report_divergence(divergence)
        report = replace(replay.report, isolation="python" if unconfined else "kernel")
        if unconfined:
            note = f"Native code was not held back by the kernel, because {unconfined}."
            report = replace(report, notes=(*report.notes, note))
        current.set(NULL_SCOPE)
        if report.result is not None:
            ipc_dir.put_nodes("result", report.result.id, report.result.nodes)
        fields = asdict(replace(report, result=None))
        ipc_dir.put("report", {**fields, "result": report.result and report.result.id})
        current.set(None)

    call_at_exit(conclude)
