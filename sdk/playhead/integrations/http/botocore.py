"""`botocore`'s requests are urllib3's. This keeps the idempotency tokens that it puts into them."""

from __future__ import annotations

import uuid
from types import ModuleType

import wrapt

from playhead.boundary.patches import Patches
from playhead.integrations.base.library_uuids import ServedUuids


def install(patches: Patches, _: ModuleType) -> None:
    # Each session holds the handler itself, so it is the handler's source of UUIDs that changes.
    def replace(handlers: ModuleType) -> None:
        if patches.active:
            patches.replace(handlers, "uuid", ServedUuids(uuid, lambda: "botocore:idempotency"))

    wrapt.register_post_import_hook(replace, "botocore.handlers")
