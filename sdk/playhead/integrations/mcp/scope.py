"""Keeps an MCP session's underlying traffic, and its set-up outside any run, unrecorded."""

from __future__ import annotations

from playhead.boundary.scope import NULL_SCOPE, MutedScope, active_scope
from playhead.boundary.warning_log import warn_once
from playhead.integrations import Call


class WireScope(MutedScope):
    """The scope for sending an MCP message. HTTP traffic and in-process servers go unrecorded."""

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
