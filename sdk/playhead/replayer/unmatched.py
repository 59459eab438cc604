"""Calls that match no recorded node, but wait a moment before they count as a divergence."""

from __future__ import annotations

from playhead.boundary.lanes import running_task
from playhead.boundary.real_time import monotonic
from playhead.boundary.scope import Call, CallEvent, Unwind, Waitable
from playhead.envelope.node import State
from playhead.recorder.capture.input import CapturedCall
from playhead.recorder.open_node import OpenNode
from playhead.replayer.divergence import Finding
from playhead.replayer.scheduler.schedule import GRACE
from playhead.replayer.scheduler.waits import WaitUntil
from playhead.replayer.state import ReplayState


class UnmatchedCall(OpenNode):
    """An unmatched call that waits briefly to be cancelled, and otherwise diverges in `begin`.

    A timeout or another task can cancel a request while the client is still preparing it, and it is
    then not recorded. A replay may get as far as the hook before that cancellation, so the call
    waits there for it. It is never registered with the run.
    """

    offline = True

    def __init__(
        self,
        state: ReplayState,
        parent: OpenNode,
        call: Call,
        captured: CapturedCall,
        finding: Finding,
    ) -> None:
        super().__init__(parent.run_owner, state.run, parent, call, captured)
        self._state, self.finding, self._task = state, finding, running_task()

    def was_cancelled(self) -> bool:
        return self.ended or (self._task is not None and self._task.cancelling() > 0)

    def turn(self, event: CallEvent) -> Waitable:
        return self

    def wait(self) -> None:
        """Return at once, since a blocking call cannot be cancelled."""

    async def await_(self) -> None:
        schedule, began = self._state.schedule, monotonic()

        def is_over() -> bool:
            return schedule.abandoned or schedule.idle_seconds(began) > GRACE

        await WaitUntil(schedule, is_over).await_()

    def begin(self) -> None:
        self._state.diverge(self.finding)

    def finish(self, state: State, result: object, error: BaseException | None) -> None:
        self.ended = True


class LateCall(UnmatchedCall):
    """An unmatched call from a thread that outlived the recorded run, and so went unrecorded.

    It waits for the replayed run to end too, and is then stopped like any call after the end.
    """

    def wait(self) -> None:
        self._state.run_end().wait()

    def begin(self) -> None:
        if self._state.closed:
            raise Unwind
        self._state.refuse(self.finding, self.lane)
