"""The questions that every driver's hook asks of the current scope."""

from __future__ import annotations

from playhead.boundary.scope import NULL_SCOPE, MutedScope, Scope, active_scope, inside


def current_scope() -> Scope:
    return active_scope() or NULL_SCOPE


def is_replay(scope: Scope | None) -> bool:
    """Return whether a scope, even a muted one, is in a replay of a recording that has queries."""
    return scope is not None and (replay := scope.replay) is not None and replay.format > 1


def muted() -> inside:
    """Return a context manager for the driver's own work, which gets no nodes."""
    return inside(MutedScope(current_scope()))
