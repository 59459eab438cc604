"""Reads the responses of Phoenix's REST API, from `/spans` and `/spans/otlpv1`."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import playhead_semconv as semconv
from playhead_exporter.otlp.protobuf import MAX_DEPTH
from playhead_exporter.otlp.sources import console, fields, otlp_json, retyping
from playhead_exporter.otlp.sources.fields import SPAN, TRACE, Object, Warn, items, string
from playhead_exporter.otlp.spans import SpanData, StatusCode

MARKER = (
    r'"(span_kind|start_time_unix_nano|string_value)"\s*:|"context"\s*:\s*\{\s*"(trace|span)_id"'
)

_KIND = "openinference.span.kind"
# Phoenix flattens every map. These were sent whole, as maps and lists or as JSON text.
_STRUCTURED = re.compile(
    r"(gen_ai\.(?:(?:input|output)\.messages|system_instructions|retrieval\.documents"
    r"|tool\.(?:definitions|call\.arguments|call\.result)))\.(.+)",
    re.DOTALL,
)
_JSON_TEXT = re.compile(
    r"(metadata|tool\.parameters|llm\.prompt_template\.variables"
    r"|\w+\.\w+\.\d+\.document\.metadata)\.(.+)",
    re.DOTALL,
)
# Phoenix derives OpenInference's attributes from the GenAI ones. Playhead sends none of them.
_DERIVED = re.compile(
    r"(openinference|llm|input|output|tool|agent|embedding|retrieval|reranker|session)\."
)


def matches(document: Object) -> bool:
    span = fields.first_row(document)
    return (
        ("context" in span and "span_kind" in span)
        or ("span_id" in span and "start_time_unix_nano" in span)
        or (document.get("data") == [] and "next_cursor" in document)
    )


def read(document: Object, warn: Warn) -> Iterator[SpanData]:
    if document.get("next_cursor"):
        warn(
            "this is a page of Phoenix's answer, and not the last. A run may lack spans unless "
            "the pages after `next_cursor` are in the same file or folder."
        )
    for row in fields.rows(document):
        span = _span(row) if "context" in row else otlp_json.read_span(row, {}, {})
        yield replace(span, attributes=_as_sent(span.attributes))


def _span(span: Object) -> SpanData:
    attributes = fields.plain_attributes(span.get("attributes"))
    if (kind := string(span, "span_kind")) not in ("", "UNKNOWN"):
        attributes.setdefault(_KIND, kind)
    return SpanData(
        trace_id=fields.hex_id(span["context"], "trace_id", TRACE),
        span_id=fields.hex_id(span["context"], "span_id", SPAN),
        parent_span_id=fields.parent_id(span, "parent_id"),
        name=string(span, "name"),
        start_ns=fields.iso_time(span, "start_time"),
        end_ns=fields.iso_time(span, "end_time"),
        attributes=attributes,
        events=tuple(map(console.event, items(span, "events"))),
        status_code=fields.enum(span.get("status_code"), StatusCode),
        status_message=string(span, "status_message"),
    )


def _as_sent(attributes: Object) -> Object:
    """Undo Phoenix's flattening of maps, and drop the attributes it added to Playhead's spans."""
    if semconv.NODE_KIND in attributes:
        attributes = {key: each for key, each in attributes.items() if not _DERIVED.match(key)}
    sent: Object = {}
    flattened: dict[str, Object] = {}
    for key, value in attributes.items():
        found = _STRUCTURED.fullmatch(key) or _JSON_TEXT.fullmatch(key)
        if found and found[1] not in attributes:
            flattened.setdefault(found[1], {})[found[2]] = value
        else:
            sent[key] = value
    for key, parts in flattened.items():
        whole = _nested(parts)
        sent[key] = whole if key.startswith("gen_ai.") else retyping.as_text(whole)
    return sent


def _nested(flat: Object, depth: int = 0) -> Any:
    if depth > MAX_DEPTH:
        raise ValueError("an attribute is nested too deeply")
    nested: Object = {}
    below: dict[str, Object] = {}
    for key, value in flat.items():
        first, _, rest = key.partition(".")
        if rest and first not in flat:
            below.setdefault(first, {})[rest] = value
        else:
            nested[key] = value
    branches = {key: _nested(parts, depth + 1) for key, parts in below.items()}
    # Only lists of maps are flattened, so a number that holds a plain value is a map's key.
    if not nested and all(key.isdecimal() for key in branches):
        return tuple(branches[key] for key in sorted(branches, key=int))
    return nested | branches
