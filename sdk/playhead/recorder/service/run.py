"""The run of one request or job.

It is *tentative* until it calls a model, a tool or an agent, and most never do. Until then nothing
is stored, and all work that is only needed for storing it is put off.
"""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from playhead.envelope.node import Node
from playhead.recorder.background import Background
from playhead.recorder.event_clock import EventClock
from playhead.recorder.lock import process_lock
from playhead.recorder.redaction import Redaction
from playhead.recorder.run import Run
from playhead.recorder.service.caches import Warm
from playhead.recorder.service.lazy import Lazy
from playhead.recorder.sinks.base import Sink
from playhead_exporter.errors import PlayheadError

_MAX_HELD_BYTES = 64 << 20
_NODE_BYTES = 2_000


class _HeldNodes(Sink):
    """The sink of a tentative run."""

    def __init__(self, run: RequestRun) -> None:
        self._run = weakref.ref(run)
        self.outer_span = run.real_sink.outer_span  # type: ignore[method-assign]

    def add(self, run_id: str, node: Node, size: int) -> None:
        if (run := self._run()) is not None:
            run.put_off(partial(run.store, node, size), size)


class RequestRun(Lazy, Run, set_by=[Run._set_up]):
    background: Background
    sink = Sink()
    is_tentative = True
    is_full = False
    """Whether it has held too much to go on. It then has a gap, should it be stored after all."""
    _held_bytes = 0

    def __init__(
        self, sink: Sink, facts: Callable[[], Mapping[str, Any]], redaction: Redaction
    ) -> None:
        self.id, self.pid, self.lock = os.urandom(16).hex(), os.getpid(), process_lock()
        self.real_sink, self.facts, self._redaction = sink, facts, redaction
        self.clock, self.background = EventClock(counts_turns=False), Background()
        self.jobs = set()
        self._put_off: list[Callable[[], None]] = []

    def _prepare(self) -> None:
        self.sink = _HeldNodes(self)
        self.warm: Warm = set()
        self._set_up(self._redaction)

    def put_off(self, work: Callable[[], None], size: int = 0) -> None:
        """Do some work only if the run is stored. Until then it holds about `size` bytes."""
        with self.lock:
            if self.is_tentative:
                self._held_bytes += size + _NODE_BYTES
                self.is_full = self._held_bytes > _MAX_HELD_BYTES
                if self.is_full or self.ended:
                    self._put_off.clear()
                else:
                    self._put_off.append(work)
                return
        work()

    def store(self, node: Node, size: int) -> None:
        with self.lock:
            self.real_sink.add(self.id, node, size)

    def gap(self, error: BaseException, *, logged: bool = False) -> None:
        self.put_off(partial(super().gap, error, logged=logged))

    def note_unsupported(self, what: str, warning: str = "") -> None:
        self.put_off(partial(super().note_unsupported, what, warning))

    def take(self, node: Node, own_hash: bytes, size: int) -> None:
        if (fill := getattr(self.open.get(node.id), "fill", None)) is not None:
            fill.add_node(node, own_hash, size)
        super().take(node, own_hash, size)

    def keep(self) -> None:
        """Store the run from now on, and all that was put off."""
        self.prepare()
        with self.lock:
            was_full, self.is_full, work, self._put_off = self.is_full, False, self._put_off, []
            self.is_tentative, self.clock.counts_turns, self.sink = False, True, self.real_sink
        if was_full:
            limit = f"{_MAX_HELD_BYTES >> 20} MB"
            self.gap(PlayheadError(f"it used over {limit} of data before its first model call"))
        for each in work:
            each()
        with self.lock:
            for node in list(self.open.values()):
                self.sink.opened(node)

    def discard(self) -> None:
        """End a tentative run. Hold `lock`."""
        self.ended = True
        self._put_off.clear()
        if self.is_prepared:
            self.open.clear()
