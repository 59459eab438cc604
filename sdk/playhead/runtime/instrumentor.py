"""The entry point through which `opentelemetry-instrument` starts Playhead, by duck typing."""

from __future__ import annotations

from typing import Any

from playhead.runtime.api import init


class Instrumentor:
    def instrumentation_dependencies(self) -> tuple[str, ...]:
        return ()

    def instrument(self, **_: Any) -> None:
        init()
