"""Tracks what a run has seen of each file, and which files it has changed.

A file's state is stored whenever a replay could not work it out: when the program first looks at
the file, and when it finds that a tool or a child program has changed it. What the program writes
itself is never stored, since it writes that again in a replay.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Protocol

import playhead_semconv as semconv
from playhead.boundary.native import posix
from playhead.boundary.real_time import time_ns
from playhead.boundary.system.paths import temporary_folder
from playhead.boundary.warning_log import warn_once
from playhead.envelope.files import AT_THE_END, FROM_THE_START, OWN, FileState
from playhead.recorder.files import file_contents as contents
from playhead.recorder.files import file_rules
from playhead.recorder.files.file_contents import Signature, signature, status_of
from playhead_exporter.otlp import storable
from playhead_exporter.redact import Redactor

MAX_RUN_BYTES = 32 << 20
"""The most file content that one run stores. Later files are stored as their hashes."""
MAX_PATHS = 50_000
_MAX_COPIED_AT_ONCE = 200
_BEING_WRITTEN: Signature = (0,)


class FileStateHolder(Protocol):
    """The node on which a file's state is stored."""

    def keep_file(self, state: FileState) -> None: ...


@dataclass(slots=True)
class _Known:
    """What the run knows of one path."""

    state: FileState
    """The path's most recently stored state."""
    signature: Signature
    is_whole: bool = False
    """Whether a replay has all that it needs to read the file."""
    is_own: bool = False
    """Whether the program has written to it since `state`."""
    entries: Mapping[str, str] | None = None
    """For a folder, its most recent listing."""


class FileHistory:
    """The files of one run. Call its methods under `lock`, with absolute paths."""

    is_on = True
    """False if the `disable` setting names the `files` hook, which a replay installs anyway."""

    def __init__(self, redactor: Redactor, places: Callable[[], int]) -> None:
        self.lock = threading.RLock()
        self.changed: set[str] = set()
        self.began_ns = time_ns()
        self.first_child_ns: int | None = None
        self._redactor, self._places = redactor, places
        self._known: dict[str, _Known] = {}
        self._own: set[str] = set()
        self._room, self._names = MAX_RUN_BYTES, 0
        try:
            self.project = posix.getcwd()
        except OSError:
            self.project = "/"

    def root_attributes(self) -> dict[str, tuple[str, ...]]:
        if not self._known:
            return {}
        folders = self.project, os.path.expanduser("~"), temporary_folder()
        stated = {
            semconv.RUN_FOLDERS: folders,
            semconv.RUN_CHANGED_FILES: sorted(self.changed.copy()),
        }
        return {
            key: tuple(storable(self._redactor.text(path)) for path in paths)
            for key, paths in stated.items()
            if paths
        }

    def is_own(self, path: str) -> bool:
        return path in self._own

    def is_left_out(self, path: str) -> bool:
        return file_rules.is_ignored(path, self.project)

    # What the program itself does. A replay repeats that.

    def look(self, holder: FileStateHolder, path: str, links: int = 8) -> _Known | None:
        """Store a path's state if it is new or has changed, and return what is known of it.

        Call this before the program uses the path. Up to `links` symbolic links are followed.
        """
        if self.is_left_out(path):
            return None
        known = self._known.get(path)
        if known is None or not known.is_own:
            status = status_of(path)
            if known is None or known.signature != signature(status):
                known = self._store(holder, path, status, self._place_of(path, status, known))
        if known is not None and known.state.kind == "link" and links and not known.is_own:
            target = os.path.join(os.path.dirname(path), known.state.text or "")
            return self.look(holder, os.path.normpath(target), links - 1)
        return known

    def read(self, holder: FileStateHolder, known: _Known, descriptor: int) -> None:
        """Store the content of a file that the program has opened to read.

        If the program has appended to it, only the older part is stored.
        """
        if not known.is_whole and known.state.kind == "file":
            self._complete(
                holder,
                known,
                contents.with_content(known.state, descriptor, self._redactor, self._room),
            )

    def listed(self, holder: FileStateHolder, known: _Known) -> None:
        """Store the entries of a folder that the program has listed."""
        folder, before = known.state.path, known.entries
        if self._names > MAX_PATHS or (found := contents.listing_of(folder)) is None:
            return
        paths = {name: os.path.join(folder, name) for name in found}
        entries = {
            name: OWN if path in self._own else found[name]
            for name, path in paths.items()
            if not self.is_left_out(path)
        }
        if before is not None:
            for path in self._note_other_names(holder, folder, before, entries):
                self._store(holder, path, status_of(path), self._places())
        elif self._is_new(status_of(folder)):
            for path in paths.values():
                if self._is_new(status_of(path)):
                    self.look(holder, path, links=0)
        if before is None or list(before) != list(entries):
            self._names += len(entries)
            known.entries = entries
            holder.keep_file(FileState(folder, "folder", self._places(), entries=entries))

    def wrote(self, known: _Known, *, replaced: bool) -> None:
        """Note that the program changed a file. `replaced` means that no old content is left."""
        known.is_own, known.is_whole = True, known.is_whole or replaced
        known.signature = _BEING_WRITTEN
        self.changed.add(known.state.path)
        self._own.add(known.state.path)

    def before_moving(self, holder: FileStateHolder, source: str, target: str) -> list[_Known]:
        """Store the content of `source` before it is moved, since it cannot be read there later.

        Return the files and folders that the move changes.
        """
        moved, pending = list[_Known](), [(source, target)]
        while pending and len(moved) < 2 * _MAX_COPIED_AT_ONCE:
            paths = pending.pop()
            old, new = (self.look(holder, path, links=0) for path in paths)
            moved += filter(None, (old, new))
            if old is not None and not (old.is_whole or old.is_own):
                state = contents.with_content_if_safe(old.state, self._redactor, self._room)
                self._complete(holder, old, state)
            if old is not None and old.state.kind == "folder":
                names = contents.listing_of(paths[0]) or ()
                pending += [(f"{paths[0]}/{name}", f"{paths[1]}/{name}") for name in names]
        return moved

    # What a tool or a child program does, which its stub does not.

    def before_external_writes(self) -> None:
        """Before a tool or child runs, `stat` the files the program wrote, to detect changes."""
        for path in self._own:
            self._known[path].signature = signature(status_of(path))

    def after_external_writes(self) -> list[str]:
        """Return the files that the program wrote and that a tool or child has changed since."""
        settled = (path for path in self._own if self._known[path].signature != _BEING_WRITTEN)
        paths = [
            path for path in settled if self._known[path].signature != signature(status_of(path))
        ]
        for path in paths:
            self._known[path].is_own = False
            self._own.discard(path)
        return paths

    def before_stub_writes(self, path: str) -> _Known | None:
        """Return a file's state before a tool writes to it, for `after_stub`. None if ignored."""
        if self.is_left_out(path):
            return None
        if (known := self._known.get(path)) is not None:
            return known
        status = status_of(path)
        state = contents.state_of(path, status, self._place_of(path, status, None))
        return None if state is None else _Known(state, signature(status))

    def after_stub(
        self, holder: FileStateHolder, written: dict[str, tuple[_Known, bool]], *, is_child: bool
    ) -> None:
        """Store the files that a tool or child has changed, so that its stub can do the same.

        `written` has, for each path, its earlier state and whether it was only appended to.
        """
        paths = dict.fromkeys([*written, *self.after_external_writes()])
        if is_child and len(self._known) <= _MAX_COPIED_AT_ONCE:
            paths |= {path: None for path, known in self._known.items() if not known.is_own}
        copied = 0
        for path in paths:
            before, appended = written.get(path) or (self._known[path], False)
            status = status_of(path)
            if self._known.get(path, before).signature == signature(status):
                continue
            if path not in self._known:
                holder.keep_file(before.state)
            if (known := self._store(holder, path, status, AT_THE_END)) is None:
                continue
            # A file that is only appended to is not copied on every call.
            if not (appended and before.state.kind == "file") and copied < _MAX_COPIED_AT_ONCE:
                copied += 1
                state = contents.with_content_if_safe(known.state, self._redactor, self._room)
                self._complete(holder, known, state)
            known.state = replace(known.state, place=self._places() + 1)

    def finish(self, holder: FileStateHolder) -> None:
        """At the run's end, note the files that have changed since the program last saw them."""
        for path, known in list(self._known.items()):
            if path not in self.changed and known.signature != signature(status_of(path)):
                self.changed.add(path)
            if (before := known.entries) is not None:
                self._note_other_names(holder, path, before, contents.listing_of(path) or {})

    def _store(
        self, holder: FileStateHolder, path: str, status: os.stat_result | None, place: int
    ) -> _Known | None:
        if len(self._known) >= MAX_PATHS and path not in self._known:
            warn_once(f"a run uses over {MAX_PATHS:,} files, and the later ones are not recorded")
            return None
        if (state := contents.state_of(path, status, place)) is None:
            return None
        if place != FROM_THE_START and (state.kind != "folder" or path in self._known):
            self.changed.add(path)
        self._own.discard(path)
        known = self._known[path] = _Known(state, signature(status), state.kind != "file")
        holder.keep_file(state)
        return known

    def _complete(self, holder: FileStateHolder, known: _Known, state: FileState) -> None:
        if state is not known.state:
            self._room -= len(state.text or state.base64 or "")
            known.state, known.is_whole = state, True
            holder.keep_file(state)

    def _place_of(self, path: str, status: os.stat_result | None, known: _Known | None) -> int:
        """Return the position in the run from which a file has had its present state."""
        if known is not None or self._is_new(status):
            return self._places()
        folder = os.path.dirname(path)
        if status is None and self.first_child_ns is not None:
            above = status_of(folder)  # A child program may have removed it.
            if above is not None and above.st_ctime_ns >= self.first_child_ns:
                return self._places()
        while folder != "/" and folder not in self.changed:
            folder = os.path.dirname(folder)
        return FROM_THE_START if folder == "/" or status is None else self._places()

    def _is_new(self, status: os.stat_result | None) -> bool:
        return status is not None and status.st_ctime_ns >= self.began_ns

    def _note_other_names(
        self,
        holder: FileStateHolder,
        folder: str,
        before: Mapping[str, str],
        now: Mapping[str, str],
    ) -> list[str]:
        """Return, and mark as changed, the paths that others added or removed between listings."""
        paths = {os.path.join(folder, name): name for name in before.keys() ^ now.keys()}
        others = [path for path in paths if path not in self._own and not self.is_left_out(path)]
        for path in others:
            if paths[path] in now and path not in self._known and path not in self.changed:
                holder.keep_file(FileState(path, "absent"))
            self.changed.add(path)
        return others
