"""Writes files atomically and durably, and detects the encoding of a text file."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from playhead_exporter.errors import PlayheadError


@contextmanager
def replacing(path: Path, mode: int = 0o666) -> Iterator[BinaryIO]:
    """Yield a temporary file that atomically replaces `path` if the block succeeds."""
    try:
        if is_stream(path):
            # Renaming over /dev/stdout or a pipe would destroy it. A folder fails to open.
            with path.open("ab") as stream:
                yield stream
            return
        target = Path(os.path.realpath(path))
        draft = target.with_name(f".playhead-{os.urandom(8).hex()}.tmp")
        try:
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
                yield file
                file.flush()
                sync_file(file.fileno())
            os.replace(draft, target)
        finally:
            draft.unlink(missing_ok=True)
        sync_folder(target.parent)
    except OSError as error:
        raise PlayheadError(
            f"Cannot write {path}: {error.strerror or error}. "
            "Choose a file in a folder that exists, is writable and has free space."
        ) from error


def sync_file(descriptor: int) -> None:
    """Flush a file's data to the storage device."""
    if sys.platform == "darwin":  # On macOS, fsync leaves the data in the drive's cache.
        import fcntl

        with suppress(OSError):  # Not every file system supports it.
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    getattr(os, "fdatasync", os.fsync)(descriptor)


def is_stream(path: Path) -> bool:
    """Return whether `path` is a pipe, device or file descriptor, which is written in place."""
    name = os.path.abspath(path)
    is_descriptor = name.startswith(("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/"))
    return path.exists() and (is_descriptor or not path.is_file())


def sync_folder(folder: Path) -> None:
    """Flush a folder's entries to disk, so that a new file survives a crash. Ignores errors."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def encoding_of(head: bytes) -> str:
    """Return the codec for a text file that starts with `head`: UTF-8, UTF-16 or UTF-32.

    The text must start with a byte order mark or an ASCII character, unless it is UTF-8.
    """
    return json.detect_encoding(head)
