"""Defines `Report`, the result of a replay."""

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
    """Whether the replay is shown to equal the recording: the digests are equal apart from what was
    ignored, no answer was stale, an override or a fault, `let_through` is empty, and `unchecked`
    holds only credentials and what the options name."""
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
    """The connections, file writes and programs that were real, and not stubbed or diverted."""
    isolation: Literal["kernel", "python"] = "python"
    """"kernel" if the kernel also restricted native code, "python" if only Python was hooked."""
    doubts: tuple[str, ...] = ()
    """Why the replay is not proven, in sentences."""

    @property
    def survived(self) -> bool:
        """Whether the agent ended with no uncaught exception and no failed check."""
        return self.result is not None and not self.failures
