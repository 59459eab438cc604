"""`botocore`'s requests are urllib3's. This keeps the idempotency tokens that it puts into them."""

from __future__ import annotations

import uuid
from types import ModuleType
from typing import Any

import wrapt

from playhead.boundary.patching import Patches
from playhead.boundary.scope import active_node


def install(patches: Patches, _: ModuleType) -> None:
    # Each session holds the handler itself, so it is the handler's source of UUIDs that changes.
    def replace(handlers: ModuleType) -> None:
        if patches.active:
            patches.replace(handlers, "uuid", _Uuids())

    wrapt.register_post_import_hook(replace, "botocore.handlers")


class _Uuids:
    def uuid4(self) -> uuid.UUID:
        fresh = uuid.uuid4()
        if (node := active_node()) is None:
            return fresh
        text = node.read("uuid.uuid4", "botocore:idempotency", lambda: str(fresh), clock=False)
        return uuid.UUID(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(uuid, name)
