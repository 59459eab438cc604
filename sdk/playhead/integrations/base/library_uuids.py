"""Records and replays the UUIDs that a library generates and puts into requests or results."""

from __future__ import annotations

import uuid
from collections.abc import Callable
from typing import Any

from playhead.boundary.scope import active_node


class UuidProxy:
    """A `uuid` module whose `uuid4()` is recorded and replayed, under the name `reader()`."""

    def __init__(self, module: Any, reader: Callable[[], str]) -> None:
        self._module, self._reader = module, reader

    def uuid4(self) -> Any:
        fresh = self._module.uuid4()
        if (node := active_node()) is None:
            return fresh
        text = node.read("uuid.uuid4", self._reader(), lambda: str(fresh), clock=False)
        return fresh if text == str(fresh) else uuid.UUID(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._module, name)
