"""Reports writes to standard output to the current scope, without replacing `sys.stdout`."""

from __future__ import annotations

import contextlib
import io
import os
import sys
from typing import Any

from playhead.boundary.entropy.builtin_hooks import StandIn
from playhead.boundary.patches import Patches
from playhead.boundary.scope import active_scope


class _Watched:
    stream: Any = None
    buffer: Any = None
    """The stream's binary buffer, or the stream itself if it has none."""
    file: os.stat_result | None = None


def watch(patches: Patches) -> None:
    """Report writes to standard output until `patches` is undone."""
    if (stream := sys.stdout) is None or _Watched.stream is not None:
        return
    patches.on_undo(lambda: setattr(_Watched, "stream", None))
    with contextlib.suppress(OSError):
        _Watched.file = os.fstat(1)
    if isinstance(stream, io.TextIOWrapper):
        # Pass each text on to the buffer at once, while the writer's scope is still current.
        text, was, stream = stream, stream.write_through, stream.buffer
        text.reconfigure(write_through=True)

        def restore() -> None:
            with contextlib.suppress(OSError, ValueError):  # It is closed or detached.
                text.reconfigure(write_through=was)

        patches.on_undo(restore)
    _Watched.stream, _Watched.buffer = sys.stdout, stream
    # Bind globals to locals: the hooks may run during shutdown, when globals are cleared.
    write, flush, os_write, report = stream.write, stream.flush, os.write, _report

    def written(data: Any) -> Any:
        count = write(data)
        report(data.encode("utf-8", "replace") if isinstance(data, str) else data, "buffered")
        return count

    def flushed() -> None:
        flush()
        report(b"", "flushed")

    def written_directly(descriptor: int, data: Any, /) -> int:
        count = os_write(descriptor, data)
        if descriptor == 1:
            report(bytes(data)[:count], "direct")
        return count

    with contextlib.suppress(AttributeError, TypeError):  # The stream may be read-only.
        patches.replace(stream, "write", written)
        patches.replace(stream, "flush", flushed)
    patches.replace(os, "write", StandIn(os_write, written_directly))


def is_stdout(descriptor: int) -> bool:
    """Return whether this descriptor refers to the standard output that is being watched."""
    if _Watched.stream is None or _Watched.file is None:
        return False
    return os.path.samestat(os.fstat(descriptor), _Watched.file)


def flush_wrapper() -> None:
    """Flush `sys.stdout` if the program has replaced it with a wrapper of its own."""
    if _Watched.stream is not None and sys.stdout is not _Watched.stream:
        with contextlib.suppress(Exception):
            sys.stdout.flush()


def write_recorded(data: bytes, how: str) -> None:
    """Write recorded output to stdout. `how` is "buffered", "flushed" or "direct" (to fd 1)."""
    if _Watched.stream is None:
        return
    flush_wrapper()
    buffer = _Watched.buffer
    with contextlib.suppress(OSError, ValueError):  # It is closed, or nobody reads it.
        while how == "direct" and data:
            data = data[os.write(1, data) :]
        if data:
            buffer.write(data.decode(errors="replace") if buffer is _Watched.stream else data)
        if how == "flushed":
            buffer.flush()


def _report(
    data: Any, how: str, get_scope: Any = active_scope, exiting: Any = sys.is_finalizing
) -> None:
    if not exiting() and (scope := get_scope()) is not None:
        scope.printed(bytes(data), how)
