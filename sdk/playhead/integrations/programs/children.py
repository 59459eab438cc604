"""The child programs that are nodes, by process id, and what their relays and players share."""

from __future__ import annotations

import contextlib
import os
import select
from typing import Protocol

from playhead.boundary.native import posix


class Child(Protocol):
    pid: int

    def waitpid(self, options: int) -> tuple[int, int]:
        """As `os.waitpid` for this child."""

    def signal(self, number: int) -> bool:
        """The program sends it a signal. Says whether that is also to be done for real."""

    def poll(self) -> bool:
        """The program asks whether it has exited. False if it must be told no."""

    def polled(self, has_exited: bool) -> None: ...

    def timed_out(self) -> None:
        """The program has waited for it in vain."""

    def written_by(self, tool: str) -> None:
        """The id of the stubbed node that is writing to its input, or "" for the program."""


running: dict[int, Child] = {}
_held: set[int] = set()


def hold(descriptor: int) -> int:
    """Note a descriptor that stands for a child's own, so that no fork keeps it open."""
    _held.add(descriptor)
    return descriptor


def release(descriptor: int) -> None:
    if descriptor in _held:
        _held.discard(descriptor)
        with contextlib.suppress(OSError):
            os.close(descriptor)


def forget_after_fork() -> None:
    running.clear()
    for descriptor in list(_held):
        release(descriptor)


def write_all(descriptor: int, data: bytes) -> bool:
    """False if nobody reads it any more."""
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
    """An exit status as `waitpid` encodes it."""
    return -status if status < 0 else status << 8
