"""`init()` and `flush()`: recording for the whole process."""

from __future__ import annotations

import atexit
import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from playhead.boundary import callers
from playhead.boundary.logged import warn_once
from playhead.boundary.scope import NOTHING, Process, Scope, active, inside
from playhead.record import facts, run
from playhead.record.recorder import Recorder
from playhead.runtime import hooks
from playhead.runtime.settings import Settings, resolve
from playhead_exporter.errors import PlayheadError

if TYPE_CHECKING:
    from playhead.record.log_sink import LogSink

_EXIT_SECONDS = 10.0


class _State:
    settings: Settings | None = None
    sinks: dict[tuple[Path, str | None], LogSink] = {}  # noqa: RUF012 - one for the process
    pinned: Recorder | None = None
    """The recorder of `playhead record`, whose log wins over the program's own choice."""


def init(
    log: str | os.PathLike[str] | None = None,
    *,
    signing_key: str | os.PathLike[str] | None = None,
    redact: Iterable[str] | None = None,
    skip: Iterable[str] | None = None,
    application: Iterable[str] | None = None,
    disable: Iterable[str] | None = None,
    build_id: str | None = None,
    checkpoints: str | os.PathLike[str] | None = None,
) -> None:
    """Record from now on. Each outermost agent is a run, as is any call outside of one.

    Each setting may also be given as `PLAYHEAD_<NAME>`, or under `[tool.playhead]`:

    - `log`: the log's folder. The default is `.playhead`.
    - `signing_key`: an Ed25519 key, as a path or PEM text. By default one is made for the log.
    - `redact`: the redaction rules. Credentials are always redacted.
    - `skip`: URL patterns to leave out.
    - `application`: installed packages whose clock and random reads are to be recorded.
    - `disable`: hooks to leave out.
    - `build_id`: what to call this build. The default is the git commit.
    - `checkpoints`: a folder, best on other storage, that gets checkpoints as the log grows.

    Raises `PlayheadError` if a setting is wrong or the log cannot be written. Calling it again
    changes the settings for the runs that begin afterwards. In a replay it records nothing.
    """
    settings = resolve(
        log=log,
        signing_key=signing_key,
        redact=redact,
        skip=skip,
        application=application,
        disable=disable,
        build_id=build_id,
        checkpoints=checkpoints,
    )
    if any(scope is not None and scope.offline for scope in (active(), Process.scope)):
        prepare(settings, replaying=True)
    elif (pinned := _State.pinned) is not None:
        prepare(settings)
        pinned.skip = tuple(dict.fromkeys(pinned.skip + settings.skip))
        pinned.build_id = settings.build_id or pinned.build_id
    else:
        Process.scope = recorder_for(settings)
        _State.settings = settings


def flush(timeout: float = 30.0) -> bool:
    """Wait until all that has been recorded is in the log. False if something is not."""
    run.release_dropped_streams()
    commits = [sink.commit(timeout) for sink in list(_State.sinks.values())]
    for commit in commits:
        commit.wait()
    return all(commit.succeeded for commit in commits)


async def aflush(timeout: float = 30.0) -> bool:
    """`flush()`, without blocking the event loop."""
    run.release_dropped_streams()
    commits = [sink.commit(timeout) for sink in list(_State.sinks.values())]
    for commit in commits:
        await commit.await_()
    return all(commit.succeeded for commit in commits)


def current_settings() -> Settings:
    return _State.settings or resolve()


def pin(recorder: Recorder, settings: Settings) -> None:
    _State.pinned, _State.settings = recorder, settings


def prepare(settings: Settings, *, replaying: bool = False) -> None:
    for package in settings.application:
        callers.adopt(package)
    with inside(NOTHING):
        hooks.install(settings.disable, replaying=replaying)


def recorder_for(settings: Settings, link: str | None = None) -> Recorder:
    # A pool's worker comes here for each job, and need not open the log each time.
    sink = _State.sinks.get((settings.log, settings.signing_key)) if link else None
    if sink is None:
        with inside(NOTHING):
            sink = open_log(settings)
    prepare(settings)
    return Recorder(
        sink,
        skip=settings.skip,
        build_id=settings.build_id or facts.git_build_id(),
        passport_for=partial(RecordingPassport, settings),
        link=link,
    )


def open_log(settings: Settings) -> LogSink:
    from playhead.record.log_sink import LogSink
    from playhead_exporter import SigningSpanExporter

    exporter = SigningSpanExporter(settings.log, signing_key=settings.signing_key)
    if not _State.sinks:
        atexit.register(_at_exit)
    sink = _State.sinks.setdefault((settings.log, settings.signing_key), LogSink(exporter))
    sink.exporter = exporter  # The folder may have been removed, and made anew just now.
    return sink


def _at_exit() -> None:
    run.close_all_streams()
    if not flush(_EXIT_SECONDS):
        warn_once("some of what was recorded did not reach the log")


@dataclass(frozen=True)
class RecordingPassport:
    """Has a child process record its calls as runs of their own, linked to the first."""

    settings: Settings
    link: str

    def scope(self) -> Scope:
        try:
            return recorder_for(self.settings, self.link)
        except PlayheadError as error:
            warn_once(f"a child process is not recorded: {error}")
            return NOTHING
