"""Serves recorded clock and random values again."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable

from playhead.boundary.system.files import TEMPORARY_NAMES
from playhead.envelope.node import VERDICT
from playhead.envelope.recording import Recording
from playhead.envelope.values import Json
from playhead.recorder.lock import process_lock

# The libraries that read the clock to see whether the run's token has expired.
_TOKEN_CLOCKS = ("jwt", "jose", "itsdangerous")


class ServedEntropy:
    """Serves one replay's recorded entropy. With `fresh`, most sources give real values."""

    def __init__(self, recording: Recording, fresh: bool = False) -> None:
        self.ran_out: dict[tuple[str, str], None] = {}
        """Each (source, calling function) that was read more often than was recorded."""
        self._recording, self._fresh = recording, fresh
        self._lock = process_lock()
        self.rewind()

    def rewind(self) -> None:
        self.ran_out.clear()
        self._values: defaultdict[tuple[str, str, str], dict[str, deque[Json]]] = defaultdict(dict)
        self._first: dict[str, Json] = {}
        self._offsets: dict[str, float] = {}
        for node in self._recording.nodes:
            for draws in node.entropy:
                key = draws.owner or node.id, draws.source, draws.function
                self._values[key].setdefault(draws.lane, deque()).extend(draws.values)
                if draws.values:
                    self._first.setdefault(draws.source, draws.values[0])

    def read(
        self,
        node_id: str,
        lane: str,
        source: str,
        function: str,
        real: Callable[[], Json],
        *,
        clock: bool,
    ) -> Json:
        """Return the next value recorded for this node and lane or, if none is left, `real()`."""
        # What a person typed is the input of the run, and a file's name says which file it is.
        is_input = source in ("input", TEMPORARY_NAMES) or source.startswith(VERDICT)
        if self._fresh and not is_input and function not in _TOKEN_CLOCKS:
            return real()
        with self._lock:
            lanes = self._values.get((node_id, source, function), {})
            # A lane that the recording does not know is doing the work of one that it does.
            values = lanes[lane] if lane in lanes else next(filter(None, lanes.values()), None)
            if values:
                value = values.popleft()
                if clock:
                    self._offsets[source] = value - real()
                return value
            # Foreign spans hold no such values, so running out of them says nothing.
            if source != TEMPORARY_NAMES and not self._recording.foreign:
                self.ran_out[source, function] = None
        value = real()
        if not clock or source not in self._first:
            return value
        # Continue the clock from the recorded time, to stay consistent with the served values.
        return value + self._offsets.setdefault(source, self._first[source] - value)
