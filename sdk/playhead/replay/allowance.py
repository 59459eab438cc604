"""Holds a replay to a number of live calls."""

from __future__ import annotations

from playhead.envelope.selectors import series
from playhead.record.intake import Intake
from playhead.replay.divergence import Finding

CAPPED = "The cap on live calls stopped the replay at"


class Allowance:
    def __init__(self, most: int | None) -> None:
        self._most, self._made = most, 0
        self._have_asked: set[str] = set()

    def refusal(self, call: Intake, inside_model: str | None) -> Finding | None:
        """Count a live call, unless it is one too many. `inside_model` is a live `@llm` node."""
        if inside_model is not None and inside_model not in self._have_asked:
            self._have_asked.add(inside_model)  # The function and its first request are one call.
            return None
        if self._most is None or self._made < self._most:
            self._made += 1
            return None
        name = series(call.kind, call.name)
        line = f"It was allowed {self._most}, and this call was not made."
        return Finding(name, name, (line,), heading=CAPPED)
