"""Sends each node to a backend once, beside the log."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NoReturn
from weakref import WeakValueDictionary

import playhead_semconv as semconv
from playhead.boundary.lanes import running_loop
from playhead.boundary.scope import NOTHING, Waitable, inside
from playhead.boundary.warnings import warn_once
from playhead.envelope.node import Node
from playhead.recorder.sinks.base import Sink, Unfinished
from playhead.recorder.sinks.export_queue import Destination, Outbox, Wait
from playhead.recorder.spans import export_filter

if TYPE_CHECKING:
    pass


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
                node, size = export_filter.stripped(node), 0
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


class ShippingSink(Sink):
    """The log comes first, and nothing that happens to the backend reaches it."""

    def __init__(self, log: Sink, shipper: Shipper | None) -> None:
        self._log, self.shipper = log, shipper

    def redirect(self, shipper: Shipper | None) -> None:
        before, self.shipper = self.shipper, shipper
        for node in before.give_up_open() if before else ():
            if shipper is not None:
                shipper.opened(node)

    def outer_span(self) -> tuple[str, str] | None:
        if self.shipper is not None and self.shipper.on_start is not None:
            self.shipper.on_start()
        return self._log.outer_span()

    def opened(self, node: Unfinished) -> None:
        self._log.opened(node)
        if self.shipper is not None:
            self.shipper.opened(node)

    def add(self, run_id: str, node: Node, size: int) -> None:
        self._log.add(run_id, node, size)
        if self.shipper is not None:
            self.shipper.add(run_id, node, size)

    def gap(self, run_id: str, reason: str) -> None:
        self._log.gap(run_id, reason)  # A backend learns of it from the root.

    def refusal(self) -> str | None:
        return self._log.refusal()

    def durable(self) -> Waitable | None:
        logged = self._log.durable()
        shipped = self.shipper.before_sudden_end() if self.shipper else None
        return _InTurn(logged, shipped) if logged or shipped else None


@dataclass(frozen=True)
class _InTurn:
    logged: Waitable | None
    shipped: Waitable | None

    def wait(self) -> None:
        if running_loop() is None:
            for each in filter(None, (self.logged, self.shipped)):
                each.wait()

    async def await_(self) -> None:
        for each in filter(None, (self.logged, self.shipped)):
            await each.await_()
