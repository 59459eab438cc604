"""Implements `open`, `sqlite3.connect` and the functions of `os` on an `Overlay`, for a replay."""

from __future__ import annotations

import errno
import os
import stat
import tempfile
from collections.abc import Callable
from typing import Any
from urllib.parse import quote, urlsplit

from playhead.boundary.native import posix
from playhead.boundary.scope import NULL_SCOPE, FileHandler, active_scope
from playhead.boundary.system import descriptors, paths
from playhead.boundary.system import files as hooked
from playhead.isolation import audit, listings, older_files
from playhead.isolation.overlay import Overlay, OverlayEntry, copy, error, remove_tree
from playhead.isolation.policy import FilePolicy, is_harmless_device

Real = Callable[..., Any]

_NOT_FOLLOWED = frozenset({"lstat", "readlink", "lchown"})
_O_TMPFILE = getattr(os, "O_TMPFILE", -1)
_SIDE_FILES = ("-wal", "-journal")
_DEVICES = (stat.S_IFCHR, stat.S_IFBLK)
_DISK = Overlay(os.devnull)
"""An overlay that is always empty, and so shows the real disk."""


class OverlayHandler(FileHandler):
    """A replay's file handler: writes go to the overlay, and reads see it on top of the disk."""

    def __init__(self, overlay: Overlay, policy: FilePolicy, *, is_live: bool = False) -> None:
        """With `is_live`, all writes reach the real disk. Otherwise only those `policy` allows."""
        self.overlay, self.policy, self.is_live = overlay, policy, is_live

    def call(self, name: str, real: Real, args: Any, kwargs: Any) -> Any:
        if name in ("io_open", "open_code"):
            return self._io_open(real, name, *args, **kwargs)
        if name.startswith("getcwd"):
            folder = self.overlay.path_of(posix.getcwd())
            return os.fsencode(folder) if name == "getcwdb" else folder
        with audit.trusted():
            try:
                return _METHODS[name](self, real, name, *args, **kwargs)
            except OSError as failure:
                raise _with_original_paths(failure, name, args, kwargs) from None

    def temporary_folder(self, folder: str) -> str | None:
        """If `folder` is the system's temp folder, return its overlay copy, else None.

        Native code can then open temporary files too, since their paths really exist.
        """
        path = self.overlay.path_of(folder)
        if path != tempfile.gettempdir():
            return None
        with audit.trusted():
            return self.overlay.copy_up(self._find(path))

    def is_written(self, path: str) -> bool:
        path = self.overlay.path_of(path)
        return self.overlay.is_written(path) or path in self.policy.written_for_real

    def scratch_copy_of(self, path: str) -> str | None:
        location = self.overlay.root + self.overlay.path_of(path)
        return location if posix.access(location, os.F_OK) else None

    def is_written_for_real(self, entry: OverlayEntry) -> bool:
        """Return whether writes to `entry` reach the disk: allowed, and its folder exists there."""
        if not (self.is_live or self.policy.allows(entry.path)):
            return False
        return posix.access(os.path.dirname(entry.path), os.F_OK)

    def _find(self, path: Any, dir_fd: int | None = None, *, follow: bool = True) -> OverlayEntry:
        if not isinstance(path, int) and not os.fspath(path):
            raise error(errno.ENOENT)
        given = descriptors.path_of(path) if isinstance(path, int) else os.fsdecode(path)
        if not given.startswith("/"):
            given = f"{posix.getcwd() if dir_fd is None else descriptors.path_of(dir_fd)}/{given}"
        lexical = paths.absolute(self.overlay.path_of(given))
        if (
            (self.is_live or self.policy.allows(lexical))
            and not given.startswith(self.overlay.root)
            and posix.access(given, os.F_OK)
            and not self.overlay.is_written(lexical)
        ):
            return _DISK.find(given, follow=follow)
        self.policy.before_use(lexical)
        return self.overlay.find(given, follow=follow)

    def _prepare_write(self, entry: OverlayEntry, given: Any, *, content: bool = True) -> str:
        """Prepare to change or create `entry`, and return the real location to write to."""
        overlay, status = self.overlay, entry.status
        if is_harmless_device(entry.path):
            return entry.path
        is_in_scratch = not isinstance(given, int) and os.fsdecode(given).startswith(overlay.root)
        is_pipe = entry.is_on_disk and status is not None and stat.S_ISFIFO(status.st_mode)
        if is_pipe or (self.is_written_for_real(entry) and not is_in_scratch):
            overlay.show_disk(entry.path)
            self.policy.note_real_write(entry.path)
            return entry.path
        is_device = status is not None and stat.S_IFMT(status.st_mode) in _DEVICES
        if is_device or entry.path.startswith(("/proc/", "/sys/")):
            (active_scope() or NULL_SCOPE).check_write(entry.path, "a device")
            return entry.path
        guarded = entry.path if entry.is_on_disk else os.path.dirname(entry.path)
        is_denied = posix.access(guarded, os.F_OK) and not posix.access(guarded, os.W_OK)
        if is_denied and entry.shows_disk and not self.policy.was_changed(entry.path):
            raise error(errno.EACCES)
        location = overlay.copy_up(entry, content=content)
        overlay.note_written(entry.path)
        return location

    def _io_open(self, real: Real, name: str, /, *args: Any, **kwargs: Any) -> Any:
        file: Any = args[0] if args else kwargs.get("file", kwargs.get("path"))
        if name == "open_code":
            self.policy.before_running(paths.absolute(self.overlay.path_of(file)))
            real, args, kwargs = older_files.real_open, (file, "rb"), {}
        if isinstance(file, int) or len(args) > 7 or kwargs.get("opener") is not None:
            with audit.trusted(once=True):  # An opener calls `os.open`, which is hooked.
                return real(*args, **kwargs)

        def opener(path: Any, flags: int) -> Any:
            return self.call("open", posix.open, (path, flags, 0o666), {})

        with audit.trusted(once=True):
            return real(*args, **{**kwargs, "opener": opener})

    def _open(
        self, real: Real, _: str, path: Any, flags: int, mode: int = 0o777, *, dir_fd: Any = None
    ) -> Any:
        is_exclusive = flags & os.O_CREAT and flags & os.O_EXCL
        entry = self._find(path, dir_fd, follow=not (is_exclusive or flags & os.O_NOFOLLOW))
        location = entry.location
        if flags & _O_TMPFILE == _O_TMPFILE:
            location = self.overlay.copy_up(entry) if entry.is_folder else location
        elif entry.status is not None and is_exclusive and not self.is_written_for_real(entry):
            raise error(errno.EEXIST)
        elif flags & hooked.WRITE_FLAGS and not entry.is_folder:
            if entry.status is None and not flags & os.O_CREAT:
                raise error(errno.ENOENT)
            location = self._prepare_write(entry, path, content=not flags & os.O_TRUNC)
        if entry.status is not None and not entry.is_folder:
            self.policy.before_opening(entry, flags)
        return real(location, flags, mode)

    def _read(self, real: Real, name: str, /, *args: Any, **kwargs: Any) -> Any:
        path, rest = _path_first(args, kwargs)
        if path is None or isinstance(path, int):
            return real(*args, **kwargs)
        follow = name not in _NOT_FOLLOWED and kwargs.get("follow_symlinks", True)
        try:
            location = self._find(path, kwargs.pop("dir_fd", None), follow=follow).location
        except OSError:
            if name == "access":
                return False
            raise
        is_bytes = isinstance(os.fspath(path), bytes)
        return real(os.fsencode(location) if is_bytes else location, *rest, **kwargs)

    def _change(self, real: Real, name: str, /, *args: Any, **kwargs: Any) -> Any:
        if name in hooked.CHANGES_BY_DESCRIPTOR:
            real, args = getattr(posix, name[1:]), (*filter(None, [kwargs.pop("fd", None)]), *args)
        path, rest = _path_first(args, kwargs)
        if isinstance(path, int):
            location = descriptors.path_of(path)
            if location.startswith(self.overlay.root) or not posix.access(location, os.F_OK):
                return real(path, *rest, **kwargs)
        follow = name not in _NOT_FOLLOWED and kwargs.get("follow_symlinks", True)
        entry = self._find(path, kwargs.pop("dir_fd", None), follow=follow)
        if entry.status is None:
            raise error(errno.ENOENT)
        return real(self._prepare_write(entry, path), *rest, **kwargs)

    def _create(self, real: Real, _: str, /, *args: Any, **kwargs: Any) -> Any:
        path, rest = _path_first(args, kwargs)
        entry = self._find(_without_slash(path), kwargs.pop("dir_fd", None), follow=False)
        if entry.status is not None:
            raise error(errno.EEXIST)
        return real(self._prepare_write(entry, path), *rest, **kwargs)

    def _remove(self, real: Real, name: str, path: Any, *, dir_fd: Any = None) -> None:
        entry = self._find(_without_slash(path), dir_fd, follow=False)
        if entry.status is None:
            raise error(errno.ENOENT)
        if entry.is_folder != (name == "rmdir"):
            raise error(errno.EISDIR if entry.is_folder else errno.ENOTDIR)
        if entry.is_folder and self._names(entry):
            raise error(errno.ENOTEMPTY)
        if is_harmless_device(entry.path) or (entry.is_on_disk and self.is_written_for_real(entry)):
            real(self._prepare_write(entry, path))
        else:
            self.overlay.remove(entry.path)
            self.overlay.note_written(entry.path)

    def _move(
        self,
        real: Real,
        _: str,
        src: Any,
        dst: Any,
        *,
        src_dir_fd: Any = None,
        dst_dir_fd: Any = None,
    ) -> None:
        source = self._find(_without_slash(src), src_dir_fd, follow=False)
        target = self._find(_without_slash(dst), dst_dir_fd, follow=False)
        if source.status is None:
            raise error(errno.ENOENT)
        if source.path == target.path:
            return
        if target.path.startswith(f"{source.path}/"):
            raise error(errno.EINVAL)
        if source.path.startswith(f"{target.path}/"):
            raise error(errno.ENOTEMPTY)
        if target.status is not None and source.is_folder != target.is_folder:
            raise error(errno.EISDIR if target.is_folder else errno.ENOTDIR)
        if target.is_folder and self._names(target):
            raise error(errno.ENOTEMPTY)
        is_real = source.is_on_disk and self.is_written_for_real(source)
        old = self._prepare_write(source, src) if is_real else self.overlay.copy_tree_up(source)
        new = self._prepare_write(target, dst, content=False)
        if new != target.path:
            self.overlay.remove(target.path)
        try:
            real(old, new)
        except OSError as failure:
            if failure.errno != errno.EXDEV or source.is_folder:
                raise
            copy(old, new, source.status)
            remove_tree(old)
        if not is_real:
            self.overlay.remove(source.path)
            self.overlay.note_written(source.path)

    def _link(self, real: Real, name: str, src: Any, dst: Any, *rest: Any, **more: Any) -> None:
        target = self._find(dst, more.get("dst_dir_fd", more.get("dir_fd")), follow=False)
        if target.status is not None:
            raise error(errno.EEXIST)
        if name == "link":
            follow = more.get("follow_symlinks", True)
            if (source := self._find(src, more.get("src_dir_fd"), follow=follow)).status is None:
                raise error(errno.ENOENT)
            is_real = source.is_on_disk and self.is_written_for_real(target)
            src = source.location if is_real else self.overlay.copy_up(source)
        real(src, self._prepare_write(target, dst))

    def _list(self, real: Real, name: str, path: Any = None) -> Any:
        folder = self._find("." if path is None else path)
        if not folder.is_folder:
            raise error(errno.ENOENT if folder.status is None else errno.ENOTDIR)
        return listings.listing(name, path, self._names(folder))

    def _names(self, folder: OverlayEntry) -> dict[str, os.DirEntry[str]]:
        if self.is_live or self.policy.allows(folder.path):
            found = _DISK.names_in(folder) if folder.is_on_disk else {}
            on_disk = {n: each for n, each in found.items() if each.path != self.overlay.folder}
            return self.overlay.names_in(folder) | on_disk
        order = {name: place for place, name in enumerate(self.policy.before_listing(folder.path))}
        found = self.overlay.names_in(folder)
        return {name: found[name] for name in sorted(found, key=lambda n: order.get(n, len(order)))}

    def _connect(self, real: Real, _: str, /, *args: Any, **kwargs: Any) -> Any:
        """Open a database on a copy in the overlay, since SQLite's file access is not hooked."""
        if self.is_live and not self.policy.runs_queries and hooked.records_statements():
            return OverlayHandler(self.overlay, self.policy)._connect(real, _, *args, **kwargs)
        database, rest = _path_first(args, kwargs, "database")
        is_uri = rest[6] if len(rest) > 6 else kwargs.get("uri", False)
        if (file := paths.database_file(database, is_uri)) is not None:
            try:
                entry = self._find(file)
            except OSError:
                location = f"{self.overlay.folder}/missing/database"  # SQLite raises its own error.
            else:
                location = self._prepare_write(entry, file)
                for suffix in _SIDE_FILES if entry.is_on_disk and location != entry.path else ():
                    self.overlay.copy_up(self.overlay.find(entry.path + suffix))
            is_path = os.fsdecode(database) == file
            database = location if is_path else f"file:{quote(location)}?{urlsplit(database).query}"
        connection = real(database, *rest, **kwargs)
        if not self.is_live:
            older_files.guard_attachments(connection)
        return connection


_METHODS: dict[str, Any] = {
    **dict.fromkeys(hooked.READS, OverlayHandler._read),
    **dict.fromkeys(hooked.LISTS, OverlayHandler._list),
    **dict.fromkeys((*hooked.CHANGES, *hooked.CHANGES_BY_DESCRIPTOR), OverlayHandler._change),
    **dict.fromkeys(hooked.CREATES, OverlayHandler._create),
    **dict.fromkeys(hooked.REMOVES, OverlayHandler._remove),
    **dict.fromkeys(("rename", "replace"), OverlayHandler._move),
    **dict.fromkeys(("link", "symlink"), OverlayHandler._link),
    "open": OverlayHandler._open,
    "connect": OverlayHandler._connect,
}


def _path_first(args: Any, kwargs: dict[str, Any], keyword: str = "path") -> tuple[Any, Any]:
    return (args[0], args[1:]) if args else (kwargs.pop(keyword, None), ())


def _without_slash(path: Any) -> str:
    return (name := os.fsdecode(path)).rstrip("/") or name


def _with_original_paths(failure: OSError, name: str, args: Any, kwargs: Any) -> OSError:
    """Return the error with the program's own paths, since its text may end up in a prompt."""
    if failure.errno is None:
        return failure
    keywords = ("src", "dst") if name in hooked.TWO_PATHS else ("path",)
    given = [*args, *(kwargs[each] for each in keywords if each in kwargs)][: len(keywords)]
    names = [each if isinstance(each, int) else os.fspath(each) for each in given]
    first, *second = names or [None]
    return OSError(failure.errno, failure.strerror, first, None, *second)
