"""The stub that plays an override or a fault."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from playhead.boundary.real_time import monotonic
from playhead.boundary.scope import Waitable
from playhead.envelope.values import Json
from playhead.replayer.matching.policy import Substitute
from playhead.replayer.scheduler.waits import Delay
from playhead.replayer.stubs.recorded import RecordedStub

if TYPE_CHECKING:
    from playhead.replayer.node import ReplayedNode


class SubstituteStub(RecordedStub):
    def __init__(self, node: ReplayedNode, substitute: Substitute) -> None:
        super().__init__(node, substitute.node)
        self._substitute = substitute
        self._due: float | None = None

    def turn(self) -> Waitable | None:
        if self._due is None:
            self._due = monotonic() + self._substitute.delay
        if monotonic() < self._due:
            return Delay.until(self._replayer.schedule, self._due)
        return super().turn()

    def _compare_sent(self, sent: object) -> None:
        if self._substitute.is_recorded:
            super()._compare_sent(sent)

    def _decode(self, data: Json, rebuild: Callable[[Any], Any] | None) -> Any:
        if (given := self._substitute.values) is None:
            return super()._decode(data, rebuild)
        return given[self._served] if self._served < len(given) else None

    def _error(self, sent: object) -> BaseException:
        error = self._substitute.error
        return super()._error(sent) if error is None else error
