"""Reads Langfuse's download of a trace, and the traces and observations of its API."""

import hashlib
import re
from collections.abc import Iterator
from typing import Any

import playhead_semconv as semconv
from playhead_exporter.otlp.sources import fields, langfuse_conventions, retyping
from playhead_exporter.otlp.sources.fields import SPAN, TRACE, Object, Warn, get, items, string
from playhead_exporter.otlp.spans import SpanData, StatusCode

MARKER = r'"(parentObservationId|bookmarked|htmlPath)"\s*:|"trace"\s*:\s*\{\s*"id"|"observations"'

_OMITS_CONTENT_FROM = 350
# Each field of an observation, under the name that Langfuse's own SDK sends it by.
_OWN_NAMES = {
    "model": "model.name",
    "modelParameters": "model.parameters",
    "input": "input",
    "output": "output",
    "usageDetails": "usage_details",
    "costDetails": "cost_details",
    "completionStartTime": "completion_start_time",
    "level": "level",
}


def matches(document: Object) -> bool:
    row = fields.first_row(document)
    trace = row.get("trace", row)
    if isinstance(trace, dict) and "id" in trace:
        is_trace = "trace" in row or "timestamp" in row
        return (is_trace and "observations" in row.keys() | trace.keys()) or _is_observation(row)
    return False


def read(document: Object, warn: Warn) -> Iterator[SpanData]:
    for row in fields.rows(document):
        if _is_observation(row):
            yield _span(row, {})
            continue
        trace = row.get("trace", row)
        # A download lists them twice, and the copies inside the trace have no content.
        observations = items(row, "observations") or items(trace, "observations")
        if any(isinstance(each, str) for each in observations):
            raise ValueError("a trace lists only the ids of its observations; download it whole")
        if _lacks_content(observations):
            warn(
                "no observation has an input or an output, so there is nothing to replay. "
                f"Langfuse leaves them out of a download from {_OMITS_CONTENT_FROM} observations "
                "up; its API has them, at /api/public/traces/ID."
            )
        alone = {**trace, "type": "SPAN", "startTime": trace.get("timestamp")}
        for observation in observations or [alone]:
            yield _span(observation, trace)


def _is_observation(row: Object) -> bool:
    return "type" in row and bool(get(row, "traceId") and get(row, "startTime"))


def _lacks_content(observations: list[Object]) -> bool:
    if any(each.get(key) is not None for each in observations for key in ("input", "output")):
        return False
    has_model_call = any(each.get("type") == "GENERATION" for each in observations)
    return has_model_call or len(observations) >= _OMITS_CONTENT_FROM


def _span(observation: Object, trace: Object) -> SpanData:
    metadata = _unwrapped(observation.get("metadata"))
    metadata = dict(metadata) if isinstance(metadata, dict) else {}
    # What arrived by OTLP is kept here, without its content, and with every value as a string.
    sent, resource, scope = (
        _take_object(metadata, key) for key in ("attributes", "resourceAttributes", "scope")
    )
    attributes = retyping.with_all_types(fields.plain_attributes(sent))
    observation = observation | {key: _content(observation.get(key)) for key in ("input", "output")}
    if semconv.NODE_KIND in attributes:
        attributes |= langfuse_conventions.content(observation, attributes)
    else:
        derived = langfuse_conventions.attributes(observation, attributes)
        attributes = derived | _own_attributes(observation, metadata, trace) | attributes
    parent = string(observation, "parentObservationId")
    start = fields.iso_time(observation, "startTime")
    failed = observation.get("level") == "ERROR"
    return SpanData(
        trace_id=_id(string(observation, "traceId") or string(trace, "id"), TRACE),
        span_id=_id(string(observation, "id"), SPAN),
        parent_span_id=_id(parent, SPAN) if parent else None,
        name=string(observation, "name"),
        start_ns=start,
        end_ns=fields.iso_time(observation, "endTime") or start,
        attributes=attributes,
        status_code=StatusCode.ERROR if failed else StatusCode.UNSET,
        status_message=string(observation, "statusMessage"),
        resource=retyping.with_all_types(fields.plain_attributes(resource)),
        scope_name=string(scope, "name"),
        scope_version=string(scope, "version"),
    )


def _own_attributes(observation: Object, metadata: Object, trace: Object) -> Object:
    values = {f"observation.{name}": get(observation, key) for key, name in _OWN_NAMES.items()}
    values |= {
        "observation.type": string(observation, "type").lower(),
        "observation.metadata": metadata,
        "observation.id": _if_hashed(string(observation, "id"), SPAN),
        "trace.id": _if_hashed(string(observation, "traceId"), TRACE),
        "trace.name": trace.get("name"),
        "session.id": get(trace, "sessionId"),
        "user.id": get(trace, "userId"),
    }
    return {
        f"langfuse.{name}": retyping.as_text(value)
        for name, value in values.items()
        if value not in (None, {})
    }


def _id(text: str, digits: int) -> str:
    """Convert a Langfuse id, which may be any string, to `digits` hex digits, hashing if needed."""
    if not text:
        raise ValueError("an observation has no id, or names no trace")
    bare = text.replace("-", "").lower()
    if not re.fullmatch("[0-9a-f]+", bare) or len(bare) not in (SPAN, TRACE):
        bare = text
    elif len(bare) == digits:
        return bare
    return hashlib.sha256(bare.encode("utf-8", "surrogatepass")).hexdigest()[:digits]


def _if_hashed(text: str, digits: int) -> str | None:
    return text if text and _id(text, digits) != text.replace("-", "").lower() else None


def _take_object(metadata: Object, key: str) -> Object:
    if isinstance(found := retyping.parsed(metadata.get(key)), dict):
        del metadata[key]
        return found
    return {}


def _unwrapped(value: Any) -> Any:
    return retyping.parsed(retyping.parsed(value))


def _content(value: Any) -> Any:
    # A download may encode JSON text as JSON a second time.
    once = retyping.parsed(value)
    return once if isinstance(once, str) and isinstance(_unwrapped(value), dict | list) else value
