"""Hides a replay's divergence from LangChain's error callbacks: it is not the program's error."""

from __future__ import annotations

from types import ModuleType
from typing import Any

from playhead.boundary.crash_reports import has_diverged
from playhead.integrations import Patches


def install(patches: Patches, module: ModuleType) -> None:
    def handle(original: Any, handlers: Any, event_name: str, /, *args: Any, **kwargs: Any) -> Any:
        if event_name.endswith("_error") and has_diverged():
            handlers = []
        return original(handlers, event_name, *args, **kwargs)

    for name in ("handle_event", "ahandle_event"):
        patches.around(module, name)(handle)
