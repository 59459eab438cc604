"""The scope in which messages really travel to a server."""

from __future__ import annotations

from playhead.boundary.scope import NOTHING, Call, Muted, active
from playhead.boundary.warnings import warn_once


class Wire(Muted):
    """A request is one node, so neither its HTTP traffic nor a server in this process makes any."""

    def __init__(self) -> None:
        self.outer = outer = active() or NOTHING
        super().__init__(outer)
        self.in_replay: bool = outer.offline or (isinstance(outer, Wire) and outer.in_replay)


def is_outside_any_run(call: Call) -> bool:
    """Whether this is set-up that precedes the run. It is not worth a run of its own."""
    scope = active() or NOTHING
    if call.kind != "state" or scope.node is not None:
        return False
    if scope.offline:
        warn_once(
            "an MCP session is being set up outside the recorded run, so its server is contacted "
            "for real. To replay without it, open the session inside a playhead.run() and record "
            "again"
        )
    return True
