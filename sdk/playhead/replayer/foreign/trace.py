"""Builds a recording from the foreign spans of one trace, with a node for each span."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import playhead_semconv as semconv
from playhead.dialects.fields import Object, as_text
from playhead.envelope import values
from playhead.envelope.node import Kind, Node
from playhead.envelope.recording import FOREIGN_ROOT, Recording
from playhead.envelope.values import Json
from playhead.replayer.foreign.conventions.span import Span, parse_if_number
from playhead.replayer.foreign.conventions.table import CONVENTIONS, SCOPE
from playhead_exporter.otlp import SpanData, SpanKind, StatusCode, storable

_TEXT_ATTRIBUTES = (semconv.URL_FULL, semconv.SERVER_ADDRESS)
_QUOTED = re.compile(r"""'[^'\\]*'|"[^"\\]*"|-?\d{1,18}""")
_NAMED = re.compile(r"<class '([\w.<>]+)'>|([\w.<>]+)")


def read_trace(
    run_id: str, spans: Iterable[SpanData], gaps: Iterable[str], signer: str | None
) -> Recording:
    by_id = {span.span_id: span for span in spans}
    tops = _top_spans(by_id)
    # If one span is above all others, it is the root. Otherwise a root is made for them.
    is_synthetic = len(tops) != 1
    root_id = _unused_id(by_id) if is_synthetic else next(iter(tops))
    nodes = [
        _node(span, root_id if span.span_id in tops else span.parent_span_id, root_id)
        for span in by_id.values()
    ]
    if is_synthetic:
        failed = any(node.failed for node in nodes if node.id in tops)
        root = _synthetic_root(nodes, root_id)
    else:
        nodes.remove(root := next(node for node in nodes if node.id == root_id))
        failed = root.failed
    own = {
        semconv.RUN_ROOT: FOREIGN_ROOT,
        semconv.RUN_STATUS: "error" if failed else "ok",
        semconv.RUN_NODE_COUNT: len(nodes) + 1,
    }
    root = replace(root, parent_id=None, attributes={**root.attributes, **own})
    # A parent and its child may start on the same tick of a coarse clock.
    tree = Recording(run_id, (root, *sorted(nodes, key=lambda node: node.start_ns)))
    return Recording.of(run_id, tree.subtree(root), gaps, signer)


def _top_spans(by_id: dict[str, SpanData]) -> set[str]:
    """Return the ids of the spans whose parent is missing, and of one span in each cycle."""
    tops: set[str] = set()
    settled: set[str] = set()
    for span in by_id.values():
        climbed: set[str] = set()
        while span.span_id not in settled:
            climbed.add(span.span_id)
            parent = by_id.get(span.parent_span_id or "")
            if parent is None or parent.span_id in climbed:
                tops.add(span.span_id)
                break
            span = parent
        settled |= climbed
    return tops


def _unused_id(by_id: dict[str, SpanData]) -> str:
    ids = (f"{2**64 - count:016x}" for count in range(1, len(by_id) + 2))
    return next(each for each in ids if each not in by_id)


def _synthetic_root(nodes: list[Node], root_id: str) -> Node:
    return Node(
        id=root_id,
        parent_id=None,
        kind="agent",
        name="(trace)",
        state="returned",
        input_data={},
        trace_id=nodes[0].trace_id,
        start_ns=min(node.start_ns for node in nodes),
        end_ns=max(node.end_ns or 0 for node in nodes),
    )


def _node(data: SpanData, parent_id: str | None, root_id: str) -> Node:
    # Playhead trusts attributes with its own prefix, so a foreign span may not bring any.
    attributes = {
        key: found
        for key, found in data.attributes.items()
        if not key.startswith("playhead.") or key == semconv.REDACTED
    }
    span = Span(data.name, data.scope_name, attributes, data.events)
    readings = [each.read(span) for each in CONVENTIONS if each.recognises(span)]
    kind = next((each.kind for each in readings if each.kind), None)
    kind = kind or _general_kind(data, data.span_id == root_id)
    inputs: Object = {}
    outputs: Object = {}
    metadata: dict[str, Any] = {}
    for reading in reversed([each for each in readings if each.kind in (kind, None)]):
        inputs |= reading.input
        outputs |= reading.output
        metadata |= {k: v for k, v in reading.attributes.items() if v not in (None, "")}
    name = next((each.name for each in readings if each.name and each.kind == kind), "")
    kept = (side for side, found in (("input", inputs), ("output", outputs)) if found)
    own = {
        SCOPE: data.scope_name,
        semconv.FOREIGN_CUT: tuple(dict.fromkeys(span.cut)),
        semconv.FOREIGN_KEPT: tuple(kept),
    }
    if kind == "llm":
        name, own[semconv.GEN_AI_REQUEST_MODEL] = name or "chat", inputs.get("model", "")
        payloads = _without_value(inputs), _without_value(outputs) or None
    else:
        payloads = inputs.get("value", {}), outputs.get("value")
    own = {key: found for key, found in own.items() if found}
    error = _error_of(data)
    return Node(
        id=data.span_id,
        parent_id=parent_id,
        kind=kind,
        name=storable(name or data.name or "(unnamed)"),
        state="raised" if error else "returned",
        input_data=values.encode(payloads[0]),
        output_data=values.encode(payloads[1]),
        error_data=error,
        attributes=_with_expected_types(metadata | attributes | own),
        trace_id=data.trace_id,
        span_parent_id=data.parent_span_id,
        start_ns=data.start_ns,
        end_ns=max(data.end_ns, data.start_ns),
    )


def _without_value(payload: Object) -> Object:
    return {key: part for key, part in payload.items() if key != "value"}


def _general_kind(span: SpanData, is_root: bool) -> Kind:
    is_request = span.attributes.keys() & {semconv.HTTP_REQUEST_METHOD, "http.method"}
    if is_request and span.kind == SpanKind.CLIENT:
        return "http"
    return "agent" if is_root else "step"


def _with_expected_types(attributes: dict[str, Any]) -> dict[str, Any]:
    """Convert the attributes that Playhead computes with to the types that it expects."""
    for key in list(attributes):
        if key == semconv.HTTP_RESPONSE_STATUS_CODE or key.startswith("gen_ai.usage."):
            attributes[key] = parse_if_number(attributes[key])
            if key == semconv.HTTP_RESPONSE_STATUS_CODE and not isinstance(attributes[key], int):
                del attributes[key]
        elif key in _TEXT_ATTRIBUTES:
            attributes[key] = str(attributes[key])
    return attributes


def _error_of(span: SpanData) -> Json:
    """Return the span's error in the form of a recorded exception, or None if it has none."""
    stated = as_text(span.attributes.get(semconv.ERROR_TYPE))
    if span.status_code != StatusCode.ERROR and not stated:
        return None
    event = next((e.attributes for e in reversed(span.events) if e.name == "exception"), {})
    found = _NAMED.fullmatch(as_text(event.get("exception.type")) or stated)
    full_name = (found[1] or found[2]) if found else "Exception"
    module, _, name = full_name.rpartition(".")
    message = as_text(event.get("exception.message")) or span.status_message
    message = message.removeprefix(f"{name}: ")
    argument: Json = message
    if name == "KeyError" and _QUOTED.fullmatch(message):
        try:
            argument = ast.literal_eval(message)  # Its message is the `repr` of its key.
        except (SyntaxError, ValueError):
            pass
    return {
        "type": full_name,
        "message": message,
        "traceback": as_text(event.get("exception.stacktrace")),
        "value": {
            "$type": "exception",
            "class": name,
            "$aside": {"module": module or "builtins"},
            "args": [argument] if message else [],
        },
    }
