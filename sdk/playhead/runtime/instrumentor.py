"""How `opentelemetry-instrument` finds Playhead. It needs no class of that package."""

from __future__ import annotations

from typing import Any

from playhead.runtime.api import init


class Instrumentor:
    def instrumentation_dependencies(self) -> tuple[str, ...]:
        return ()

    def instrument(self, **_: Any) -> None:
        init()
