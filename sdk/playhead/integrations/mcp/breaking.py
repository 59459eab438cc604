"""Records and replays an MCP connection that breaks during a request.

A failing transport cancels the block that opened it, and raises its error only when that block
exits. So the running request records the break, and a replay cancels the block at the same point.
"""

from __future__ import annotations

import asyncio
import contextlib
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any


class ConnectionBroke(Exception):
    """Recorded as the error of a request whose connection broke. The program never sees it."""

    # Recordings store this class's module and name, so neither may change.

    def __init__(self, error: Exception | None) -> None:
        """Keep in `error` what the request really raised, or None if it was cancelled."""
        super().__init__("The connection to the MCP server broke.")
        self.error = error


@dataclass
class TransportState:
    """Tracks whether an open MCP transport has broken, and can break it in a replay."""

    scope: Any
    """The anyio cancel scope of the transport's tasks, if it is known."""
    reported: bool = False
    """Whether a request has ended in `ConnectionBroke`."""

    @property
    def is_broken(self) -> bool:
        return self.scope is not None and bool(self.scope.cancel_called)

    def cancel(self) -> None:
        self.reported = True
        if self.scope is not None:
            self.scope.cancel()


_open: dict[int, TransportState] = {}


def innermost_scope() -> Any:
    """Return the task's innermost anyio cancel scope, or None. Replaying a disconnect needs it."""
    # anyio has no public API for this.
    try:
        states = sys.modules["anyio._backends._asyncio"]._task_states
        return states[asyncio.current_task()].cancel_scope
    except (AttributeError, KeyError, RuntimeError):
        return None


@contextlib.contextmanager
def registered(write_stream: Any, connection: TransportState) -> Iterator[None]:
    """Register a transport under its write stream, for `transport_of` to find."""
    _open[id(write_stream)] = connection
    try:
        yield
    finally:
        _open.pop(id(write_stream), None)
        if not connection.is_broken:
            connection.scope = None  # Closing cancels it too, and that is no failure.


def transport_of(session: Any) -> TransportState:
    stream = getattr(getattr(session, "_dispatcher", session), "_write_stream", None)
    # A tracer may have put a proxy around it.
    inner = getattr(stream, "__wrapped__", None)
    return _open.get(id(stream)) or _open.get(id(inner)) or TransportState(None)
