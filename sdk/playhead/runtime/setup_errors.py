"""Checks that recording can start. A problem such as a full disk warns, or raises if `strict`."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from playhead.boundary.warning_log import warn_once
from playhead.runtime.settings import Settings
from playhead_exporter.errors import PlayheadError
from playhead_exporter.log.types import LogBusyError, WrongKeyError
from playhead_exporter.system import IS_POSIX

if TYPE_CHECKING:
    from playhead_exporter.log.writer import Writer

UNSUPPORTED = (
    "Recording is unsupported on Windows, and on any system without POSIX file locks. Record "
    "under Linux, macOS or WSL. Bundles can still be read and verified here."
)

_OPEN_SECONDS = 2.0


def warn_or_raise(settings: Settings, error: Exception, effect: str, topic: str = "") -> None:
    """Raise `error` if `strict` is set. Otherwise warn once, adding its `effect` on recording."""
    if settings.strict:
        raise error
    warn_once(f"{error} {effect}".strip(), error, topic=topic)


def can_record(settings: Settings) -> bool:
    if not IS_POSIX:
        warn_or_raise(settings, PlayheadError(UNSUPPORTED), "The program runs unrecorded.")
    return IS_POSIX


def require_temporary_folder() -> None:
    """Raise unless the temporary folder, which `playhead record` needs, is writable."""
    from playhead_exporter.log.folder import require_writable

    remedy = "Set TMPDIR to a writable folder."
    try:
        require_writable(Path(tempfile.gettempdir()), remedy)
    except FileNotFoundError:
        raise PlayheadError(f"No temporary folder can be written. {remedy}") from None


def check_log(writer: Writer, settings: Settings) -> None:
    """Open a log for recording, and report any problem with it, its key or the OTel resource."""
    from playhead.recorder.sinks.sealer import warning_topic
    from playhead.recorder.spans import tracer
    from playhead_exporter.log import keys
    from playhead_exporter.log.folder import require_writable
    from playhead_exporter.log.format.notes import VerifierKey
    from playhead_exporter.log.storage.file_system import network_warning

    try:
        if settings.strict:
            require_writable(writer.folder, "Choose another log.")
            writer.check()
        key = VerifierKey.of(writer.open(_OPEN_SECONDS).key)
    except WrongKeyError:
        raise
    except PlayheadError as error:
        # If the log stays busy, the first commit warns about it.
        if settings.strict or not isinstance(error, LogBusyError):
            warn_or_raise(settings, error, "The program goes on.", warning_topic(writer))
    else:
        if not settings.signing_key and (warning := keys.temporary_key_warning(key)):
            warn_or_raise(settings, PlayheadError(warning), "")
    try:
        if any(name.startswith("OTEL_") and "RESOURCE" in name for name in os.environ):
            tracer.detected_resource()
    except PlayheadError as error:
        warn_or_raise(settings, error, "Spans name no service.")
    if warning := network_warning(writer.folder):
        warn_once(warning)
