"""Hooks what litellm does besides HTTP requests: generating ids, and calling its Rust client."""

from __future__ import annotations

from types import ModuleType
from typing import Any

from playhead.boundary.entropy.readers import litellm_function
from playhead.boundary.patches import Patches
from playhead.boundary.scope import active_scope
from playhead.integrations.base.library_uuids import UuidProxy

# The Rust side works out the real host, so `allow_hosts=` knows all such calls by this name.
_HOST = "litellm-native"
_LOCAL_ROUTES = ("token_counter", "tokenizer")


def install_for_ids(patches: Patches, types: ModuleType) -> None:
    patches.replace(types, "uuid", UuidProxy(types.uuid, litellm_function))


def install_for_native_calls(patches: Patches, runtime: ModuleType) -> None:
    """Apply the replay's network check to litellm's Rust client, which no socket hook sees."""

    def attempt(original: Any, **given: Any) -> Any:
        leaves = given["native_call"] is not None and given["context"].route not in _LOCAL_ROUTES
        if leaves and (scope := active_scope()) is not None:
            scope.check_network(_HOST, None)
        return original(**given)

    for name in ("attempt", "aattempt"):
        patches.around(runtime, name)(attempt)
