"""Records a command: its whole process as one run, or each agent or request as one."""

from __future__ import annotations

import contextlib
import json
import os
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace

from playhead.boundary.warning_log import count_as_warned, warn_once, warned_topics
from playhead.envelope.digest import NodeHash
from playhead.process import launch
from playhead.recorder import completion
from playhead.recorder.open_node import SUGGESTION
from playhead.recorder.sinks.backend import ExportingSink
from playhead.recorder.sinks.sealer import warning_topic
from playhead.runtime import backends, ipc, record_session
from playhead.runtime.ipc import IpcDirectory
from playhead.runtime.redaction_rules import redaction_for
from playhead.runtime.settings import Settings
from playhead.runtime.setup_errors import can_record, require_temporary_folder, warn_or_raise
from playhead.runtime.sources import load
from playhead.runtime.sources.journals import seal_ended_runs
from playhead_exporter.errors import PlayheadError
from playhead_exporter.redact import Redactor


@dataclass(frozen=True)
class RecordResult:
    """The outcome of `record_command`. `problem` says why the run is missing or incomplete."""

    exit_status: int
    run_id: str | None = None
    problem: str | None = None


def record_command(command: Sequence[str], settings: Settings, *, per_agent: bool) -> RecordResult:
    """Run a command and record it. A bad setting raises, as does any setup error if `strict`."""
    settings = replace(settings, tracer_provider=None)  # Only the command's process has a provider.
    if per_agent:
        settings = replace(settings, per_request=False)
    elif launch.is_server(command) and not settings.per_request:
        warn_once(SUGGESTION)
    per_agent = per_agent or settings.per_request
    with contextlib.ExitStack() as stack:
        if can_record(settings) and (ipc_dir := _open_ipc_directory(settings, stack)):
            return _record(command, settings, ipc_dir, per_agent=per_agent)
    return RecordResult(launch.run(command, os.environ), problem="Nothing was recorded.")


def _open_ipc_directory(settings: Settings, stack: contextlib.ExitStack) -> IpcDirectory | None:
    try:
        require_temporary_folder()
        return stack.enter_context(launch.new_ipc_directory())
    except PlayheadError as error:
        warn_or_raise(settings, error, "The program runs unrecorded.")
        return None


def _record(
    command: Sequence[str], settings: Settings, ipc_dir: IpcDirectory, *, per_agent: bool
) -> RecordResult:
    redaction = redaction_for(settings)
    backends.shipper_for(settings, redaction)
    sink = record_session.open_log(settings)
    run_id = secrets.token_hex(16)
    seed = os.environ.get("PYTHONHASHSEED", "")
    variables = {
        "PYTHONHASHSEED": seed if seed.isdigit() else str(1 + secrets.randbelow(2**32 - 1)),
        "PLAYHEAD_LOG": str(settings.log),
        ipc.RULES_VARIABLE: json.dumps(redaction.rules.items),
    }
    if settings.pseudonym_key:
        variables["PLAYHEAD_PSEUDONYM_KEY"] = settings.pseudonym_key
    if settings.checkpoints:
        variables["PLAYHEAD_CHECKPOINTS"] = str(settings.checkpoints)
    redactor = Redactor(redaction.rules, redaction.pseudonym)
    plan = {
        "run": run_id,
        "name": redactor.text(launch.program_name(command)),
        "command": redactor.command(command),
        "application": launch.application_of(command, is_service=settings.per_request),
        "log": str(settings.log),
        "skip": settings.skip,
        "propagate": settings.propagate,
        "redact": redaction.rules.names,
        "per_agent": per_agent,
        "per_request": settings.per_request,
        "strict": settings.strict,
        "warned": warned_topics(),
    }
    ipc_dir.put("record", plan)
    sending = {"export": settings.export, "export_content": settings.export_content}
    ipc_dir.put("shipping", {"settings": sending, "resource": None, "variables": {}})
    if settings.strict:
        ipc_dir.put("strict", True)
    if not per_agent:
        sink.keep_alive(run_id)
    status = launch.launch(command, ipc_dir, variables)
    if not ipc_dir.get("attached"):
        cause = launch.attach_failure_message(ipc_dir)
        if settings.strict:
            raise PlayheadError(f"Nothing was recorded. {cause}")
        return RecordResult(status, problem=f"Nothing was recorded. {cause}")
    if per_agent:
        sink.close()  # Seals what the command's processes left in their journals.
        return RecordResult(status)
    # The command has already warned about the log, and the returned `problem` says the rest.
    count_as_warned([warning_topic(sink.writer)])
    shipping = ipc_dir.get("shipping")  # The program's own `init()` may have changed these.
    theirs = replace(settings, **shipping["settings"], strict=False)
    environment = backends.otel_variables() | shipping["variables"]
    exporter = backends.shipper_for(theirs, redaction, environment, shipping["resource"])
    is_free = seal_ended_runs(settings.log)
    if (ended := ipc_dir.get("ended")) is None:
        if exporter is not None:  # Send the nodes that were open when the command was killed.
            with contextlib.suppress(PlayheadError):  # It died before its first commit.
                for node in load.load(run_id, log=settings.log).unfinished:
                    exporter.add(run_id, node, 0)
        problem = "The run is incomplete: its process did not exit in good order."
        return RecordResult(status, run_id, problem)
    (root,) = ipc_dir.get_nodes("root")
    leaves = [NodeHash(id, parent, bytes.fromhex(hash)) for id, parent, hash in ended["leaves"]]
    root = completion.complete_command(root, leaves, ended["gap"], status)
    ExportingSink(sink, exporter).add(run_id, root, 0)
    if sink.close(wait=is_free):  # The exit handler waits for the backend.
        return RecordResult(status, run_id)
    if settings.strict:
        raise PlayheadError(f"The end of run {run_id} did not reach the log {settings.log}.")
    return RecordResult(status, run_id, "The end of the run did not reach the log.")
