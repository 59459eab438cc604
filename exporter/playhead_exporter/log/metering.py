"""Tells a caller how far a verification has come."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import accumulate, pairwise
from pathlib import Path

Progress = Callable[[float], object]
"""It is given the part that is done, which rises from 0 to 1."""

_STEPS_A_REPORT = 256


class Meter:
    """The work is in stages, each with its share of the whole and its number of steps."""

    def __init__(self, progress: Progress | None = None, start: float = 0, end: float = 1) -> None:
        self._progress = progress
        self._start, self._width = start, end - start
        self._before = self._share = 0.0
        self._steps, self._taken = 1, 0

    def begin(self, share: float, steps: int = 1) -> None:
        self._before += self._share
        self._share, self._steps, self._taken = share, max(steps, 1), 0
        self._report()

    def step(self) -> None:
        self._taken += 1
        if not self._taken % _STEPS_A_REPORT:
            self._report()

    def _report(self) -> None:
        if self._progress:
            # A damaged log may have more steps than it says.
            done = self._before + self._share * min(self._taken / self._steps, 1)
            self._progress(min(self._start + self._width * done, 1))


def meters_by_size(files: Sequence[Path], progress: Progress | None) -> list[Meter]:
    """A meter for each file, which has a share of the whole in proportion to its size."""
    ends = list(accumulate(map(_size, files), initial=0))
    return [Meter(progress, start / ends[-1], end / ends[-1]) for start, end in pairwise(ends)]


def _size(file: Path) -> int:
    with suppress(OSError):  # Reading the file will say what is wrong.
        return file.stat().st_size or 1
    return 1
