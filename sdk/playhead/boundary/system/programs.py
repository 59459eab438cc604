"""The interface through which the `subprocess` integration drives a stubbed child program."""

from __future__ import annotations

from typing import Protocol

from playhead.envelope.process import ProcessEvent


class ProcessScript(Protocol):
    """Plays back a child program's recorded events, one at a time. Any method may raise `Unwind`.

    `received` is the input sent to the child that has not been compared with the recording yet.
    Methods remove from it what they compare.
    """

    @property
    def polls(self) -> int | None:
        """How often `poll()` found the child running when recorded. None if it was never called."""

    def start(self) -> None:
        """Raise the recorded error, if the child could not be started."""

    def peek(self) -> ProcessEvent | None:
        """Return the next event without consuming it, or None after the last."""

    def has_input(self, received: bytearray, is_closed: bool) -> bool:
        """Return whether the program has sent all the input that the next event needs."""

    def is_delayed_by_fault(self) -> bool:
        """Return whether an injected fault is delaying the next event."""

    def wait_turn(self) -> None: ...

    def stop_waiting(self) -> None:
        """Stop waiting for the recorded order of events, because the run is ending."""

    def take(self, received: bytearray) -> ProcessEvent:
        """Consume and return the next event."""

    def should_give_up(self, since: float) -> bool:
        """Return whether the parent has taken too long to do what it did next when recorded."""

    def missed(self, received: bytearray) -> None:
        """Report that the parent did not do what it did next when recorded, such as send input."""

    def end(self, received: bytearray) -> None: ...

    def abandon(self) -> None:
        """End the node as cancelled: the program killed the child before it answered."""

    def is_over(self) -> bool:
        """Return whether the replay has ended or failed."""

    def check(self) -> None:
        """Raise `Unwind` if the replay has failed."""
