"""A copy-on-write layer over the disk, which takes every change that a replay makes.

In its folder, `files/` mirrors the disk's paths and holds what was written. `hidden/` has an empty
file for each path that must look deleted. This state is in files, so that child processes share it.
A *path* is the name that the program uses; a *location* is where the file really is.
"""

from __future__ import annotations

import contextlib
import errno
import os
import stat
from collections.abc import Iterator
from hashlib import sha256
from typing import NamedTuple

from playhead.boundary.native import posix
from playhead.boundary.system import descriptors

_MAX_LINKS = 40
_KERNEL_FOLDERS = ("/dev/", "/proc/", "/sys/")

_never_closed: list[int] = []


class OverlayEntry(NamedTuple):
    """The result of looking up a path in an overlay."""

    path: str
    """The path as the program sees it, with symlinks resolved."""
    location: str
    status: os.stat_result | None
    """The result of `lstat`, or None if there is no such file."""
    shows_disk: bool
    """Whether the disk's own file at this path, or below it, is visible."""

    @property
    def is_folder(self) -> bool:
        return self.status is not None and stat.S_ISDIR(self.status.st_mode)

    @property
    def is_on_disk(self) -> bool:
        return self.status is not None and self.location == self.path


class Overlay:
    def __init__(self, folder: str) -> None:
        """The overlay keeps its state in `folder`, which is created at the first write."""
        self.folder = folder
        self.root = f"{folder}/files"
        self._written: set[str] = set()

    @property
    def is_empty(self) -> bool:
        return not posix.access(self.root, os.F_OK)

    def path_of(self, location: str) -> str:
        """Convert a location in the overlay to the path the program sees. Leave others as is."""
        if location.startswith(self.root) and location[len(self.root) :][:1] in ("", "/"):
            return location[len(self.root) :] or "/"
        return location

    def find(self, path: str, *, follow: bool = True) -> OverlayEntry:
        """Look up an absolute path. Raise the system's `OSError` if a parent is missing."""
        top = OverlayEntry("/", "/", posix.lstat("/"), True)
        trail, pending, links = [top], self.path_of(path).split("/")[::-1], 0
        while pending:
            name, above = pending.pop(), trail[-1]
            if above.status is None or not above.is_folder:
                if name or any(pending) or above.status is not None:
                    raise error(errno.ENOENT if above.status is None else errno.ENOTDIR)
            elif name == "..":
                trail = trail[:-1] or [top]
            elif name not in ("", "."):
                entry = self._child(above, name)
                if entry.path.startswith(_KERNEL_FOLDERS):  # Links here lead to pipes and ttys.
                    whole = "/".join([entry.path, *reversed(pending)])
                    return OverlayEntry(whole, whole, _status(whole), True)
                if entry.status and stat.S_ISLNK(entry.status.st_mode) and (pending or follow):
                    if (links := links + 1) > _MAX_LINKS:
                        raise error(errno.ELOOP)
                    target = self.path_of(posix.readlink(entry.location))
                    trail = [top] if target.startswith("/") else trail
                    pending += target.split("/")[::-1]
                else:
                    trail.append(entry)
        return trail[-1]

    def _child(self, above: OverlayEntry, name: str) -> OverlayEntry:
        path = f"{above.path.rstrip('/')}/{name}"
        shows_disk = above.shows_disk and not self._is_hidden(path)
        own, real = _status(self.root + path), _status(path) if shows_disk else None
        # A folder in the overlay may exist only as the parent of a file that was written.
        both_folders = own and real and stat.S_ISDIR(own.st_mode) and stat.S_ISDIR(real.st_mode)
        if real is not None and (own is None or both_folders):
            return OverlayEntry(path, path, real, True)
        return OverlayEntry(path, self.root + path, own, shows_disk and real is None)

    def names_in(self, folder: OverlayEntry) -> dict[str, os.DirEntry[str]]:
        found: dict[str, os.DirEntry[str]] = {}
        if folder.is_on_disk:
            with posix.scandir(folder.path) as entries:
                # Hide the overlay's own folder: it mirrors the root, so a walk would never end.
                found = {each.name: each for each in entries if each.path != self.folder}
        with contextlib.suppress(FileNotFoundError), posix.scandir(self.root + folder.path) as own:
            found = {n: each for n, each in found.items() if not self._is_hidden(each.path)}
            found |= {each.name: each for each in own}
        return found

    def make_parents(self, path: str) -> str:
        """Create the overlay's parent folders for a path, and return its location there."""
        _make_folders(self.folder, 0o700)
        _make_folders(os.path.dirname(location := self.root + path))
        return location

    def copy_up(self, entry: OverlayEntry, *, content: bool = True) -> str:
        """Copy a file, link or empty folder into the overlay, and return its location there."""
        location = self.make_parents(entry.path)
        if not entry.is_on_disk or entry.status is None:
            return location
        if entry.is_folder:
            _make_folders(location)
        elif stat.S_ISLNK(entry.status.st_mode):
            posix.symlink(posix.readlink(entry.path), location)
        else:
            copy(entry.path if content else None, location, entry.status)
        return location

    def copy_tree_up(self, entry: OverlayEntry) -> str:
        location = self.copy_up(entry)
        if entry.is_folder:
            for name in self.names_in(entry):
                self.copy_tree_up(self._child(entry, name))
        return location

    def remove(self, path: str) -> None:
        """Make a path look deleted, with everything below it."""
        remove_tree(self.root + path)
        if _status(path) is not None:
            with contextlib.suppress(NotADirectoryError, FileExistsError):
                if not self._has_hidden_parent(path):
                    self.make_parents(path)
            _make_folders(f"{self.folder}/hidden")
            append(self._marker(path), b"")

    def show_disk(self, path: str) -> None:
        """Make a path, and the folders above it, look as they do on the disk."""
        if (status := _status(path)) is None or not stat.S_ISDIR(status.st_mode):
            remove_tree(self.root + path)
        while path != "/":
            with contextlib.suppress(FileNotFoundError):
                posix.unlink(self._marker(path))
            path = os.path.dirname(path)

    def _has_hidden_parent(self, path: str) -> bool:
        while (path := os.path.dirname(path)) != "/":
            if self._is_hidden(path):
                return True
        return False

    def _is_hidden(self, path: str) -> bool:
        return posix.access(self._marker(path), os.F_OK)

    def _marker(self, path: str) -> str:
        return f"{self.folder}/hidden/{sha256(os.fsencode(path)).hexdigest()[:32]}"

    def note_written(self, path: str) -> None:
        """Record that the program itself has changed this path."""
        if path not in self._written:
            self._written.add(path)
            append(f"{self.folder}/written", os.fsencode(path) + b"\0")

    def written(self) -> list[str]:
        """Return the paths that the program and its children have changed, in order."""
        try:
            listed = read(f"{self.folder}/written")
        except FileNotFoundError:
            return []
        return list(dict.fromkeys(map(os.fsdecode, listed.split(b"\0")[:-1])))

    def note_restored(self, path: str) -> None:
        """Record that something other than the program has since overwritten this path."""
        self._written.discard(path)

    def is_written(self, path: str) -> bool:
        """Return whether the program, in this process, was the last to change this path."""
        return path in self._written


def error(number: int) -> OSError:
    return OSError(number, os.strerror(number))


def read(location: str) -> bytes:
    with reading(location) as descriptor:
        return b"".join(iter(lambda: posix.read(descriptor, 1 << 20), b""))


def append(location: str, data: bytes) -> None:
    """Append to a file, bypassing the file hooks. Create it with mode 0600 if it is missing."""
    descriptor = posix.open(location, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    posix.write(descriptor, data)
    posix.close(descriptor)


def copy(source: str | None, target: str, like: os.stat_result) -> None:
    """Copy a file, with the mode and times of `like`. With no `source`, create an empty one."""
    into = posix.open(target, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
    try:
        if source is not None:
            with reading(source) as descriptor:
                while piece := posix.read(descriptor, 1 << 20):
                    posix.write(into, piece)
        posix.fchmod(into, stat.S_IMODE(like.st_mode))
        posix.utime(into, ns=(like.st_atime_ns, like.st_mtime_ns))
    finally:
        posix.close(into)


@contextlib.contextmanager
def reading(location: str) -> Iterator[int]:
    """Yield a descriptor for reading a file, and close it unless the program has the file open.

    Closing any descriptor of a file would release the process's POSIX locks on that file.
    """
    may_be_locked = descriptors.is_open(posix.stat(location))
    descriptor = posix.open(location, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        _never_closed.append(descriptor) if may_be_locked else posix.close(descriptor)


def remove_tree(location: str) -> None:
    if (status := _status(location)) is None:
        return
    if not stat.S_ISDIR(status.st_mode):
        posix.unlink(location)
        return
    posix.chmod(location, 0o700)
    for name in posix.listdir(location):
        remove_tree(f"{location}/{name}")
    posix.rmdir(location)


def _make_folders(location: str, mode: int = 0o777) -> None:
    try:
        posix.mkdir(location, mode)
    except FileExistsError:
        pass
    except FileNotFoundError:
        _make_folders(os.path.dirname(location))
        _make_folders(location, mode)


def _status(location: str) -> os.stat_result | None:
    try:
        return posix.lstat(location)
    except (FileNotFoundError, NotADirectoryError):
        return None
