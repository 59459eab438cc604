"""Records botocore's idempotency tokens. Its requests go through the urllib3 hook."""

from __future__ import annotations

import uuid
from types import ModuleType

import wrapt

from playhead.boundary.patches import Patches
from playhead.integrations.base.library_uuids import UuidProxy


def install(patches: Patches, _: ModuleType) -> None:
    # Each session holds its own reference to the handler, so patch the handler's `uuid` module.
    def replace(handlers: ModuleType) -> None:
        if patches.active:
            patches.replace(handlers, "uuid", UuidProxy(uuid, lambda: "botocore:idempotency"))

    wrapt.register_post_import_hook(replace, "botocore.handlers")
