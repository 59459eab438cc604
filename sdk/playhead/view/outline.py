"""A run's entry in the list, its timeline, and its diff with another, as JSON for the page."""

import json
from typing import Any

import playhead_semconv as semconv
from playhead.analysis.conversation import model_calls
from playhead.analysis.diff import IncomparableError, as_json, compare
from playhead.dialects.fields import as_list
from playhead.envelope import values
from playhead.envelope.node import Node
from playhead.envelope.recording import Recording
from playhead_exporter.log import RunSummary

_MAX_HINT_LENGTH = 120


def list_entry(key: str, run: RunSummary) -> dict[str, Any]:
    return {
        "key": key,
        "id": run.id,
        "name": f"{run.name} (derived)" if run.derived_from else run.name,
        "status": run.status,
        "started": run.started_ns // 10**6,
        "took": (run.ended_ns - run.started_ns) // 1000 if run.ended_ns else None,
        "count": run.node_count,
        "tags": values.plain(values.encode(run.tags)),
    }


def outline(recording: Recording) -> dict[str, Any]:
    """Return a run's summary and a row for each node, with times in microseconds from its start."""
    attributes = recording.root.attributes
    bars = _bars(recording)
    replayed = any(node.source != "recorded" for node in recording.nodes)
    used = [_tokens(node) for node in model_calls(recording)]
    return {
        "digest": recording.digest,
        "build": attributes.get(semconv.RUN_BUILD_ID),
        "link": recording.link,
        "gaps": recording.gaps,
        "foreign": recording.foreign,
        "replayed": replayed,
        # The result of a strict replay is an unsigned run in which every source is `recorded`.
        "sourced": replayed or not (recording.signer or recording.foreign),
        "redacted": recording.redacted_on_receipt,
        "withheld": len(recording.withheld),
        "unfinished": [node.selector for node in recording.unfinished],
        "tokens": sum(filter(None, used)),
        "nodes": [_row(node, *bars[node.id]) for node in recording.nodes],
    }


def _bars(recording: Recording) -> dict[str, tuple[int, int | None]]:
    """Return each node's start and length in nanoseconds. An open node has no length."""
    # Spans of other instrumentation may come from several clocks.
    first = recording.nodes if recording.foreign else [recording.root]
    zero = min((node.start_ns for node in first if node.start_ns), default=0)
    bars: dict[str, tuple[int, int | None]] = {}
    for node in recording.nodes:
        if node.start_ns >= zero:
            bars[node.id] = node.start_ns - zero, _took(node)
        else:
            # In a replay, what is below a stub did not run, and keeps the recording's times.
            bars[node.id] = bars.get(node.parent_id or "", (0, 0))
    return bars


def _took(node: Node) -> int | None:
    return max(node.end_ns - node.start_ns, 0) if node.end_ns else None


def _row(node: Node, start: int, length: int | None) -> dict[str, Any]:
    flags = {
        "unfinished": node.state == "open",
        "cancelled": node.state == "cancelled",
        "error": node.failed and node.state != "cancelled",
        "failed check": not all(passed for _, passed in node.checks),
        "partial": node.partial,
        "late": node.late,
        "inherited": semconv.NODE_INHERITED in node.attributes,
        "cut": node.cut,
    }
    return {
        "id": node.id,
        "parent": node.parent_id,
        "selector": node.selector,
        "kind": node.kind,
        "name": node.name,
        "hint": _hint(node)[:_MAX_HINT_LENGTH],
        "source": node.source,
        "flags": [name for name, holds in flags.items() if holds],
        "start": start // 1000,
        "length": length and length // 1000,
        "took": (took := _took(node)) and took // 1000,
    }


def _hint(node: Node) -> str:
    """Return the label shown beside a node's name: its model, or its scalar arguments."""
    if node.kind == "llm":
        return str(node.attributes.get(semconv.GEN_AI_REQUEST_MODEL, ""))
    if node.shape == "exchange":
        return ""  # Its name has the method and the URL.
    given = values.plain(node.input_data)
    if node.kind == "db" and isinstance(given, dict):
        given = given.get("parameters")  # Its name sums up the statement.
    arguments = given.values() if isinstance(given, dict) else as_list(given) or [given]
    brief = (each for each in arguments if isinstance(each, str | float) or _is_small(each))
    return ", ".join(x[:_MAX_HINT_LENGTH] if isinstance(x, str) else json.dumps(x) for x in brief)


def _is_small(value: object) -> bool:
    return isinstance(value, int) and value.bit_length() < _MAX_HINT_LENGTH


def _tokens(node: Node) -> int:
    names = semconv.GEN_AI_USAGE_INPUT_TOKENS, semconv.GEN_AI_USAGE_OUTPUT_TOKENS
    return sum(count for name in names if isinstance(count := node.attributes.get(name), int))


def comparison(a: Recording, b: Recording) -> dict[str, Any]:
    """Return the diff of two runs, or `{"problem": ...}` if they cannot be compared."""
    try:
        return as_json(compare(a, b))
    except IncomparableError as error:
        return {"problem": str(error)}
