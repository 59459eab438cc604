"""Replays the turns of a kept session one after another, within one test."""

from collections.abc import Callable, Iterator
from typing import Any

from playhead.envelope.recording import Recording
from playhead.replayer.divergence import Divergence
from playhead_exporter.errors import PlayheadError
from playhead_pytest.replayed_test import ReplayedTest


class Turns:
    """Keeps the test's body inside the replay of one turn at a time, so that it is never live."""

    def __init__(self, runs: tuple[Recording, ...], begin: Callable[[Recording], ReplayedTest]):
        self._runs, self._begin, self._place = runs, begin, 0
        self.current = begin(runs[0])
        self._is_open = False

    def __iter__(self) -> Iterator[None]:
        """Yield once for each turn that is left, after ending the turn before it."""
        yield
        while self._place + 1 < len(self._runs):
            following = self._begin(self._runs[self._place + 1])
            try:
                self._leave(None, None, None)
            finally:
                self.current, self._place = following, self._place + 1
                self.__enter__()
            yield

    def _leave(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        __tracebackhide__ = True
        if not self._is_open:
            return
        self._is_open = False
        try:
            self.current.__exit__(kind, error, traceback)
        except Divergence as divergence:
            self._name_the_turn(divergence)
            raise
        if error is not None:
            self._name_the_turn(error)

    def _name_the_turn(self, error: BaseException) -> None:
        if len(self._runs) > 1:
            run = self._runs[self._place].id[:12]
            error.add_note(f"This was in turn {self._place + 1} of {len(self._runs)}, run {run}.")

    def __enter__(self) -> None:
        self.current.__enter__()
        self._is_open = True

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        __tracebackhide__ = True
        self._leave(kind, error, traceback)
        if error is None and self._place + 1 < len(self._runs):
            raise PlayheadError(
                f"The recording has {len(self._runs)} turns, and the test ended in turn "
                f"{self._place + 1}. Replay each: `for turn in playhead_replay.turns(): "
                "turn.rerun()`."
            )
