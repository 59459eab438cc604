"""Starts recording or replaying inside a process that `playhead record` or `replay` launched."""

import contextlib
import json
import os
import sys
from pathlib import Path
from typing import Any

import playhead_semconv as semconv
from playhead.boundary import callers
from playhead.boundary.patches import Patches
from playhead.boundary.scope import NULL_SCOPE, Call, ProcessState, inside
from playhead.boundary.system import stdout
from playhead.boundary.warning_log import count_as_warned, warn_once
from playhead.process.command_root import CommandSink
from playhead.recorder.files import file_rules
from playhead.recorder.printed_text import PrintedText
from playhead.recorder.recorder import ParentLink
from playhead.recorder.redaction import Redaction, RunRedactor, rules_named
from playhead.runtime import backends, record_session
from playhead.runtime.ipc import RULES_VARIABLE, IpcDirectory
from playhead.runtime.program_exit import call_at_exit
from playhead.runtime.settings import Settings, resolve
from playhead_exporter.redact import Rules


def attach(folder: str) -> None:
    """Start recording or replaying, as the parent process asked in the IPC directory `folder`."""
    ipc_dir = IpcDirectory(Path(folder))
    file_rules.ignore_own_files(folder)
    if (plan := ipc_dir.get("replay")) is not None:
        from playhead.process.attach_replay import attach_replay

        attach_replay(ipc_dir, plan)
    elif not (ProcessState.scope and ProcessState.scope.offline):
        _record(ipc_dir, ipc_dir.get("record"))
    with inside(NULL_SCOPE):
        ipc_dir.put("attached", True)


def _record(ipc_dir: IpcDirectory, plan: dict[str, Any]) -> None:
    given = Rules.parse(json.loads(os.environ.get(RULES_VARIABLE, "[]")))
    rules, missing = rules_named(plan["redact"], given)
    planned = {name: plan[name] for name in ("log", "skip", "propagate", "strict", "per_request")}
    settings = resolve(redact=rules, **planned, **ipc_dir.get("shipping")["settings"])
    count_as_warned(plan["warned"])
    for package in plan["application"]:
        callers.add_application(package)
    first = ipc_dir.claim()
    link = None if first else record_session.parent_link()
    if link is None and not (first or plan["per_agent"]):
        link = ParentLink(plan["run"])
    recorder = record_session.recorder_for(settings, link, missing)
    pid = os.getpid()
    sink: CommandSink | None = None

    def more_rules(redaction: Redaction) -> None:
        """Apply added redaction rules to the root, and to processes started from here on."""
        redactor = RunRedactor(redaction, lambda cause: None)
        stated = {"name": redactor.text(plan["name"]), "command": redactor.command(plan["command"])}
        missed = recorder.has_started
        if sink is not None and os.getpid() == pid:
            missed = sink.add_rules(redaction)
        if missed:
            warn_once(
                "init(redact=...) came after some calls had been stored, which its rules do not "
                "reach. Call it earlier, or pass them with `playhead record --redact`."
            )
        with contextlib.suppress(OSError):  # This process has outlived `playhead record`.
            ipc_dir.put("record", {**plan, **stated, "redact": redactor.rules})

    inherited = backends.otel_variables()

    def redirect(given: Settings) -> None:
        """Send `init()`'s export settings to the parent process, which exports the root span."""
        if not first or os.getpid() != pid:
            return
        now = backends.otel_variables()
        # Only the variables that the program changed, since header variables hold API keys.
        changed = (name for name in now | inherited if now.get(name) != inherited.get(name))
        shipping = {
            "settings": {"export": given.export, "export_content": given.export_content},
            "resource": backends.process_resource(recorder.redaction, given.export_content),
            "variables": {name: now.get(name, "") for name in changed},
        }
        with contextlib.suppress(OSError):
            ipc_dir.put("shipping", shipping)

    record_session.pin_recorder(recorder, settings, more_rules, redirect)
    ProcessState.scope = recorder
    if not first or plan["per_agent"]:
        return
    call = Call("agent", plan["name"], {})
    facts = {semconv.RUN_ROOT: "command"}
    root = recorder.start(call, None, run_id=plan["run"], root_metadata=facts)
    if root is None:
        return
    root.run.sink = sink = CommandSink(recorder.sink, ipc_dir, root, plan["command"])
    root.run.redactor.command(sys.orig_argv)  # Learn argv's secrets, to redact them everywhere.
    root.run.printing = PrintedText()
    stdout.watch(Patches())
    root.begin()
    ProcessState.scope = root
    call_at_exit(lambda error: root.returned(None) if error is None else root.raised(error))
