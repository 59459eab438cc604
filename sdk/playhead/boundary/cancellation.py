"""Lets code catch `asyncio.CancelledError` without importing asyncio, which is slow."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:
    from asyncio import CancelledError


class _NeverRaised(BaseException):
    pass


def cancelled() -> type[CancelledError]:
    """Return `asyncio.CancelledError`, or a class that is never raised if it is not loaded."""
    found = getattr(sys.modules.get("asyncio.exceptions"), "CancelledError", _NeverRaised)
    return cast("type[CancelledError]", found)
