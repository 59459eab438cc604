"""Gives a run the calls that filled a cache entry which it hit.

A replay starts with empty caches, so it makes those calls, at the point where the run had the hit.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple

import playhead_semconv as semconv
from playhead.boundary.lanes import current_lane
from playhead.boundary.real_time import time_ns
from playhead.envelope.digest import NodeHash
from playhead.envelope.node import Node, replace_fields
from playhead.envelope.values import Json
from playhead.recorder.open_node import OpenNode

filling: ContextVar[CacheFill | None] = ContextVar("playhead.filling", default=None)

Warm = set[tuple["CacheFill", bool]]
"""The fills whose calls a run has, each with whether they are in code that a replay runs."""


class _Made(NamedTuple):
    node: Node
    hash: bytes
    size: int


class _Read(NamedTuple):
    source: str
    function: str
    value: Json


class CacheFill:
    """What a cached function did as it computed one entry, inside the node `parent_id`."""

    label: object = None
    """What the code that began this fill knows it by."""

    def __init__(self, parent_id: str) -> None:
        self.parent_id = parent_id
        self.outer: CacheFill | None = None
        """While this one is open, the fill that it is a part of."""
        self._steps: list[list[_Made] | _Read | CacheFill] = []
        """In order: runs of calls, clock and random values, and other entries that it used."""
        self._node: OpenNode | None = None
        self._warm: Warm = set()

    def __bool__(self) -> bool:
        """Whether it is open. One that is never ended stays in its thread's context."""
        return self._node is not None and not self._node.run.ended

    def run(self, node: OpenNode, compute: Callable[[], Any], warm: Warm) -> tuple[Any, object]:
        """Compute the entry. Return it with this fill, or with None if that recorded nothing."""
        self.begin(node, warm)
        try:
            value = compute()
        finally:
            has_steps = self.end()
        return value, self if has_steps else None

    def begin(self, node: OpenNode, warm: Warm) -> None:
        self._node, self._warm, self.outer = node, warm, filling.get() or None
        filling.set(self)

    def end(self) -> bool:
        """End this fill, and those left open inside it. Return whether it recorded anything."""
        if any(each is self for each in open_fills()):
            while (inner := filling.get()) is not self and inner is not None:
                inner.end()
        if self._node is not None and self._steps:
            self._warm.add((self, self._node.executes))
        outer, self.outer, self._node, self._warm = self.outer, None, None, set()
        filling.set(outer)
        if outer and self._steps:
            outer._steps.append(self)
        return bool(self._steps)

    def add_node(self, node: Node, own_hash: bytes, size: int) -> None:
        if self:
            if not (self._steps and isinstance(self._steps[-1], list)):
                self._steps.append([])
            self._steps[-1].append(_Made(node, own_hash, size))  # type: ignore[union-attr]

    def add_value(self, source: str, function: str, value: Json) -> None:
        if self:
            self._steps.append(_Read(source, function, value))

    def give_to(self, node: OpenNode, warm: Warm) -> None:
        """Copy the fill's calls and values into `node`, unless its run has them already."""
        if outer := filling.get():
            outer._steps.append(self)
        token = filling.set(None)
        try:
            self._repeat(node, warm)
        finally:
            filling.reset(token)

    def _repeat(self, node: OpenNode, warm: Warm) -> None:
        if self._warm is warm or (self, True) in warm or (self, node.executes) in warm:
            return
        warm.add((self, node.executes))
        made = [each for step in self._steps if isinstance(step, list) for each in step]
        ids = {each.node.id: os.urandom(8).hex() for each in made}
        for step in self._steps:
            if isinstance(step, CacheFill):
                step._repeat(node, warm)
            elif isinstance(step, _Read):
                node.remember(*step)
            else:
                _copy(step, ids, node)


def open_fills() -> Iterator[CacheFill]:
    """Yield the fills that the current code is a part of, innermost first."""
    fill = filling.get()
    while fill:
        yield fill
        fill = fill.outer


def _copy(made: list[_Made], ids: dict[str, str], parent: OpenNode) -> None:
    run, lane, now = parent.run, current_lane().path_in(parent.id), time_ns()
    marks = [x for node, _, _ in made for x in (node.start, *node.chunk_marks, node.end) if x]
    with run.lock:
        if parent.node is None:
            return
        run.has_calls = True
        fresh = {mark: run.clock.stamp() for mark in sorted(marks)}
        for node, own_hash, size in made:
            parent_id = ids.get(node.parent_id or "", parent.id)
            copy = replace_fields(
                node,
                id=ids[node.id],
                parent_id=parent_id,
                span_parent_id=parent_id,
                trace_id=parent.trace_id,
                lane=lane if parent_id == parent.id else node.lane,
                start=node.start and fresh[node.start],
                chunk_marks=tuple(fresh[mark] for mark in node.chunk_marks),
                end=node.end and fresh[node.end],
                start_ns=now,
                end_ns=now,
                moments=(),
                attributes={**node.attributes, semconv.NODE_INHERITED: True},
            )
            run.leaves.append(NodeHash(copy.id, parent_id, own_hash))
            run.sink.add(run.id, copy, size)
