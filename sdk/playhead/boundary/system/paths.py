"""Works out from a hooked file function's arguments which path it uses, and how."""

from __future__ import annotations

import os
import tempfile
from typing import Any, NamedTuple
from urllib.parse import parse_qs, unquote, urlsplit

from playhead.boundary.native import posix
from playhead.boundary.system import descriptors
from playhead.boundary.system import files as hooked

_REPLACERS = frozenset({*hooked.CREATES, *hooked.REMOVES})
_WRITERS = _REPLACERS.union(hooked.CHANGES)


class PathUse(NamedTuple):
    """How one file operation uses a path."""

    path: str
    reads: bool = False
    """Whether the call returns an open file that can be read."""
    writes: bool = False
    replaces: bool = False
    """Whether the previous content is discarded."""
    appends: bool = False
    source: str | None = None
    """For a rename or a hard link, the path that is moved or linked to `path`."""


def absolute(path: Any, dir_fd: int | None = None) -> str:
    """Return the absolute form of a path or file descriptor, without resolving symlinks."""
    if isinstance(path, int):
        return descriptors.path_of(path)
    text: str = os.fsdecode(path)
    if not text.startswith("/"):
        base = posix.getcwd() if dir_fd is None else descriptors.path_of(dir_fd)
        text = f"{base}/{text}"
    return "/" + os.path.normpath(text).lstrip("/")


def temporary_folder() -> str:
    """Return `tempfile.tempdir`, `$TMPDIR` or `/tmp`. Unlike `gettempdir`, it writes no file."""
    return tempfile.tempdir or os.environ.get("TMPDIR", "").rstrip("/") or "/tmp"


def use_of(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> PathUse | None:
    """Return how a call of the file function `name` uses its path.

    Return None if it has no path or its arguments are invalid, which the real function will report.
    """

    def arg(position: int, keyword: str, default: Any = None) -> Any:
        return args[position] if len(args) > position else kwargs.get(keyword, default)

    try:
        if name in hooked.TWO_PATHS:
            target = absolute(arg(1, "dst"), kwargs.get("dst_dir_fd", kwargs.get("dir_fd")))
            is_symlink = name == "symlink"
            source = None if is_symlink else absolute(arg(0, "src"), kwargs.get("src_dir_fd"))
            return PathUse(target, writes=True, replaces=True, source=source)
        if name == "connect":
            file = database_file(arg(0, "database"), bool(arg(7, "uri")))
            return None if file is None else PathUse(absolute(file), writes=True)
        default = "." if name in hooked.LISTS else None
        path = arg(0, "file" if name == "io_open" else "path", default)
        if name.startswith(("getcwd", "fch")) or (isinstance(path, int) and name != "scandir"):
            return None
        path = absolute(path, kwargs.get("dir_fd"))
        if name in ("io_open", "open_code"):
            return _use_of_open(path, flags_of(arg(1, "mode", "r")))
        if name == "open":
            return _use_of_open(path, arg(1, "flags"))
    except (TypeError, ValueError):
        return None
    return PathUse(path, writes=name in _WRITERS, replaces=name in _REPLACERS)


def flags_of(mode: str) -> int:
    """Return the `os.open` flags for an `open` mode such as "wb"."""
    flags = os.O_RDWR if "+" in mode else os.O_RDONLY if "r" in mode else os.O_WRONLY
    for letter, more in (("w", os.O_TRUNC), ("a", os.O_APPEND), ("x", os.O_EXCL)):
        flags |= os.O_CREAT | more if letter in mode else 0
    return flags


def database_file(database: Any, is_uri: bool) -> str | None:
    """Return the file that `sqlite3.connect` would open, or None for an in-memory database."""
    name = os.fsdecode(database)
    if name.startswith("file:") and (is_uri or "?" in name):
        parts = urlsplit(name)
        name = "" if parse_qs(parts.query).get("mode") == ["memory"] else unquote(parts.path)
    return None if name in ("", ":memory:") else name


def _use_of_open(path: str, flags: int) -> PathUse | None:
    if flags & os.O_DIRECTORY:  # O_TMPFILE includes this flag, and names only a folder.
        return PathUse(path)
    return PathUse(
        path,
        reads=not flags & os.O_WRONLY,
        writes=bool(flags & hooked.WRITE_FLAGS),
        replaces=bool(flags & (os.O_TRUNC | os.O_EXCL)),
        appends=bool(flags & os.O_APPEND),
    )
