"""The sources of spans in JSON. A new one is one module and one row of `SOURCES`."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from playhead_exporter.otlp.sources import console, jaeger, langfuse, otlp_json, phoenix, tempo
from playhead_exporter.otlp.sources.fields import Object, Warn
from playhead_exporter.otlp.spans import SpanData


@dataclass(frozen=True, slots=True)
class Source:
    name: str
    # A pattern that is found near the start of such a file, to tell it from others in a folder.
    mark: str
    holds: Callable[[Object], bool]
    read: Callable[[Object, Warn], Iterator[SpanData]]

    def spans(self, document: Any, warn: Warn) -> Iterator[SpanData]:
        """Raises ValueError, so a reader may take the shape of its document for granted."""
        try:
            yield from self.read(document, warn)
        except RecursionError:
            raise ValueError("a value is nested too deeply") from None
        except (AttributeError, TypeError, LookupError, ArithmeticError) as error:
            raise ValueError(f"a part does not have {self.name}'s shape") from error


SOURCES = (
    Source("OTLP", otlp_json.MARK, otlp_json.holds, otlp_json.read),
    Source("Tempo", tempo.MARK, tempo.holds, tempo.read),
    Source("Jaeger", jaeger.MARK, jaeger.holds, jaeger.read),
    Source("Phoenix", phoenix.MARK, phoenix.holds, phoenix.read),
    Source("Langfuse", langfuse.MARK, langfuse.holds, langfuse.read),
    Source("ConsoleSpanExporter", console.MARK, console.holds, console.read),
)


def source_of(document: Any) -> Source | None:
    if not isinstance(document, dict):
        return None
    return next((source for source in SOURCES if source.holds(document)), None)


def is_marked(text: str) -> bool:
    return any(re.search(source.mark, text) for source in SOURCES)
