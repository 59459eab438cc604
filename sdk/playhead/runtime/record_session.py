"""The recording state of the whole process, behind `init()` and `flush()`."""

from __future__ import annotations

import atexit
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from playhead.boundary import callers
from playhead.boundary.scope import NULL_SCOPE, ProcessState, Scope, active_scope, inside
from playhead.boundary.warning_log import warn_once
from playhead.envelope.values import comparison, display, text  # noqa: F401 - not during a run
from playhead.recorder import run, run_metadata
from playhead.recorder.files import file_rules
from playhead.recorder.files.file_history import FileHistory
from playhead.recorder.open_node import PARENT_VARIABLE
from playhead.recorder.recorder import ParentLink, Recorder
from playhead.recorder.redaction import Redaction, joined, rules_named
from playhead.recorder.service.recorder import ServiceRecorder
from playhead.recorder.service.request import end_waiting_runs
from playhead.recorder.sinks.backend import ExportingSink
from playhead.runtime import backends, hooks, redaction_rules
from playhead.runtime.program_exit import preserve_exit_status
from playhead.runtime.redaction_rules import PackedRules, redaction_for
from playhead.runtime.settings import Settings, resolve
from playhead.runtime.setup_errors import can_record, check_log
from playhead_exporter.errors import PlayheadError
from playhead_exporter.redact import Rules
from playhead_exporter.system import IS_POSIX

if TYPE_CHECKING:
    from playhead.recorder.sinks.log import Flush, LogSink
    from playhead.replayer.replayer import Replayer


class _State:
    settings: Settings | None = None
    sinks: dict[tuple[Path, str | None], LogSink] = {}  # noqa: RUF012 - one for the process
    pinned: Recorder | None = None
    """The recorder that `playhead record` set up. A later `init()` cannot change its log."""
    on_more_rules: Callable[[Redaction], None] | None = None
    on_redirect: Callable[[Settings], None] | None = None


def start(settings: Settings) -> None:
    """Apply `init()`: start recording, or update the replay or `playhead record` in progress."""
    if offline := [each for each in (active_scope(), ProcessState.scope) if each and each.offline]:
        from playhead.replayer.replayer import Replayer

        prepare(settings, replaying=True)
        for scope in offline:
            if isinstance(replayer := getattr(scope, "run_owner", scope), Replayer):
                give_rules_to_replay(replayer, settings)
    elif (pinned := _State.pinned) is not None:
        _add_rules(pinned, settings)
        _apply_export_settings(pinned, settings)
        prepare(settings)
        pinned.skip = tuple(dict.fromkeys(pinned.skip + settings.skip))
        pinned.propagate = tuple(dict.fromkeys(pinned.propagate + settings.propagate))
        pinned.build_id = settings.build_id or pinned.build_id
        if settings.strict:
            with inside(NULL_SCOPE):
                open_log(current_settings())
    elif can_record(settings):
        settings = redaction_rules.with_earlier_rules(settings, _State.settings)
        ProcessState.scope = recorder_for(settings, parent_link())
        _State.settings = settings


def parent_link() -> ParentLink | None:
    """Return the link to the run that started this process, or None if no run did."""
    link = ParentLink(*os.environ.get(PARENT_VARIABLE, "").split(" ")[:3])
    return link if re.fullmatch(r"[0-9a-f]{32}", link.run_id) else None


def give_rules_to_replay(replayer: Replayer, settings: Settings) -> None:
    """Give a replay the redaction functions and pseudonym key that its recording may need."""
    for each in filter(None, (replayer.main, replayer.main.startup)):
        privacy = each.state.privacy
        pseudonyms = redaction_rules.existing_pseudonyms(settings) if privacy.needs_key else None
        privacy.offer(settings.redact, pseudonyms)
        each.state.run.redactor.add(privacy.redaction)


def _add_rules(recorder: Recorder, given: Settings) -> None:
    """Add the redaction rules of `init()` to those of `playhead record`. None can be removed."""
    before, settings = recorder.redaction, current_settings()
    redaction_for(replace(given, redact=Rules()))  # Raises for a bad key, even an unused one.
    rules = joined(before.rules, given.redact)
    if not before.rules:
        settings = replace(settings, pseudonym_key=given.pseudonym_key or settings.pseudonym_key)
    elif given.pseudonym_key not in (None, settings.pseudonym_key):
        warn_once("pseudonym_key= is not used: `playhead record` began with another key")
    _State.settings = settings = replace(settings, redact=rules)
    if rules == before.rules:
        return
    recorder.redaction = redaction = redaction_for(settings, rules_named(before.missing, rules)[1])
    recorder.child_context_for = _child_context_factory(settings, redaction)
    if _State.on_more_rules is not None:
        _State.on_more_rules(redaction)


def _apply_export_settings(recorder: Recorder, given: Settings) -> None:
    """Apply `init()`'s export settings and `strict` to the recorder of `playhead record`."""
    _State.settings = settings = replace(
        current_settings(),
        export=given.export,
        export_content=given.export_content,
        tracer_provider=given.tracer_provider,
        strict=given.strict or current_settings().strict,
        propagate=tuple(dict.fromkeys(recorder.propagate + given.propagate)),
    )
    assert isinstance(recorder.sink, ExportingSink)
    with inside(NULL_SCOPE):
        recorder.sink.redirect(backends.shipper_for(settings, recorder.redaction))
        recorder.child_context_for = _child_context_factory(settings, recorder.redaction)
        if _State.on_redirect is not None:
            _State.on_redirect(settings)


def flush(timeout: float) -> bool:
    stored = flush_log(timeout)
    for exporter in backends.shippers():
        exporter.flush(timeout).wait()
    return stored


def flush_log(timeout: float = 30.0) -> bool:
    """Wait for the log as `flush()` does, but not for any backend."""
    flushes = _flushes(timeout)
    for each in flushes:
        each.wait()
    return IS_POSIX and all(each.succeeded for each in flushes)


async def aflush(timeout: float) -> bool:
    flushes = _flushes(timeout)
    for each in flushes:
        await each.await_()
    for exporter in backends.shippers():
        await exporter.flush(timeout).await_()
    return IS_POSIX and all(each.succeeded for each in flushes)


def _flushes(timeout: float) -> list[Flush]:
    run.release_dropped_streams()
    return [sink.flush(timeout) for sink in list(_State.sinks.values())]


def checkpoint_folder_for(log: Path) -> Path | None:
    """Return the configured checkpoint folder if `log` is the configured log, else None.

    Another log's checkpoints in that folder would make the configured log fail verification.
    """
    settings = current_settings()
    return settings.checkpoints if log.resolve() == settings.log.resolve() else None


def current_settings() -> Settings:
    return _State.settings or resolve()


def pin_recorder(
    recorder: Recorder,
    settings: Settings,
    on_more_rules: Callable[[Redaction], None],
    on_redirect: Callable[[Settings], None],
) -> None:
    """Make `init()` update this recorder, not replace it. The callbacks report those updates."""
    _State.pinned, _State.settings = recorder, settings
    _State.on_more_rules, _State.on_redirect = on_more_rules, on_redirect


def prepare(settings: Settings, *, replaying: bool = False) -> None:
    """Install the hooks. Tell them the application's packages, and to ignore Playhead's files."""
    for package in settings.application:
        callers.add_application(package)
    FileHistory.is_on = "files" not in settings.disable
    keys = settings.signing_key, settings.pseudonym_key
    key_files = (key for key in keys if "\n" not in (key or ""))
    file_rules.ignore_own_files(settings.log, settings.checkpoints, *key_files)
    with inside(NULL_SCOPE):
        hooks.install(settings.disable, replaying=replaying, per_request=settings.per_request)


def recorder_for(
    settings: Settings, link: ParentLink | None = None, missing: tuple[str, ...] = ()
) -> Recorder:
    """Open the log and return a recorder that writes to it.

    `missing` names the redaction rules that the parent process has and this one lacks.
    """
    with inside(NULL_SCOPE):
        redaction = redaction_for(settings, missing)
        exporter = backends.shipper_for(settings, redaction)
        # A pool's worker calls this for each job, and need not reopen the log each time.
        opened = _State.sinks.get((settings.log, settings.signing_key)) if link else None
        sink = opened or open_log(settings)
    prepare(settings)
    recorder = (ServiceRecorder if settings.per_request else Recorder)(
        ExportingSink(sink, exporter),
        skip=settings.skip,
        propagate=settings.propagate,
        build_id=settings.build_id or run_metadata.git_build_id(),
        redaction=redaction,
        child_context_for=_child_context_factory(settings, redaction),
        link=link,
    )
    recorder.at_exit = _at_exit
    return recorder


def _child_context_factory(
    settings: Settings, redaction: Redaction
) -> Callable[[ParentLink], RecordingChildContext]:
    """Return a function that builds the context with which a child process continues recording."""

    @cache
    def packed() -> PackedRules:
        with inside(NULL_SCOPE):
            return PackedRules.of(redaction)

    # A provider cannot be pickled, and a spawned child may never set a global one.
    portable = replace(settings, redact=Rules(), tracer_provider=None, per_request=False)
    return lambda link: RecordingChildContext(portable, packed(), link)


def open_log(settings: Settings) -> LogSink:
    """Return the sink for the configured log, opening it if needed.

    An invalid setting raises. If the log is unwritable, the sink tries again at each later write.
    """
    from playhead.recorder.sinks.log import LogSink
    from playhead_exporter.log.storage import side_files
    from playhead_exporter.log.writer import Writer

    preserve_exit_status()
    writer = Writer(settings.log, settings.signing_key, settings.checkpoints, lazy=True)
    side_files.keep_in(writer.folder)
    check_log(writer, settings)
    if not _State.sinks:
        atexit.register(_at_exit)
    key = settings.log, settings.signing_key
    sink = _State.sinks.get(key) or _State.sinks.setdefault(key, LogSink(writer))
    sink.use(writer, strict=settings.strict)  # The folder may just have been recreated.
    return sink


def _at_exit() -> None:
    end_waiting_runs()
    run.close_all_streams()
    run.release_dropped_streams()
    for sink in list(_State.sinks.values()):
        sink.close()
    with inside(NULL_SCOPE):
        for exporter in backends.shippers():
            exporter.close()


@dataclass(frozen=True)
class RecordingChildContext:
    """Sent to a child process so that it records its calls as runs linked to the parent's."""

    settings: Settings
    rules: PackedRules
    link: ParentLink

    def scope(self) -> Scope:
        rules, missing = self.rules.unpacked(_State.settings.redact if _State.settings else Rules())
        try:
            return recorder_for(replace(self.settings, redact=rules), self.link, missing)
        except PlayheadError as error:
            if self.settings.strict:
                raise
            warn_once(f"a child process is not recorded: {error}")
            return NULL_SCOPE
