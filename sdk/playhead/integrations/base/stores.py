"""Decides whether a program's direct call to a framework's session or memory store is a node.

A replay stubs the framework's writes to the store, so the real store lacks them. The program's own
reads must therefore come from the recording too, and its own writes must be stubbed.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from playhead.boundary.scope import NULL_SCOPE, Call, active_node, active_scope
from playhead.boundary.signatures import signature_of


def store_call(call: Call, *, reads: bool) -> Call | None:
    """Return `call` to make this use of a store a node, or None to use the store unrecorded."""
    node = active_node()
    if node is not None and node.kind in ("state", "retrieval"):
        return None  # The enclosing node already covers this use of the store.
    if node is not None and node.format > 1:
        return call
    if reads:
        note_real_read(call)
    return None


def note_real_read(call: Call) -> None:
    """In a replay, report that `call` read the real store, so its answer may be wrong."""
    scope = active_scope() or NULL_SCOPE
    why = "outside the recorded run" if scope.node is None else "as this older recording lacks it"
    scope.unchecked(f"{call.kind}:{call.name}: read from the real store, {why}")


def arguments_by_name(
    method: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> dict[str, Any]:
    """Return the arguments of a call to a bound method, keyed by parameter name."""
    try:
        return signature_of(method).bind(*args, **kwargs).arguments
    except TypeError:  # The method will raise its own error for them.
        return {"args": list(args), **kwargs}
