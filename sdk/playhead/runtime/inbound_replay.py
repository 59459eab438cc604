"""Replays the run of a request or job: imports its application, and hands that the work."""

from __future__ import annotations

import ast
import inspect
import pkgutil
import re
from collections.abc import Callable
from typing import Any

import playhead_semconv as semconv
from playhead.boundary import seam
from playhead.boundary.inbound import AsRecorded, CannotHandOverError, InboundReplay
from playhead.boundary.scope import Call, CallScope
from playhead.envelope.node import replace_fields
from playhead.envelope.recording import Recording
from playhead.integrations.jobs.job import prepare_import
from playhead.integrations.servers import launchers
from playhead.replayer.replayer import Replayer
from playhead.replayer.scheduler.waits import WaitUntil
from playhead.replayer.state import ReplayState
from playhead.runtime import entry_points
from playhead.runtime.entry_points import CannotRunError

DRIVERS = {
    "asgi": "playhead.integrations.servers.asgi:replay",
    "wsgi": "playhead.integrations.servers.wsgi:replay",
    "rq": "playhead.integrations.jobs.rq_worker:replay",
    "celery": "playhead.integrations.jobs.celery_worker:replay",
}
"""For each protocol, the `replay(application, InboundReplay)` that hands over recorded work."""

_NAME = re.compile(r"(?P<module>\w+(?:\.\w+)*):(?P<path>\w+(?:\.\w+)*)(?P<call>\(.*\))?", re.S)


def application_name(recording: Recording, given: str | None) -> str:
    """Return the `MODULE:NAME` to import: the `given` one, or else a trusted recording's."""
    name = given or entry_points.stored_entry_point(recording)
    if _NAME.fullmatch(name) is None:
        raise CannotRunError(
            f"{name!r} names no application. Write MODULE:NAME, as in main:app or "
            "shop.web:create_app."
        )
    return name


def find_application(recording: Recording, given: str | None) -> Any:
    """Import and return the application. A factory is called, with any literal arguments."""
    found = _NAME.fullmatch(name := application_name(recording, given))
    assert found is not None
    file = None if given else recording.root.attributes.get(semconv.RUN_ENTRY_FILE)
    try:
        if recording.form == "job":
            prepare_import(recording.root, recording.root.attributes.get(semconv.RUN_PROTOCOL))
        with launchers.switched_off():
            app: Any = entry_points.import_module(found["module"], file)
        for part in found["path"].split("."):
            app = getattr(app, part)
        if found["call"] or (recording.form == "request" and _is_factory(app)):
            args, kwargs = _literal_arguments(found["call"] or "()")
            app = app(*args, **kwargs)
    except Exception as error:
        raise CannotRunError(
            f"The application {name} cannot be loaded: {type(error).__name__}: {error}. Change to "
            "the folder that it was recorded in, or name it with --app MODULE:NAME."
        ) from error
    if recording.form == "request" and not callable(app):
        raise CannotRunError(f"{name} is a {type(app).__name__}, and not an application.")
    return app


def _is_factory(found: object) -> bool:
    """An application that is a function takes two or three arguments, and a factory needs none."""
    if not inspect.isfunction(found):
        return False
    try:
        inspect.signature(found).bind()
    except TypeError:
        return False
    return True


def _literal_arguments(text: str) -> tuple[list[Any], dict[str, Any]]:
    call: Any = ast.parse(f"factory{text}", mode="eval").body
    keywords = {each.arg: ast.literal_eval(each.value) for each in call.keywords}
    return list(map(ast.literal_eval, call.args)), keywords


def hand_over(replayer: Replayer, app: Callable[..., Any]) -> Any:
    """Give the application the recorded request or job. The result may have to be awaited."""
    state = replayer.state
    root = state.recording.root
    protocol = root.attributes.get(semconv.RUN_PROTOCOL)
    if protocol not in DRIVERS:
        raise CannotRunError(f"This Playhead cannot replay a {protocol!r} run. Upgrade it.")

    def begin() -> CallScope:
        node = replayer.admit(
            None, Call("agent", root.name, AsRecorded(root.input_data), root.shape)
        )
        seam.start(node)
        return node

    replay = pkgutil.resolve_name(DRIVERS[protocol])
    given = state.variables.with_secrets(root.input_data, state.run.redactor)
    served = replace_fields(root, input_data=given)
    recorded = InboundReplay((served, *state.recording.nodes[1:]), begin, _run_end(state))
    try:
        return replay(app, recorded)
    except CannotHandOverError as error:
        raise CannotRunError(str(error)) from error


def _run_end(state: ReplayState) -> WaitUntil:
    """Return a wait for the run's background work, which ends the run if it has to give up."""
    schedule, ends_or_stalls = state.schedule, state.run_end().is_over

    def is_over() -> bool:
        with schedule.lock:
            head = schedule.head
        is_at_the_end = head is None or (head.role == "end" and head.node.parent_id is None)
        was_cut_off = is_at_the_end and bool(schedule.late_lanes)
        if not (was_cut_off or ends_or_stalls()):
            return False
        if not (was_cut_off or state.run.ended or schedule.abandoned):
            state.matching.comparison.unchecked["background work, which did not end"] = None
        assert state.run.background is not None
        state.run.background.stop_waiting()
        return True

    return WaitUntil(schedule, is_over)
