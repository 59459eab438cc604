"""What the integration of child programs needs from a stub."""

from __future__ import annotations

from typing import Protocol

from playhead.envelope.process import ProcessEvent


class Script(Protocol):
    """A child's recorded events, played one at a time. Any method may raise `Unwind`.

    `received` is the child's input that has yet to be compared. What is compared is taken from it.
    """

    @property
    def polls(self) -> int | None:
        """How often the program polled in vain, if it polled."""

    def start(self) -> None:
        """Raise the recorded error, if the child could not be started."""

    def peek(self) -> ProcessEvent | None:
        """The next event."""

    def has_input(self, received: bytearray, is_closed: bool) -> bool:
        """Whether the program has sent as much as the next event needs."""

    def is_held_back(self) -> bool:
        """Whether a fault delays the next event."""

    def wait_turn(self) -> None: ...

    def hurry(self) -> None:
        """The run is ending, so there is no turn to wait for any more."""

    def take(self, received: bytearray) -> ProcessEvent:
        """The next event happens."""

    def has_waited_in_vain(self, since: float) -> bool:
        """Whether the program will not do what the next event needs."""

    def missed(self, received: bytearray) -> None:
        """It has not."""

    def end(self, received: bytearray) -> None: ...

    def abandon(self) -> None:
        """The program has killed the child before it could answer."""

    def is_over(self) -> bool:
        """Whether the replay has ended or failed."""

    def check(self) -> None:
        """Take the program out, if the replay has failed."""
