"""What a replay found."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from playhead.envelope.recording import Recording

NOT_THE_SAME = "It did not do just what was recorded, or the recording has no digest."


@dataclass(frozen=True)
class Report:
    """What a replay found, once it has ended."""

    result: Recording | None
    """The replay, as it was recorded in memory. None if the program never reached the root."""
    proven: bool = False
    """Whether the digests are equal, less what was ignored; no answer was stale, an override or a
    fault; nothing was let through; and only credentials and what the options name are unchecked."""
    changes: tuple[str, ...] = ()
    """What differs from the recording, where the options allow it to."""
    unused: tuple[str, ...] = ()
    """The selectors of the recorded nodes that the program did not call."""
    unchecked: tuple[str, ...] = ()
    """The values that could be compared only by their type, or not at all."""
    notes: tuple[str, ...] = ()
    injected: tuple[str, ...] = ()
    """The faults that were served, each as `KIND@SELECTOR` of its node."""
    failures: tuple[str, ...] = ()
    """The agent's uncaught exception, and its checks that failed."""
    let_through: tuple[str, ...] = ()
    """What left the process for real: connections, writes and programs."""
    isolation: Literal["kernel", "python"] = "python"
    """Whether the kernel also restricted native code, or only Python's functions were hooked."""
    doubts: tuple[str, ...] = ()
    """Why the replay is not proven, in sentences."""

    @property
    def survived(self) -> bool:
        """Whether the agent ended with no uncaught exception and no failed check."""
        return self.result is not None and not self.failures
