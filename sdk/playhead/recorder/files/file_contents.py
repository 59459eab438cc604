"""Reads a file's metadata and content, without disturbing the program's use of the file."""

from __future__ import annotations

import base64
import os
import re
import stat
from dataclasses import replace
from hashlib import sha256

from playhead.boundary.native import posix
from playhead.boundary.system import descriptors
from playhead.envelope.files import FileState
from playhead.recorder.files import file_rules
from playhead_exporter.redact import Redactor

MAX_FILE_BYTES = 1 << 20
"""A larger file is stored as its hash."""
_MAX_HASHED_BYTES = 256 << 20
_MAX_KEY_BYTES = 4096
_PUBLIC_KEY = re.compile(rb"\s*-----BEGIN ((?:RSA )?PUBLIC KEY)-----[\w+/=\s]+-----END \1-----\s*")

Signature = tuple[int, ...] | None
"""A few fields of `stat`, which differ once a file has changed. None if there is no such file."""

_hashes: dict[Signature, str] = {}


def status_of(path: str) -> os.stat_result | None:
    try:
        return posix.lstat(path)
    except (OSError, ValueError):
        return None


def signature(status: os.stat_result | None) -> Signature:
    if status is None:
        return None
    if stat.S_ISDIR(status.st_mode):
        return ()
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_mode


def state_of(path: str, status: os.stat_result | None, place: int) -> FileState | None:
    """Return a path's state without its content, or None for a socket, a pipe or a device."""
    if status is None:
        return FileState(path, "absent", place)
    if stat.S_ISDIR(status.st_mode):
        return FileState(path, "folder", place)
    if stat.S_ISLNK(status.st_mode):
        return FileState(path, "link", place, text=posix.readlink(path))
    if not stat.S_ISREG(status.st_mode):
        return None
    mode, withheld = stat.S_IMODE(status.st_mode), file_rules.withheld(path)
    return FileState(
        path, "file", place, status.st_size, mode, status.st_mtime_ns, withheld=withheld
    )


def with_content(state: FileState, descriptor: int, redactor: Redactor, room: int) -> FileState:
    """Return `state` with the open file's redacted content, or its hash if over `room` bytes."""
    if state.withheld == "credentials" and state.size <= _MAX_KEY_BYTES:
        content = posix.pread(descriptor, state.size, 0)
        if _PUBLIC_KEY.fullmatch(content):
            return replace(state, withheld="", text=content.decode())
    if state.withheld:
        return state
    if posix.pread(descriptor, 16, 0) == file_rules.SQLITE_HEADER:
        return replace(state, withheld="database")
    if state.size > min(MAX_FILE_BYTES, room):
        return replace(state, withheld="size", sha256=hash_of(descriptor, state.size))
    return with_redacted(state, posix.pread(descriptor, state.size, 0), redactor)


def with_content_if_safe(state: FileState, redactor: Redactor, room: int) -> FileState:
    """Open a file and add its content, unless the program has it open.

    Closing a second descriptor would drop the program's POSIX locks on the file.
    """
    status = status_of(state.path)
    if state.kind != "file" or state.withheld or status is None or descriptors.is_open(status):
        return state
    try:
        descriptor = posix.open(state.path, os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return state
    try:
        return with_content(state, descriptor, redactor, room)
    finally:
        posix.close(descriptor)


def with_redacted(state: FileState, content: bytes, redactor: Redactor) -> FileState:
    if b"\0" not in content:
        return replace(state, text=redactor.body(content.decode("utf-8", "surrogateescape")))
    content = redactor.binary(content)
    # Text in UTF-16 hides its secrets between zeros.
    if redactor.binary(squeezed := content.replace(b"\0", b"")) != squeezed:
        return replace(state, withheld="credentials")
    return replace(state, base64=base64.b64encode(content).decode())


def hash_of(descriptor: int, size: int) -> str | None:
    """Return the SHA-256 of an open file's first `size` bytes, or None if that is over 256 MiB."""
    if size > _MAX_HASHED_BYTES:
        return None
    key = (size, *(signature(posix.fstat(descriptor)) or ()))
    if key not in _hashes:
        digest = sha256()
        for offset in range(0, size, 1 << 20):
            digest.update(posix.pread(descriptor, min(1 << 20, size - offset), offset))
        if len(_hashes) > 256:
            _hashes.clear()
        _hashes[key] = digest.hexdigest()
    return _hashes.get(key)


def listing_of(path: str) -> dict[str, str] | None:
    try:
        with posix.scandir(path) as entries:
            return {
                each.name: "link" if each.is_symlink() else "folder" if each.is_dir() else "file"
                for each in entries
            }
    except OSError:
        return None
