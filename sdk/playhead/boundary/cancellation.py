"""Names a task's cancellation without importing asyncio, which is slow to import."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:
    from asyncio import CancelledError


class _NeverRaised(BaseException):
    pass


def cancelled() -> type[CancelledError]:
    """`asyncio.CancelledError`. Nothing can raise that before asyncio is imported."""
    found = getattr(sys.modules.get("asyncio.exceptions"), "CancelledError", _NeverRaised)
    return cast("type[CancelledError]", found)
