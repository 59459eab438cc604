"""Readers for the JSON formats of spans: OTLP, and the downloads of tracing backends.

`source_of` picks the reader for a document. Read `fields`, which they share, and then `otlp_json`.
A new format is one module and one row of `SOURCES`.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from playhead_exporter.otlp.sources import console, jaeger, langfuse, otlp_json, phoenix, tempo
from playhead_exporter.otlp.sources.fields import Object, Warn
from playhead_exporter.otlp.spans import SpanData


@dataclass(frozen=True, slots=True)
class Source:
    """One format. `matches` recognises a parsed document, and `read` yields its spans.

    `marker` is a pattern found near the start of such a file, to tell it from others in a folder.
    """

    name: str
    marker: str
    matches: Callable[[Object], bool]
    read: Callable[[Object, Warn], Iterator[SpanData]]

    def spans(self, document: Any, warn: Warn) -> Iterator[SpanData]:
        """Call `read`, raising ValueError if it fails on a document of the wrong shape."""
        try:
            yield from self.read(document, warn)
        except RecursionError:
            raise ValueError("a value is nested too deeply") from None
        except (AttributeError, TypeError, LookupError, ArithmeticError) as error:
            raise ValueError(f"a part does not have {self.name}'s shape") from error


SOURCES = (
    Source("OTLP", otlp_json.MARKER, otlp_json.matches, otlp_json.read),
    Source("Tempo", tempo.MARKER, tempo.matches, tempo.read),
    Source("Jaeger", jaeger.MARKER, jaeger.matches, jaeger.read),
    Source("Phoenix", phoenix.MARKER, phoenix.matches, phoenix.read),
    Source("Langfuse", langfuse.MARKER, langfuse.matches, langfuse.read),
    Source("ConsoleSpanExporter", console.MARKER, console.matches, console.read),
)


def source_of(document: Any) -> Source | None:
    if not isinstance(document, dict):
        return None
    return next((source for source in SOURCES if source.matches(document)), None)


def has_marker(text: str) -> bool:
    return any(re.search(source.marker, text) for source in SOURCES)
