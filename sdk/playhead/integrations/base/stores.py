"""Decides when a program's own use of a framework's store is a node.

A replay stubs the framework's writes to a session or a memory, so the real store lacks them. The
program must then get its own reads from the recording too, and its own writes must be stubbed.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from playhead.boundary.scope import NOTHING, Call, active, active_node
from playhead.boundary.signatures import signature_of


def own_call(call: Call, *, reads: bool) -> Call | None:
    """Return the call if it is to be a node here, or None if it is to reach the real store."""
    node = active_node()
    if node is not None and node.kind in ("state", "retrieval"):
        return None  # It is how that node does its work.
    if node is not None and node.format > 1:
        return call
    if reads:
        note_real_read(call)
    return None


def note_real_read(call: Call) -> None:
    """A replay that reads the real store may get a wrong answer, so it is listed as unchecked."""
    scope = active() or NOTHING
    why = "outside the recorded run" if scope.node is None else "as this older recording lacks it"
    scope.unchecked(f"{call.kind}:{call.name}: read from the real store, {why}")


def arguments_by_name(
    method: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> dict[str, Any]:
    """The arguments of a bound method, the same whether they came by position or by name."""
    try:
        return signature_of(method).bind(*args, **kwargs).arguments
    except TypeError:  # The method is about to refuse them.
        return {"args": list(args), **kwargs}
