"""A transport that fails cancels the block that opened it, and raises its error only on leaving.

So the request under way records that the connection broke, and a replay breaks it there again.
"""

from __future__ import annotations

import asyncio
import contextlib
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any


class BrokenConnectionError(Exception):
    """Stands in the recording for how a request ended. The program never sees it."""

    def __init__(self, error: Exception | None) -> None:
        """With no `error`, the request was cancelled."""
        super().__init__("The connection to the MCP server broke.")
        self.error = error


@dataclass
class Line:
    """An open transport."""

    scope: Any
    """The cancel scope of its tasks, if that is known."""
    reported: bool = False
    """Whether a request has ended in `BrokenConnectionError`."""

    @property
    def is_broken(self) -> bool:
        return self.scope is not None and bool(self.scope.cancel_called)

    def cut(self) -> None:
        self.reported = True
        if self.scope is not None:
            self.scope.cancel()


_open: dict[int, Line] = {}


def innermost_scope() -> Any:
    """anyio has no public way to ask this. Without it, such a failure diverges in replay."""
    try:
        states = sys.modules["anyio._backends._asyncio"]._task_states
        return states[asyncio.current_task()].cancel_scope
    except (AttributeError, KeyError, RuntimeError):
        return None


@contextlib.contextmanager
def known_by(write_stream: Any, line: Line) -> Iterator[None]:
    _open[id(write_stream)] = line
    try:
        yield
    finally:
        _open.pop(id(write_stream), None)
        if not line.is_broken:
            line.scope = None  # Closing cancels it too, and that is no failure.


def line_of(session: Any) -> Line:
    stream = getattr(getattr(session, "_dispatcher", session), "_write_stream", None)
    # A tracer may have put a proxy around it.
    return _open.get(id(stream)) or _open.get(id(getattr(stream, "__wrapped__", 0))) or Line(None)
