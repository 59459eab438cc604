"""A benchmark's results. Each benchmark is a module whose `measure()` yields rows."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    """One figure. A row with no bound is only reported."""

    measure: str
    value: float
    unit: str
    at_most: float | None = None
    detail: str = ""

    @property
    def holds(self) -> bool:
        return self.at_most is None or self.value <= self.at_most

    def __str__(self) -> str:
        figure = f"{self.value:,.0f}" if abs(self.value) >= 100 else f"{self.value:.3g}"
        line = f"{self.measure}: {figure} {self.unit}"
        if self.at_most is not None:
            line = f"{line} (at most {self.at_most:g})"
        mark = "" if self.at_most is None else "ok" if self.holds else "OVER"
        return f"{mark:>4}  {line}" + (f"\n        {self.detail}" if self.detail else "")


class Unavailable(Exception):
    """A benchmark lacks its data or a program. The message says how to get it."""
