"""The entry point through which `opentelemetry-instrument` starts Playhead, by duck typing."""

from typing import Any

from playhead.runtime.api import init


class Instrumentor:
    def instrumentation_dependencies(self) -> tuple[str, ...]:
        return ()

    def instrument(self, **_: Any) -> None:
        init()
