"""Gives a fixed order to a set whose members an ORM lists in a statement."""

from __future__ import annotations

from datetime import date
from enum import Enum
from typing import Any

from playhead.boundary.scope import active_node

_HASHED_BY_PROCESS = (str, bytes, Enum, date)


def in_order(members: Any) -> Any:
    """In a run, sort a set whose order differs by process. Return anything else as it is."""
    is_set = isinstance(members, set | frozenset) and active_node() is not None
    is_unstable = is_set and any(isinstance(each, _HASHED_BY_PROCESS) for each in members)
    return sorted(members, key=str) if is_unstable else members
