"""Spans as each backend gives them back. `make test-backends` checks against the real ones."""

import json
from datetime import UTC, datetime, timedelta

from playhead_exporter.otlp import SpanKind, StatusCode


def iso(nanoseconds):
    moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=nanoseconds // 1000)
    return moment.isoformat()


def tags(attributes):
    types = {bool: "bool", int: "int64", float: "float64", str: "string"}
    return [
        {"key": key, "type": types[type(value)], "value": value}
        if type(value) in types
        else {"key": key, "type": "string", "value": json.dumps(value, separators=(",", ":"))}
        for key, value in attributes.items()
    ]


def jaeger(spans):
    def reference(kind, trace_id, span_id):
        return {"refType": kind, "traceID": trace_id, "spanID": span_id}

    def one(span):
        added = {"span.kind": SpanKind(span.kind).name.lower(), "otel.scope.name": span.scope_name}
        if span.status_code == StatusCode.ERROR:
            added |= {"otel.status_code": "ERROR", "error": True}
            added |= {"otel.status_description": span.status_message}
        parents = [span.parent_span_id] if span.parent_span_id else []
        return {
            "traceID": span.trace_id,
            "spanID": span.span_id,
            "operationName": span.name,
            "references": [reference("CHILD_OF", span.trace_id, each) for each in parents]
            + [reference("FOLLOWS_FROM", link.trace_id, link.span_id) for link in span.links],
            "startTime": span.start_ns // 1000,
            "duration": (span.end_ns - span.start_ns) // 1000,
            "tags": tags(span.attributes | added),
            "logs": [
                {
                    "timestamp": event.time_ns // 1000,
                    "fields": tags({"event": event.name} | event.attributes),
                }
                for event in span.events
            ],
            "processID": "p1",
        }

    resource = dict(spans[0].resource)
    process = {"serviceName": resource.pop("service.name", ""), "tags": tags(resource)}
    trace = {
        "traceID": spans[0].trace_id,
        "spans": [*map(one, spans)],
        "processes": {"p1": process},
    }
    return {"data": [trace], "total": 0, "errors": None}


def phoenix(spans):
    def one(span):
        return {
            "name": span.name,
            "context": {"trace_id": span.trace_id, "span_id": span.span_id},
            "span_kind": "LLM",
            "parent_id": span.parent_span_id,
            "start_time": iso(span.start_ns),
            "end_time": iso(span.end_ns),
            "status_code": StatusCode(span.status_code).name,
            "status_message": span.status_message,
            "attributes": span.attributes | {"llm.model_name": "derived"},
            "events": [
                {"name": each.name, "timestamp": iso(each.time_ns), "attributes": each.attributes}
                for each in span.events
            ],
        }

    return {"data": [*map(one, spans)], "next_cursor": None}


def langfuse(spans):
    def one(span):
        kept = {
            key: value if isinstance(value, str) else json.dumps(value)
            for key, value in span.attributes.items()
        }
        return {
            "id": span.span_id,
            "traceId": span.trace_id,
            "parentObservationId": span.parent_span_id,
            "type": "SPAN",
            "name": span.name,
            "startTime": iso(span.start_ns),
            "endTime": iso(span.end_ns),
            "input": kept.pop("gen_ai.tool.call.arguments", None),
            "output": kept.pop("gen_ai.tool.call.result", None),
            "metadata": json.dumps({"attributes": kept}),
        }

    return {"trace": {"id": spans[0].trace_id}, "observations": [*map(one, spans)]}
