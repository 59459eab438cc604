"""A call that matches nothing, in a task that may be about to be cancelled.

A client takes time to prepare a request, and a timeout or a rival can cancel it meanwhile. Such a
call was never recorded. In replay it may get as far as the boundary first, so there it waits a
moment for the same cancellation before it counts as a divergence.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from playhead.boundary.lanes import running_task
from playhead.boundary.real_time import monotonic
from playhead.boundary.scope import Call, Event, Unwind, Waitable
from playhead.envelope.node import State
from playhead.recorder.capture.input import CapturedCall
from playhead.recorder.open_node import OpenNode
from playhead.replayer.divergence import Finding
from playhead.replayer.scheduler.schedule import GRACE
from playhead.replayer.scheduler.waits import Until

if TYPE_CHECKING:
    from playhead.replayer.replayer import Replayer


class Unanswered(OpenNode):
    """It is never registered with the run, and never gets past `begin`."""

    def __init__(
        self,
        replayer: Replayer,
        parent: OpenNode,
        call: Call,
        captured: CapturedCall,
        finding: Finding,
    ) -> None:
        super().__init__(replayer, replayer.run, parent, call, captured)
        self._replayer, self.finding, self._task = replayer, finding, running_task()

    @property
    def was_cancelled(self) -> bool:
        return self.ended or (self._task is not None and self._task.cancelling() > 0)

    def turn(self, event: Event) -> Waitable:
        return self

    def wait(self) -> None:
        """A blocking call cannot be cancelled."""

    async def await_(self) -> None:
        schedule, began = self._replayer.schedule, monotonic()

        def over() -> bool:
            return schedule.abandoned or monotonic() - max(began, schedule.progress) > GRACE

        await Until(schedule, over).await_()

    def begin(self) -> None:
        self._replayer.diverge(self.finding)

    def finish(self, state: State, result: object, error: BaseException | None) -> None:
        self.ended = True


class LeftBehind(Unanswered):
    """A call of a thread that outlived the recorded run, and may have made it after the end.

    It waits for this run to end too, and is then stopped as any such call is.
    """

    def wait(self) -> None:
        self._replayer.run_end().wait()

    def begin(self) -> None:
        if self._replayer.closed:
            raise Unwind
        self._replayer.refuse(self.finding, self.lane)
