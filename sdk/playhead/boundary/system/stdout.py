"""Tells the current scope what is written to standard output. The stream itself stays as it is."""

from __future__ import annotations

import contextlib
import io
import os
import sys
from typing import Any

from playhead.boundary.entropy.builtin_hooks import StandIn
from playhead.boundary.patches import Patches
from playhead.boundary.scope import active


class _Watched:
    stream: Any = None
    buffer: Any = None
    """What takes its bytes, if anything does, and else the stream itself."""
    file: os.stat_result | None = None


def watch(patches: Patches) -> None:
    """Until the patches are undone."""
    if (stream := sys.stdout) is None or _Watched.stream is not None:
        return
    patches.on_undo(lambda: setattr(_Watched, "stream", None))
    with contextlib.suppress(OSError):
        _Watched.file = os.fstat(1)
    if isinstance(stream, io.TextIOWrapper):
        # So that each text reaches the buffer at once, while its writer is known.
        text, was, stream = stream, stream.write_through, stream.buffer
        text.reconfigure(write_through=True)

        def restore() -> None:
            with contextlib.suppress(OSError, ValueError):  # It is closed or detached.
                text.reconfigure(write_through=was)

        patches.on_undo(restore)
    _Watched.stream, _Watched.buffer = sys.stdout, stream
    # The hooks may be called as Python exits, when this module's names are gone.
    write, flush, os_write, tell = stream.write, stream.flush, os.write, _tell

    def written(data: Any) -> Any:
        count = write(data)
        tell(data.encode("utf-8", "replace") if isinstance(data, str) else data, "buffered")
        return count

    def flushed() -> None:
        flush()
        tell(b"", "flushed")

    def written_directly(descriptor: int, data: Any, /) -> int:
        count = os_write(descriptor, data)
        if descriptor == 1:
            tell(bytes(data)[:count], "direct")
        return count

    with contextlib.suppress(AttributeError, TypeError):  # It takes no attributes.
        patches.replace(stream, "write", written)
        patches.replace(stream, "flush", flushed)
    patches.replace(os, "write", StandIn(os_write, written_directly))


def is_stdout(descriptor: int) -> bool:
    """Whether what is written to this descriptor is part of the output that is being watched."""
    if _Watched.stream is None or _Watched.file is None:
        return False
    return os.path.samestat(os.fstat(descriptor), _Watched.file)


def settle() -> None:
    """Empty the buffer of a wrapper that the program has put around the stream."""
    if _Watched.stream is not None and sys.stdout is not _Watched.stream:
        with contextlib.suppress(Exception):
            sys.stdout.flush()


def write_again(data: bytes, how: str) -> None:
    """Write what was recorded, in the way that it was written."""
    if _Watched.stream is None:
        return
    settle()
    buffer = _Watched.buffer
    with contextlib.suppress(OSError, ValueError):  # It is closed, or nobody reads it.
        while how == "direct" and data:
            data = data[os.write(1, data) :]
        if data:
            buffer.write(data.decode(errors="replace") if buffer is _Watched.stream else data)
        if how == "flushed":
            buffer.flush()


def _tell(data: Any, how: str, in_scope: Any = active, is_ending: Any = sys.is_finalizing) -> None:
    if not is_ending() and (scope := in_scope()) is not None:
        scope.printed(bytes(data), how)
