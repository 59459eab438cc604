"""The stub that serves an override or a fault, after its delay if it has one."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from playhead.boundary.real_time import monotonic
from playhead.boundary.scope import Waitable
from playhead.envelope.values import Json
from playhead.recorder.open_node import OpenNode
from playhead.replayer.matching.call_matcher import Substitute
from playhead.replayer.scheduler.waits import Delay
from playhead.replayer.state import ReplayState
from playhead.replayer.stubs.recorded import RecordedStub


class SubstituteStub(RecordedStub):
    def __init__(
        self, state: ReplayState, node: OpenNode, substitute: Substitute, arguments: dict[str, Any]
    ) -> None:
        super().__init__(state, node, substitute.node, arguments)
        self._substitute = substitute
        self._due: float | None = None

    def turn(self) -> Waitable | None:
        if self._due is None:
            self._due = monotonic() + self._substitute.delay
        if monotonic() < self._due:
            return Delay.until(self._state.schedule, self._due)
        return super().turn()

    def _compare_sent(self, sent: object) -> None:
        if self._substitute.is_recorded:
            super()._compare_sent(sent)

    def _decode(self, data: Json, rebuild: Callable[[Any], Any] | None) -> Any:
        if (given := self._substitute.values) is None:
            return super()._decode(data, rebuild)
        return given[self._position] if self._position < len(given) else None

    def _error(self, sent: object) -> BaseException:
        error = self._substitute.error
        return super()._error(sent) if error is None else error
