"""Sends each node to a backend once, beside the log."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from typing import NoReturn
from weakref import WeakValueDictionary

import playhead_semconv as semconv
from playhead.boundary.logged import warn_once
from playhead.boundary.scope import NOTHING, inside
from playhead.envelope.node import Node
from playhead.record import outbound
from playhead.record.outbox import Destination, Outbox, Wait
from playhead.record.sink import Unfinished

_PATIENCE_SECONDS = 3.0
_EXIT_SECONDS = 10.0
_WORKER_SECONDS = 1.0


class Shipper:
    def __init__(
        self, destination: Destination, *, content: bool, on_start: Callable[[], None] | None = None
    ) -> None:
        """`on_start` is called as each node starts, on the program's thread."""
        self.destination, self.content, self.on_start = destination, content, on_start
        self._pid = os.getpid()
        self._exiting = False
        # By process id, because fork hooks do not always run.
        self._outboxes: dict[int, Outbox] = {}
        self._open: dict[int, WeakValueDictionary[str, Unfinished]] = {}

    def opened(self, node: Unfinished) -> None:
        self._open_here()[node.id] = node

    def give_up_open(self) -> list[Unfinished]:
        references = self._open.pop(os.getpid(), WeakValueDictionary()).valuerefs()
        return [node for each in references if (node := each()) is not None]

    def add(self, run_id: str, node: Node, size: int) -> None:
        try:
            self._open_here().pop(node.id, None)
            if not self.content:  # It then takes next to no room in the queue.
                node, size = outbound.stripped(node), 0
            self._outbox().add(run_id, node, size)
        except Exception as error:
            warn_once(f"a span for {self.destination.name} is lost ({type(error).__name__})", error)

    def flush(self, timeout: float = _EXIT_SECONDS) -> Wait:
        if (outbox := self._outboxes.get(os.getpid())) is None:
            return Wait(iter(()))
        outbox.release()
        return Wait(outbox.pauses(timeout, _PATIENCE_SECONDS))

    def before_sudden_end(self) -> Wait | None:
        """What the end of a run waits for where no exit handler will run, if the backend is prompt.

        That is in the worker of a pool, which is killed, and in a later exit handler.
        """
        outbox = self._outboxes.get(os.getpid())
        if outbox is None or outbox.slow or not (self._exiting or _is_child(daemon=True)):
            return None
        return Wait(outbox.pauses(_WORKER_SECONDS, _WORKER_SECONDS))

    def close(self) -> None:
        """Send what is left, unfinished nodes too, as the process ends."""
        self._exiting = True
        for unfinished in self.give_up_open():
            node = unfinished.snapshot()
            if node.attributes.get(semconv.RUN_ROOT) != "command":  # The parent sends that.
                self.add(unfinished.run_id, node, 0)
        if (outbox := self._outboxes.get(os.getpid())) is not None:
            outbox.release()
            Wait(outbox.pauses(_EXIT_SECONDS, _PATIENCE_SECONDS, last=True)).wait()
            outbox.report()

    def _open_here(self) -> WeakValueDictionary[str, Unfinished]:
        if (pid := os.getpid()) not in self._open:
            self._open.setdefault(pid, WeakValueDictionary())
        return self._open[pid]

    def _outbox(self) -> Outbox:
        pid = os.getpid()
        if pid not in self._outboxes:
            made = Outbox(self.destination)
            if self._outboxes.setdefault(pid, made) is made and (pid != self._pid or _is_child()):
                self._close_on_hard_exit(pid)
        return self._outboxes[pid]

    def _close_on_hard_exit(self, pid: int) -> None:
        """A forked child ends with `os._exit`, which runs no exit handlers."""
        leave = os._exit

        def _exit(status: int) -> NoReturn:
            try:
                if os.getpid() == pid:
                    with inside(NOTHING):
                        self.close()
            finally:
                leave(status)

        os._exit = _exit


def _is_child(*, daemon: bool = False) -> bool:
    process = sys.modules.get("multiprocessing.process")
    if process is None or process.parent_process() is None:
        return False
    return not daemon or bool(process.current_process().daemon)
