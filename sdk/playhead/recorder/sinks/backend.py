"""The sink that exports each node to a tracing backend, in addition to writing it to the log."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import NoReturn
from weakref import WeakValueDictionary

import playhead_semconv as semconv
from playhead.boundary.lanes import running_loop
from playhead.boundary.scope import NULL_SCOPE, Waitable, inside
from playhead.boundary.warning_log import warn_once
from playhead.envelope.node import Node
from playhead.recorder.sinks.base import Sink, UnfinishedNode
from playhead.recorder.sinks.export_queue import Destination, DrainWait, ExportQueue
from playhead.recorder.spans import export_filter

_STALL_SECONDS = 3.0
_EXIT_SECONDS = 10.0
_WORKER_SECONDS = 1.0


class NodeExporter:
    """Exports each node once to one destination, with a queue for each process.

    `content` says whether inputs and outputs are sent. `on_start` is called as each node starts,
    on the program's thread.
    """

    def __init__(
        self, destination: Destination, *, content: bool, on_start: Callable[[], None] | None = None
    ) -> None:
        self.destination, self.content, self.on_start = destination, content, on_start
        self._pid = os.getpid()
        self._exiting = False
        # By process id, because fork hooks do not always run.
        self._queues: dict[int, ExportQueue] = {}
        self._open: dict[int, WeakValueDictionary[str, UnfinishedNode]] = {}

    def opened(self, node: UnfinishedNode) -> None:
        self._open_here()[node.id] = node

    def take_open_nodes(self) -> list[UnfinishedNode]:
        """Return the nodes that have not ended in this process, and stop tracking them."""
        references = self._open.pop(os.getpid(), WeakValueDictionary()).valuerefs()
        return [node for each in references if (node := each()) is not None]

    def add(self, run_id: str, node: Node, size: int) -> None:
        try:
            self._open_here().pop(node.id, None)
            if not self.content:  # It then takes next to no room in the queue.
                node, size = export_filter.stripped(node), 0
            self._queue().add(run_id, node, size)
        except Exception as error:
            warn_once(f"a span for {self.destination.name} is lost ({type(error).__name__})", error)

    def flush(self, timeout: float = _EXIT_SECONDS) -> DrainWait:
        """Return an object whose `wait` or `await_` sends what is queued."""
        if (queue := self._queues.get(os.getpid())) is None:
            return DrainWait(iter(()))
        queue.queue_open_nodes()
        return DrainWait(queue.drain(timeout, _STALL_SECONDS))

    def wait_at_run_end(self) -> DrainWait | None:
        """Return a short wait for the queue to be sent, if this process cannot send it at exit.

        That is a pool's worker, which is killed, or a process whose exit handler has already run.
        Return None elsewhere, and if the backend has been slow.
        """
        queue = self._queues.get(os.getpid())
        if queue is None or queue.slow or not (self._exiting or _is_child(daemon=True)):
            return None
        return DrainWait(queue.drain(_WORKER_SECONDS, _WORKER_SECONDS))

    def close(self) -> None:
        """Send what is left, unfinished nodes too, as the process ends."""
        self._exiting = True
        for unfinished in self.take_open_nodes():
            node = unfinished.snapshot()
            if node.attributes.get(semconv.RUN_ROOT) != "command":  # The parent sends that.
                self.add(unfinished.run_id, node, 0)
        if (queue := self._queues.get(os.getpid())) is not None:
            queue.queue_open_nodes()
            DrainWait(queue.drain(_EXIT_SECONDS, _STALL_SECONDS, at_exit=True)).wait()
            queue.report()

    def _open_here(self) -> WeakValueDictionary[str, UnfinishedNode]:
        if (pid := os.getpid()) not in self._open:
            self._open.setdefault(pid, WeakValueDictionary())
        return self._open[pid]

    def _queue(self) -> ExportQueue:
        pid = os.getpid()
        if pid not in self._queues:
            made = ExportQueue(self.destination)
            if self._queues.setdefault(pid, made) is made and (pid != self._pid or _is_child()):
                self._close_on_hard_exit(pid)
        return self._queues[pid]

    def _close_on_hard_exit(self, pid: int) -> None:
        """Patch `os._exit` to call `close`: a forked child ends with it, and runs no exit hooks."""
        real_exit = os._exit

        def _exit(status: int) -> NoReturn:
            try:
                if os.getpid() == pid:
                    with inside(NULL_SCOPE):
                        self.close()
            finally:
                real_exit(status)

        os._exit = _exit


def _is_child(*, daemon: bool = False) -> bool:
    process = sys.modules.get("multiprocessing.process")
    if process is None or process.parent_process() is None:
        return False
    return not daemon or bool(process.current_process().daemon)


class ExportingSink(Sink):
    """Passes each node to the log, then to a backend, whose failures never affect the log."""

    def __init__(self, log: Sink, exporter: NodeExporter | None) -> None:
        self._log, self.exporter = log, exporter

    def redirect(self, exporter: NodeExporter | None) -> None:
        """Switch to another backend, or to none. Open nodes move to it too."""
        before, self.exporter = self.exporter, exporter
        for node in before.take_open_nodes() if before else ():
            if exporter is not None:
                exporter.opened(node)

    def outer_span(self) -> tuple[str, str] | None:
        if self.exporter is not None and self.exporter.on_start is not None:
            self.exporter.on_start()
        return self._log.outer_span()

    def opened(self, node: UnfinishedNode) -> None:
        self._log.opened(node)
        if self.exporter is not None:
            self.exporter.opened(node)

    def add(self, run_id: str, node: Node, size: int) -> None:
        self._log.add(run_id, node, size)
        if self.exporter is not None:
            self.exporter.add(run_id, node, size)

    def gap(self, run_id: str, reason: str) -> None:
        self._log.gap(run_id, reason)  # A backend learns of it from the root.

    def keep_alive(self, run_id: str) -> None:
        self._log.keep_alive(run_id)

    def refusal(self) -> str | None:
        return self._log.refusal()

    def durable(self) -> Waitable | None:
        logged = self._log.durable()
        shipped = self.exporter.wait_at_run_end() if self.exporter else None
        return _WaitForBoth(logged, shipped) if logged or shipped else None


@dataclass(frozen=True)
class _WaitForBoth:
    """Waits for the log, then the backend. Inside an event loop, `wait` returns at once."""

    logged: Waitable | None
    shipped: Waitable | None

    def wait(self) -> None:
        if running_loop() is None:
            for each in filter(None, (self.logged, self.shipped)):
                each.wait()

    async def await_(self) -> None:
        for each in filter(None, (self.logged, self.shipped)):
            await each.await_()
