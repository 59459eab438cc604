"""Tells the hooks on asyncpg whether they are to record, to replay, or to stand aside."""

from __future__ import annotations

from playhead.boundary.scope import NULL_SCOPE, MutedScope, Scope, active_scope, current, inside
from playhead.integrations.databases.scopes import is_replay


class DriverScope(MutedScope):
    """The scope in which the driver talks to a real server, and the hooks let it."""


UNGUARDED = DriverScope(NULL_SCOPE)
"""For what is no effect of the program's, such as a goodbye, and what finishes a live call."""


def hooked_scope() -> Scope | None:
    """Return the current scope if statements are recorded or served in it, and else None."""
    scope = current.get() or active_scope()
    if scope is None or type(scope) is DriverScope:
        return None
    return scope if (scope.node is not None and scope.format > 1) or is_replay(scope) else None


def setting_up() -> inside:
    """Return a context manager for a block that sets a connection up."""
    scope = active_scope()
    setup = scope and scope.setup_scope()
    # Format 1 has no set-up. There a connection is allowed by the live node that opens it.
    return inside(setup if setup and setup.format > 1 else scope)
