"""`playhead.state`, `note` and `check`: record what an agent knew, planned and verified.

Outside a run they record nothing: `state` returns its value, and `check` its outcome.
"""

from __future__ import annotations

from typing import TypeVar

from playhead.boundary.scope import Call, active_node
from playhead.boundary.seam import cross

T = TypeVar("T")


def state(name: str, value: T) -> T:
    """Record a snapshot of memory or settings, and return it. A replay returns the recorded one."""
    _require_name("state", name)
    if active_node() is None:
        return value
    served: T = cross(Call("state", name, {}, at_hand=value), lambda: value)
    return served


def note(name: str, value: object) -> None:
    """Record a plan, a reflection or a reason, as text or any other value. Replay compares it."""
    _require_name("note", name)
    if (node := active_node()) is not None:
        node.remark("note", name, value)


def check(name: str, passed: object) -> bool:
    """Record a verification step, and return `bool(passed)`. A failed check raises nothing.

    In replay, a check that is skipped or has another outcome is a divergence.
    """
    _require_name("check", name)
    outcome = bool(passed)
    if (node := active_node()) is not None:
        node.remark("check", name, outcome)
    return outcome


def _require_name(function: str, name: object) -> None:
    if not isinstance(name, str) or not name:
        raise TypeError(f"playhead.{function}() takes a name first, as a string: {name!r}")
