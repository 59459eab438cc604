"""The scope in which MCP messages really travel, and the rule for set-up outside a run."""

from __future__ import annotations

from playhead.boundary.scope import NULL_SCOPE, MutedScope, active_scope
from playhead.boundary.warning_log import warn_once
from playhead.integrations import Call


class WireScope(MutedScope):
    """Mutes what happens below an MCP request, such as its HTTP traffic or an in-process server."""

    def __init__(self) -> None:
        self.outer = outer = active_scope() or NULL_SCOPE
        super().__init__(outer)
        self.in_replay: bool = outer.offline or (isinstance(outer, WireScope) and outer.in_replay)


def is_outside_any_run(call: Call) -> bool:
    """Return whether a call is session set-up outside any run, which is sent unrecorded."""
    scope = active_scope() or NULL_SCOPE
    if call.kind != "state" or scope.node is not None:
        return False
    if scope.offline:
        warn_once(
            "an MCP session is being set up outside the recorded run, so its server is contacted "
            "for real. To replay without it, open the session inside a playhead.run() and record "
            "again"
        )
    return True
