"""Reports a node's calls of `open` and of the functions of `os` to the run's `FileHistory`."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable
from typing import Any

from playhead.boundary import callers
from playhead.boundary.real_time import sleep, time_ns
from playhead.boundary.scope import NULL_SCOPE, FileHandler, inside
from playhead.boundary.system import files as hooked
from playhead.boundary.system import paths
from playhead.envelope.files import FileState
from playhead.recorder.node_events import NodeEvents

# What these read is the program's source, to import it or to show it.
_READERS_OF_SOURCE = frozenset(
    {"importlib", "inspect", "linecache", "pkgutil", "runpy", "site", "traceback", "zipimport"}
    | {"_pytest", "coverage", "importlib_metadata", "pkg_resources"}
)
_OF_THE_ENTRY = frozenset({"lstat", "readlink", *hooked.REMOVES, *hooked.CREATES})
_CLOCK_REALTIME_COARSE = 5

After = Callable[[Any], None]


class NodeFiles(FileHandler):
    """The file hooks of one node. An internal error gives the run a gap; the call is still made."""

    def __init__(self, node: NodeEvents) -> None:
        self._node, self._history = node, node.run.file_history
        self._written: dict[str, tuple[Any, bool]] = {}

    def call(self, name: str, real: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        after = self._guarded(self._before, name, args, kwargs)
        result = real(*args, **kwargs)
        if after is not None:
            self._guarded(after, result)
        return result

    def keep_file(self, state: FileState) -> None:
        self._node.keep_file(state)

    def is_written(self, path: str) -> bool:
        return path in self._written or self._history.is_own(path)

    def before_external_writes(self) -> None:
        self._guarded(self._history.before_external_writes)

    def after_external_writes(self) -> None:
        self._guarded(self._history.after_external_writes)

    def start_child(self) -> None:
        """Note when the run's first child program starts, by the clock used for file times."""
        history = self._history
        if history.first_child_ns is None:
            # A file's times come from a clock that lags by some milliseconds.
            is_linux = sys.platform == "linux"
            for _ in range(100 if is_linux else 0):
                if time.clock_gettime_ns(_CLOCK_REALTIME_COARSE) >= history.began_ns:
                    break
                sleep(0.0002)
            history.first_child_ns = (
                time.clock_gettime_ns(_CLOCK_REALTIME_COARSE) if is_linux else time_ns()
            )

    def finish(self) -> None:
        history, node = self._history, self._node
        if node.parent is None and node.executes:
            self._guarded(history.finish, self)
        elif not node.executes:
            is_child = node.shape == "process"
            self._guarded(lambda: history.after_stub(self, self._written, is_child=is_child))

    def _guarded(self, work: Callable[..., Any], *args: Any) -> Any:
        try:
            with self._history.lock, inside(NULL_SCOPE):
                return work(*args)
        except OSError:
            return None  # The program's own call meets the same error, or the file is gone.
        except Exception as error:
            self._node.run.gap(error)
            return None

    def _before(self, name: str, args: Any, kwargs: Any) -> After | None:
        """Record what a file call is about to use. Return a callback for its result, if needed."""
        if (use := paths.use_of(name, args, kwargs)) is None:
            return None
        if not self._node.executes or self._node.ended:
            if use.writes:
                self._stub_writes(use)
            return None
        history, path = self._history, use.path
        if not use.writes and (history.is_left_out(path) or _is_reading_source()):
            return None
        if use.source is not None:
            moved = history.before_moving(self, use.source, path)

            def note_moved(_: object) -> None:
                for each in moved:
                    history.wrote(each, replaced=True)

            return note_moved
        if use.writes:
            history.look(self, os.path.dirname(path))
        known = history.look(self, path, links=0 if name in _OF_THE_ENTRY else 8)
        if known is None:
            return None

        def after(result: Any) -> None:
            if name in hooked.LISTS:
                history.listed(self, known)
            if use.reads and not use.replaces:
                history.read(self, known, result if type(result) is int else result.fileno())
            if use.writes:
                history.wrote(known, replaced=use.replaces)

        return after

    def _stub_writes(self, use: paths.PathUse) -> None:
        for path in filter(None, (use.source, use.path)):
            known, appended = self._written.get(path) or (None, True)
            if known := known or self._history.before_stub_writes(path):
                self._written[path] = known, appended and use.appends


def _is_reading_source() -> bool:
    frame: Any = sys._getframe(4)
    for _ in range(8):
        if frame is None or frame.f_code.co_name == "<module>":
            return False
        if str(frame.f_globals.get("__name__")).partition(".")[0] in _READERS_OF_SOURCE:
            return True
        if callers.origin_of(frame) is callers.CodeOrigin.APPLICATION:
            return False
        frame = frame.f_back
    return False
