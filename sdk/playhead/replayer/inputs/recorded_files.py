"""Makes files look as they did in the recording, at each point of the run.

A file that the run changed is put into the scratch folder. One that it only read comes from the
disk, and from the recording only if the disk lacks it.
"""

from __future__ import annotations

import contextlib
import os
import subprocess
from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from subprocess import DEVNULL

import playhead_semconv as semconv
from playhead.boundary import callers
from playhead.boundary.native import posix
from playhead.boundary.scope import NULL_SCOPE, inside
from playhead.boundary.system import paths
from playhead.envelope.files import AT_THE_END, FROM_THE_START, FileState
from playhead.envelope.node import EXECUTING_KINDS, Node
from playhead.envelope.recording import Recording
from playhead.isolation import audit
from playhead.isolation.overlay import Overlay, OverlayEntry
from playhead.isolation.policy import FilePolicy, is_within
from playhead.recorder.files import file_contents, file_rules
from playhead.recorder.lock import process_lock
from playhead.replayer.inputs import file_restore
from playhead.replayer.inputs.file_restore import is_as_on_disk
from playhead.replayer.isolation import Refuse
from playhead.replayer.matching.pseudonym_bindings import PseudonymBindings
from playhead_exporter.redact import Redactor


class RecordedFiles(FilePolicy):
    """The `FilePolicy` that restores each recorded file just before the program uses it."""

    def __init__(
        self,
        recording: Recording,
        overlay: Overlay,
        allowed: Iterable[str],
        bindings: PseudonymBindings,
        refuse: Refuse,
    ) -> None:
        super().__init__(allowed)
        self.notes: dict[str, None] = {}
        self.unchecked: dict[str, None] = {}
        self._recording, self._overlay = recording, overlay
        self._bindings, self._refuse = bindings, refuse
        self._folder_moves: list[tuple[str, str]] = []
        self._changed: set[str] = set()
        self._only_read: dict[str, FileState] = {}
        self._used: dict[str, FileState] = {}
        self._upcoming: defaultdict[str, deque[tuple[int, FileState]]] = defaultdict(deque)
        """Each path's future states, as (position of the event after which it applies, state)."""
        self._listings: defaultdict[str, list[tuple[int, FileState]]] = defaultdict(list)
        self._by_folder: defaultdict[str, set[str]] = defaultdict(set)
        self._restored: dict[int, tuple[FileState, str]] = {}
        """For each inode in the scratch folder, its recorded state and `ContentProblem`."""
        self._handled: set[str] = set()
        self._now = -1

    def start(self) -> None:
        """Index the recorded files. Call it as the run begins, in the run's working folder."""
        attributes, nodes = self._recording.root.attributes, self._recording.nodes
        if self._by_folder or not any(node.files for node in nodes):
            return
        here = posix.getcwd(), os.path.expanduser("~"), paths.temporary_folder()
        pairs = zip(attributes.get(semconv.RUN_FOLDERS, ()), here, strict=False)
        moves = (pair for pair in pairs if "/" not in pair)
        self._folder_moves = sorted(moves, key=lambda pair: -len(pair[0]))
        changed = attributes.get(semconv.RUN_CHANGED_FILES, ())
        self._changed = {path for each in changed for path in self._paths_for(each)}
        stubs = (node for node in nodes if node.kind not in EXECUTING_KINDS)
        events = sorted(mark.place for n in stubs for mark in (*n.chunk_marks, n.end) if mark)
        states = (each for n in nodes for each in n.files if each.place != AT_THE_END)
        for state in _distinct_states(states):
            index = bisect_left(events, state.place)
            after = events[index - 1] if index else -1
            for moved in self._relocate(state):
                self._by_folder[os.path.dirname(moved.path)].add(moved.path)
                if state.entries is not None:
                    self._listings[moved.path].append((after, moved))
                elif state.place != FROM_THE_START:
                    self._upcoming[moved.path].append((after, moved))
                elif moved.path not in self._changed:
                    self._only_read[moved.path] = moved
                elif not self._overlay.is_written(moved.path):
                    self._put(moved)

    def reach(self, place: int) -> None:
        """Note that the replay has reached this position in the recorded order of events."""
        self._now = max(self._now, place)

    def apply_changes_of(self, nodes: Iterable[Node]) -> None:
        """Make the changes to files that these stubbed nodes made in the recording."""
        left = [
            (n.end, each) for n in nodes for each in n.files if each.place == AT_THE_END and n.end
        ]
        for _, state in sorted(left, key=lambda pair: pair[0]):
            for moved in self._relocate(state):
                self._catch_up(moved.path)
                self._put(moved)

    def forget_changes_of(self, node: Node, *, shows_disk: bool) -> None:
        """Drop the recorded changes of a call that ran live, since it has made its own."""
        if node.kind in ("llm", "http"):
            return
        places = {mark.place for mark in (*node.chunk_marks, node.end) if mark}
        for path, upcoming in self._upcoming.items():
            if any(after in places for after, _ in upcoming):
                self._upcoming[path] = deque(each for each in upcoming if each[0] not in places)
                if shows_disk:
                    with audit.trusted():
                        self._overlay.show_disk(path)

    # As a `FilePolicy`.

    def before_use(self, path: str) -> None:
        if self._by_folder:
            self._catch_up(os.path.dirname(path))
            self._catch_up(path)

    def before_opening(self, entry: OverlayEntry, flags: int) -> None:
        assert entry.status is not None
        if entry.is_on_disk or (restored := self._restored.get(entry.status.st_ino)) is None:
            return
        (state, problem), shown = restored, callers.short_path(entry.path)
        if flags & os.O_TRUNC:
            del self._restored[entry.status.st_ino]
        elif flags & os.O_WRONLY:
            pass
        elif problem == "missing":
            why = "the recorded run did not read it then"
            if state.withheld == "size":
                why = f"at {state.size:,} bytes it is too large, so only its hash was stored"
            elif state.content is not None:
                why = "it is a pickle, in a recording that no trusted key signed"
            self._refuse(
                (f"The program reads {shown}, whose content the recording cannot give: {why}.",),
                "Put the file back as it was, or read it inside a @playhead.tool and record again.",
            )
        elif problem == "guessed":
            self.unchecked[f"{shown}: it was changed, and its old content was not stored"] = None
        elif state.path not in self._changed:
            self.notes[f"{shown} is not on the disk, so it was read from the recording."] = None

    def before_running(self, path: str) -> None:
        if not self._recording.trusted and (self._restored or self._only_read or self._upcoming):
            with contextlib.suppress(OSError):
                self.before_use(path)
                entry = self._overlay.find(path)
                if entry.status and not entry.is_on_disk and entry.status.st_ino in self._restored:
                    shown = callers.short_path(path)
                    self._refuse(
                        (f"The program would run {shown} from a recording that is not trusted.",),
                        "Add its signer to playhead.keys, if you trust them to run code here.",
                    )

    def before_listing(self, path: str) -> Iterable[str]:
        for each in list(self._by_folder.get(path, ())):
            self._catch_up(each)
        if not (listings := self._listings.get(path)):
            return ()
        due = [state for after, state in listings if after <= self._now] or [listings[0][1]]
        entries = due[-1].entries or {}
        self._used.setdefault(f"{path}/", listings[0][1])
        for name, kind in entries.items():
            each = os.path.join(path, name)
            is_new = kind in ("file", "folder") and each not in self._handled
            if is_new and not self._overlay.is_written(each):
                self._put_if_missing(FileState(each, "file" if kind == "file" else "folder"))
        return entries

    def was_changed(self, path: str) -> bool:
        return path in self._changed

    # What differs.

    def differences(self, redactor: Redactor) -> Iterator[str]:
        """Describe each file that the program has only read, and that is no longer as recorded."""
        for key, state in list(self._used.items()):
            with contextlib.suppress(OSError), inside(NULL_SCOPE):
                if how := self._difference(state, redactor):
                    name = callers.short_path(state.path) + key[len(state.path) :]
                    yield f"The {'folder' if key.endswith('/') else 'file'} {name} {how}."

    def _difference(self, state: FileState, redactor: Redactor) -> str | None:
        if state.entries is not None:
            now = file_contents.listing_of(state.path) or {}
            added = (os.path.join(state.path, name) for name in now.keys() - state.entries.keys())
            others = (each for each in added if each not in self._changed)
            new = [each for each in others if not file_rules.is_ignored(each, posix.getcwd())]
            return f"now also holds {os.path.basename(min(new))}" if new else None
        status = file_contents.status_of(state.path)
        if status is None or state.kind == "absent":
            is_restored = self._overlay.find(state.path, follow=False).status is not None
            if status is None:
                return None if is_restored or state.kind == "absent" else "is gone"
            return "was not there in the recording"
        if state.kind != "file" or is_as_on_disk(state, status):
            return None
        now_state = file_contents.state_of(state.path, status, state.place)
        if now_state is None or (state.content is None and state.sha256 is None):
            return "differs from the recording" if status.st_size != state.size else None
        now_state = file_contents.with_content_if_safe(now_state, redactor, 1 << 30)
        now_text = self._bindings.apply(now_state.text)
        same_bytes = (now_state.base64, now_state.sha256) == (state.base64, state.sha256)
        return None if same_bytes and now_text == state.text else "differs from the recording"

    def _catch_up(self, path: str) -> None:
        with process_lock():
            state, upcoming, due = self._only_read.pop(path, None), self._upcoming.get(path), None
            while upcoming and upcoming[0][0] <= self._now:
                due = upcoming.popleft()[1]
        if state is not None:
            self._used[path] = state
            if state.kind != "absent" and state.withheld not in ("credentials", "database"):
                self._put_if_missing(state)
            if state.kind == "link":
                target = os.path.join(os.path.dirname(path), state.text or "")
                self.before_use(os.path.normpath(target))
        if due is not None:
            self._put(due)

    def _put_if_missing(self, state: FileState) -> None:
        self._handled.add(state.path)
        if file_contents.status_of(state.path) is not None or self._overlay.is_written(state.path):
            return
        if state.path in self._changed or not _was_deleted_from_git(state.path):
            self._put(state)

    def _put(self, state: FileState) -> None:
        self._handled.add(state.path)
        if state.text is not None:
            state = replace(state, text=self._bindings.restore(state.text))
        with contextlib.suppress(OSError, OverflowError, ValueError), audit.trusted():
            restored = file_restore.put(self._overlay, state, trusted=self._recording.trusted)
            if restored is not None:
                self._restored[restored[0]] = state, restored[1]

    def _relocate(self, state: FileState) -> list[FileState]:
        found = self._paths_for(self._bindings.restore(state.path))
        project = posix.getcwd()
        return [
            replace(state, path=each) for each in found if not file_rules.is_ignored(each, project)
        ]

    def _paths_for(self, path: str) -> list[str]:
        """Return `path` rebased to the current folders, and as is, in case it is hard-coded."""
        for old, new in self._folder_moves:
            if is_within(path, [old]):
                return list(dict.fromkeys([new + path[len(old) :], path]))
        return [path]


def _distinct_states(states: Iterable[FileState]) -> list[FileState]:
    """Return the states in order. Of two copies of one state, keep the one with its content."""
    found: dict[tuple[int, str, bool], FileState] = {}
    for state in states:
        key = state.place, state.path, state.entries is None
        if key not in found or state.text is not None or state.base64 or state.withheld:
            found[key] = state
    return [found[key] for key in sorted(found)]


def _was_deleted_from_git(path: str) -> bool:
    folder = os.path.dirname(path)
    while file_contents.status_of(folder) is None:
        folder = os.path.dirname(folder)
    top = folder
    while file_contents.status_of(f"{top}/.git") is None:
        if top == "/":
            return False
        top = os.path.dirname(top)
    git = "git", "--no-optional-locks", "--literal-pathspecs", "-C", folder
    for question in (("ls-files",), ("log", "-1", "--format=%h")):
        with contextlib.suppress(OSError, subprocess.SubprocessError), inside(NULL_SCOPE):
            command = [*git, *question, "--", path]
            git_run = subprocess.run(command, capture_output=True, stdin=DEVNULL, timeout=20)
            if git_run.stdout:
                return True
    return False
