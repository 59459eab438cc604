"""The registry of running children, and the pipe functions that relays and players share."""

from __future__ import annotations

import contextlib
import os
import select
from typing import Protocol

from playhead.boundary.native import posix


class ChildProcess(Protocol):
    """The interface through which the hooks control a real child (`Relay`) or a stub (`Player`)."""

    pid: int

    def waitpid(self, options: int) -> tuple[int, int]:
        """Do what `os.waitpid` does, for this child."""

    def signal(self, number: int) -> bool:
        """Note that the program is signalling the child. Return whether to really send it."""

    def poll(self) -> bool:
        """Note the start of `Popen.poll`. Return False to make it report "still running"."""

    def polled(self, has_exited: bool) -> None:
        """Note the result of `Popen.poll`."""

    def timed_out(self) -> None:
        """Note that the program's wait for the child has timed out."""

    def written_by(self, tool: str) -> None:
        """Note who is writing to stdin: the id of a node that a replay stubs, or "" if none."""


running: dict[int, ChildProcess] = {}
_tracked: set[int] = set()


def track(descriptor: int) -> int:
    """Register a child's stream descriptor, to be closed in any fork of this process. Return it."""
    _tracked.add(descriptor)
    return descriptor


def close_tracked(descriptor: int) -> None:
    if descriptor in _tracked:
        _tracked.discard(descriptor)
        with contextlib.suppress(OSError):
            os.close(descriptor)


def forget_after_fork() -> None:
    running.clear()
    for descriptor in list(_tracked):
        close_tracked(descriptor)


def write_all(descriptor: int, data: bytes) -> bool:
    """Write all of `data`, waiting if necessary. Return False if the reader has gone."""
    view = memoryview(data)
    while view:
        try:
            view = view[posix.write(descriptor, view) :]
        except BlockingIOError:
            wait_for({descriptor: select.POLLOUT}, 1)
        except OSError:
            return False
    return True


def wait_for(events: dict[int, int], seconds: float) -> dict[int, int]:
    poll = select.poll()
    for descriptor, mask in events.items():
        poll.register(descriptor, mask)
    return dict(poll.poll(seconds * 1000))


def wait_status(status: int) -> int:
    """Encode an exit status, which is negative for a signal, as `waitpid` does."""
    return -status if status < 0 else status << 8
