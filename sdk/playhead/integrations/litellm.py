"""litellm makes some calls from a Rust client, which no hook sees and the guard would miss."""

from __future__ import annotations

from types import ModuleType
from typing import Any

from playhead.boundary.patching import Patches
from playhead.boundary.scope import active

# The Rust side works out the real host, so `allow_hosts=` knows all such calls by this name.
_HOST = "litellm-native"
_LOCAL_ROUTES = ("token_counter", "tokenizer")


def install(patches: Patches, runtime: ModuleType) -> None:
    def attempt(original: Any, **given: Any) -> Any:
        leaves = given["native_call"] is not None and given["context"].route not in _LOCAL_ROUTES
        if leaves and (scope := active()) is not None:
            scope.check_network(_HOST, None)
        return original(**given)

    for name in ("attempt", "aattempt"):
        patches.around(runtime, name)(attempt)
