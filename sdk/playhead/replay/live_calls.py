"""The last checks on a call that the options send live."""

from __future__ import annotations

from typing import TYPE_CHECKING

from playhead.boundary.http import HttpRequest
from playhead.envelope.node import Node
from playhead.envelope.selectors import series
from playhead.record.intake import Intake
from playhead.replay import placeholders
from playhead.replay.allowance import Allowance
from playhead.replay.options import BadOption
from playhead.replay.replayed_node import ReplayedNode

if TYPE_CHECKING:
    from playhead.replay.replayer import Replayer


class LiveCalls:
    def __init__(self, replayer: Replayer) -> None:
        self._replayer, self._allowance = replayer, Allowance(replayer.options.most_live)

    def let_through(
        self, parent: ReplayedNode | None, intake: Intake, recorded: Node | None
    ) -> None:
        is_model = parent is not None and (parent.source, parent.intake.kind) == ("live", "llm")
        if finding := self._allowance.refusal(intake, parent.id if parent and is_model else None):
            self._replayer.diverge(finding)
        if note := self._replayer.privacy.live_note(intake, recorded):
            self._replayer.notes[note] = None

    def require_key(self, request: HttpRequest, intake: Intake) -> None:
        if (variable := placeholders.missing_key(request)) is None:
            return
        what = f"A call of {series(intake.kind, intake.name)} is to run live"
        if not placeholders.is_local(request):
            raise BadOption(f"{what}, but {variable} is not set. Set it: nothing was sent.")
        note = f"{what}, and {variable} is not set, so it carries a placeholder."
        self._replayer.notes[note] = None
