"""Writes one recorded state of a file into the scratch folder."""

from __future__ import annotations

import os
import stat
from typing import Literal

from playhead.boundary.native import posix
from playhead.envelope.files import FileState
from playhead.isolation import overlay as scratch
from playhead.isolation.overlay import Overlay, OverlayEntry
from playhead.recorder.files.file_contents import hash_of, status_of

ContentProblem = Literal["", "guessed", "missing"]
"""What is wrong with a restored file whose content is not available: it is `missing`, or
`guessed` to be a prefix of the file on disk, which is right if the run only appended."""

_PICKLES = (".pkl", ".pickle", ".joblib", ".pt", ".pth", ".npy", ".npz")


def put(overlay: Overlay, state: FileState, *, trusted: bool) -> tuple[int, ContentProblem] | None:
    """Make a path in the overlay match its recorded `state`.

    Returns the inode and `ContentProblem` of the file written. Returns None if the state is not a
    regular file, equals the file on disk, or is of a kind that is never stored.
    """
    if state.kind == "absent":
        overlay.remove(overlay.find(state.path, follow=False).path)
        return None
    entry = _ensure_parents(overlay, state.path)
    overlay.note_restored(entry.path)
    if state.kind == "folder":
        _make_folder(overlay, entry)
        return None
    if state.kind == "link":
        overlay.remove(entry.path)
        posix.symlink(state.text or "", overlay.make_parents(entry.path))
        return None
    return _put_file(overlay, entry, state, trusted)


def is_as_on_disk(state: FileState, status: os.stat_result) -> bool:
    return (status.st_size, status.st_mtime_ns) == (state.size, state.mtime_ns)


def _ensure_parents(overlay: Overlay, path: str) -> OverlayEntry:
    try:
        return overlay.find(path, follow=False)
    except (FileNotFoundError, NotADirectoryError):
        above = os.path.dirname(path)
        _ensure_parents(overlay, above)
        _make_folder(overlay, overlay.find(above))
        return overlay.find(path, follow=False)


def _make_folder(overlay: Overlay, entry: OverlayEntry) -> None:
    if entry.is_folder:
        return
    overlay.remove(entry.path)
    if (status := status_of(entry.path)) is not None and stat.S_ISDIR(status.st_mode):
        overlay.show_disk(entry.path)  # Those of its files that were yet to come stay hidden.
    else:
        posix.mkdir(overlay.make_parents(entry.path))


def _put_file(
    overlay: Overlay, entry: OverlayEntry, state: FileState, trusted: bool
) -> tuple[int, ContentProblem] | None:
    disk, content = status_of(entry.path), state.content
    disk = disk if disk is not None and stat.S_ISREG(disk.st_mode) else None
    is_never_stored = state.withheld in ("credentials", "database")
    if disk is not None and (
        is_never_stored or is_as_on_disk(state, disk) or _has_hash(entry, state)
    ):
        if not entry.is_on_disk:
            scratch.copy(entry.path, _location(overlay, entry), disk)
            journal = f"{entry.path}-wal"
            if state.withheld == "database" and (status := status_of(journal)):
                scratch.copy(journal, overlay.make_parents(journal), status)
        return None
    if is_never_stored:
        return None
    if content and not trusted and (content[:1] == b"\x80" or state.path.endswith(_PICKLES)):
        content = disk = None  # Loading a pickle can run arbitrary code.
    location, problem = _location(overlay, entry), _content_problem(state, content, disk)
    if problem == "guessed" and disk is not None:
        scratch.copy(entry.path, location, disk)
    descriptor = posix.open(location, os.O_WRONLY | os.O_CREAT, 0o600)
    try:
        if problem != "guessed":
            posix.ftruncate(descriptor, 0)
        posix.write(descriptor, content or b"")
        posix.ftruncate(descriptor, state.size if content is None else len(content))
        posix.fchmod(descriptor, state.mode & 0o777 or 0o644)
        posix.utime(descriptor, ns=(state.mtime_ns, state.mtime_ns))
        return posix.fstat(descriptor).st_ino, problem
    finally:
        posix.close(descriptor)


def _content_problem(
    state: FileState, content: bytes | None, disk: os.stat_result | None
) -> ContentProblem:
    if content is not None or (state.size == 0 and state.mtime_ns):
        return ""
    can_guess = disk is not None and disk.st_size >= state.size and not state.withheld
    return "guessed" if can_guess else "missing"


def _location(overlay: Overlay, entry: OverlayEntry) -> str:
    """Return the scratch path to write. An existing file is reused, as it may be open."""
    if entry.status is not None and not stat.S_ISREG(entry.status.st_mode):
        overlay.remove(entry.path)
    elif entry.status is not None and not entry.is_on_disk:
        posix.chmod(entry.location, 0o600)
    return overlay.make_parents(entry.path)


def _has_hash(entry: OverlayEntry, state: FileState) -> bool:
    if state.sha256 is None:
        return False
    with scratch.reading(entry.path) as descriptor:
        return hash_of(descriptor, posix.fstat(descriptor).st_size) == state.sha256
