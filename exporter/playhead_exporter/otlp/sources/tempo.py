"""Reads Tempo's response for a trace: OTLP/JSON with other key names, and base64 or hex ids."""

from collections.abc import Iterator

from playhead_exporter.otlp.sources import otlp_json
from playhead_exporter.otlp.sources.fields import Object, Warn, items, string
from playhead_exporter.otlp.spans import SpanData

MARKER = r'"batches"\s*:\s*\[\s*\{\s*"(resource|scopeSpans|instrumentationLibrarySpans)"'


def matches(document: Object) -> bool:
    trace = _trace(document)
    if not isinstance(batches := trace.get("batches"), list):
        return "resourceSpans" in trace
    keys = {"resource", "scopeSpans", "instrumentationLibrarySpans"}
    return all(isinstance(batch, dict) and keys & batch.keys() for batch in batches[:1])


def read(document: Object, warn: Warn) -> Iterator[SpanData]:
    if str(document.get("status")).upper() == "PARTIAL":
        reason = string(document, "message") or "no reason given"
        warn(f"Tempo returned only part of this trace ({reason[:200]!r}).")
    trace = _trace(document)
    return otlp_json.read_resources(items(trace, "batches") or items(trace, "resourceSpans"))


def _trace(document: Object) -> Object:
    return trace if isinstance(trace := document.get("trace"), dict) else document
