"""Puts a process that `playhead record` or `replay` has started under Playhead, as it starts."""

from __future__ import annotations

import atexit
import contextlib
import json
import os
import sys
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from types import TracebackType
from typing import Any

import playhead_semconv as semconv
from playhead.boundary import callers
from playhead.boundary.logged import warn_once
from playhead.boundary.scope import NOTHING, Call, Process, current
from playhead.envelope.recording import Recording
from playhead.record.open_node import OpenNode
from playhead.record.redaction import Redaction, RunRedactor, rules_named
from playhead.replay.divergence import Divergence
from playhead.replay.options import Options
from playhead.runtime import backends, children, recording
from playhead.runtime.command_root import CommandSink
from playhead.runtime.handover import RULES_VARIABLE, Handover
from playhead.runtime.interrupted import keep_exit_status
from playhead.runtime.replaying import Replay, is_unwinding
from playhead.runtime.settings import Settings, resolve
from playhead_exporter.redact import Rules

_OUTERMOST = ("<module>", "_run_module_as_main")


class Attached:
    replay: Replay | None = None
    handover: Handover | None = None


def attach(folder: str) -> None:
    handover = Attached.handover = Handover(Path(folder))
    if (plan := handover.get("replay")) is not None:
        _replay(handover, plan)
    elif not (Process.scope and Process.scope.offline):
        _record(handover, handover.get("record"))
    handover.put("attached", True)


def _record(handover: Handover, plan: dict[str, Any]) -> None:
    given = Rules.parse(json.loads(os.environ.get(RULES_VARIABLE, "[]")))
    rules, missing = rules_named(plan["redact"], given)
    settings = resolve(
        log=plan["log"], skip=plan["skip"], redact=rules, **handover.get("shipping")["settings"]
    )
    for package in plan["application"]:
        callers.adopt(package)
    first = handover.claim()
    link = None if first or plan["per_agent"] else plan["run"]
    recorder = recording.recorder_for(settings, link, missing)
    pid = os.getpid()
    sink: CommandSink | None = None

    def more_rules(redaction: Redaction) -> None:
        """The processes that the program starts from now on get them too."""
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
        with contextlib.suppress(OSError):  # This process has outlived the command.
            handover.put("record", {**plan, **stated, "redact": redactor.rules})

    inherited = backends.variables()

    def redirect(given: Settings) -> None:
        """The parent sends the root as this process sends the other nodes."""
        if not first or os.getpid() != pid:
            return
        now = backends.variables()
        shipping = {
            "settings": {"export": given.export, "export_content": given.export_content},
            "resource": backends.own_resource(recorder.redaction, given.export_content),
            # Only what the program changed, since headers hold keys.
            "variables": {
                name: now.get(name, "")
                for name in now | inherited
                if now.get(name) != inherited.get(name)
            },
        }
        with contextlib.suppress(OSError):
            handover.put("shipping", shipping)

    recording.pin(recorder, settings, more_rules, redirect)
    Process.scope = recorder
    if not first or plan["per_agent"]:
        return
    facts = {semconv.RUN_ROOT: "command"}
    root = recorder.start(
        Call("agent", plan["name"], {}), None, run_id=plan["run"], root_facts=facts
    )
    if root is None:
        return
    root.run.sink = sink = CommandSink(recorder.sink, handover, root, plan["command"])
    _learn_from_arguments(root)
    root.begin()
    Process.scope = root
    _at_the_end(lambda error: root.returned(None) if error is None else root.raised(error))


def _replay(handover: Handover, plan: dict[str, Any]) -> None:
    if not handover.claim():
        Process.scope = children.ReplayPassport(
            plan["skip"], plan["options"]["allow_hosts"], plan["mailbox"]
        ).scope()
        return
    nodes = handover.get_nodes("recording", trusted=plan["trusted"])
    recorded = Recording.of(plan["run"], nodes, plan["gaps"], plan["signer"])
    options = Options.from_data(plan["options"])
    replay = Attached.replay = Replay(recorded, options, plan["mailbox"])
    for package in plan["application"]:
        callers.adopt(package)

    def tell(divergence: Divergence) -> None:
        if replay.bad_option is not None:
            handover.put("cannot_run", str(replay.bad_option))
        # At once, since the program may never exit in good order.
        handover.put("divergence", {"message": str(divergence), **vars(divergence)})

    is_command = recorded.root.attributes.get(semconv.RUN_ROOT) == "command"
    Process.scope = scope = replay.open(tell)
    if is_command and isinstance(scope, OpenNode):
        _learn_from_arguments(scope)
    Process.watchers = ()  # Every thread is inside this replay.

    def conclude(error: BaseException | None) -> None:
        if error is None and is_command:
            # The parent compares the real exit status.
            error = SystemExit(recorded.root.output_data or 0)
        if (divergence := replay.close(error)) is not None:
            tell(divergence)
        report = replay.report
        current.set(NOTHING)
        if report.result is not None:
            handover.put_nodes("result", report.result.id, report.result.nodes)
        fields = asdict(replace(report, result=None))
        handover.put("report", {**fields, "result": report.result and report.result.id})
        current.set(None)

    _at_the_end(conclude)


def _learn_from_arguments(root: OpenNode) -> None:
    """A value that only its flag gives away must also go wherever the program passes it."""
    root.run.redactor.command(sys.orig_argv)


def _at_the_end(finish: Callable[[BaseException | None], object]) -> None:
    """Call `finish` with the uncaught exception, after the program's own exit handlers."""
    pid, show = os.getpid(), sys.excepthook

    def excepthook(
        kind: type[BaseException], error: BaseException, trace: TracebackType | None
    ) -> None:
        if not is_unwinding(error):
            show(kind, error, trace)

    def at_exit() -> None:
        if os.getpid() == pid:
            finish(_uncaught())

    sys.excepthook = excepthook
    keep_exit_status()
    atexit.register(at_exit)


def _uncaught() -> BaseException | None:
    """The interpreter keeps it here, whatever the program has done with `sys.excepthook`."""
    error: BaseException | None = getattr(sys, "last_value", None)
    trace = getattr(sys, "last_traceback", None)
    # A test runner or a debugger sets these too, for an exception that it has caught.
    return error if trace is not None and trace.tb_frame.f_code.co_name in _OUTERMOST else None
