"""Passes: empty files that tell the seccomp supervisor to allow something for a while."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator

from playhead.boundary.native import posix
from playhead.isolation import audit, overlay


class Passes:
    folder: str | None = None
    """Where passes are kept. None unless this process is under the seccomp filter."""


def folder_in(scratch: str) -> str:
    return f"{scratch}/passes"


def grant(what: str) -> str | None:
    """Allow `network`, `disk`, `program`, `lookup` or `host=NAME`. Return a path for `revoke`."""
    if Passes.folder is None:
        return None
    path = f"{Passes.folder}/{os.urandom(8).hex()} {what}"
    with contextlib.suppress(OSError), audit.trusted():
        overlay.append(path, b"")
    return path


def revoke(given: str | None) -> None:
    if given is not None:
        with contextlib.suppress(OSError), audit.trusted():
            posix.unlink(given)


@contextlib.contextmanager
def granted(what: str) -> Iterator[None]:
    given = grant(what)
    try:
        yield
    finally:
        revoke(given)


def held(scratch: str) -> set[str]:
    return {name.partition(" ")[2] for name in posix.listdir(folder_in(scratch))}
