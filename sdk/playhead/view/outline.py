"""A run as the page lists it, and as the rows of its timeline."""

from __future__ import annotations

import json
from typing import Any

import playhead_semconv as semconv
from playhead.analysis.conversation import model_calls
from playhead.envelope import values
from playhead.envelope.node import Node
from playhead.envelope.recording import Recording
from playhead_exporter.log import RunSummary

_HINT = 120


def listed(key: str, run: RunSummary) -> dict[str, Any]:
    return {
        "key": key,
        "id": run.id,
        "name": run.name,
        "status": run.status,
        "started": run.started_ns // 10**6,
        "took": (run.ended_ns - run.started_ns) // 1000 if run.ended_ns else None,
        "count": run.node_count,
        "tags": values.plain(values.encode(run.tags)),
    }


def outline(recording: Recording) -> dict[str, Any]:
    """Nodes are in order of starting. Their times are microseconds since the first began."""
    stated = recording.root.attributes
    zero = min((node.start_ns for node in recording.nodes if node.start_ns), default=0)
    used = [_tokens(node) for node in model_calls(recording)]
    return {
        "digest": recording.digest,
        "build": stated.get(semconv.RUN_BUILD_ID),
        "link": recording.link,
        "gaps": recording.gaps,
        "foreign": recording.foreign,
        "replayed": any(node.source != "recorded" for node in recording.nodes),
        "redacted": recording.redacted_on_receipt,
        "withheld": len(recording.withheld),
        "unfinished": [node.selector for node in recording.unfinished],
        "tokens": sum(filter(None, used)),
        "nodes": [_row(node, zero) for node in recording.nodes],
    }


def _row(node: Node, zero: int) -> dict[str, Any]:
    flags = {
        "unfinished": node.state == "open",
        "cancelled": node.state == "cancelled",
        "error": node.failed and node.state != "cancelled",
        "failed check": not all(passed for _, passed in node.checks),
        "partial": node.partial,
        "late": node.late,
        "cut": node.cut,
    }
    return {
        "id": node.id,
        "parent": node.parent_id,
        "selector": node.selector,
        "kind": node.kind,
        "name": node.name,
        "hint": _hint(node)[:_HINT],
        "source": node.source,
        "flags": [name for name, holds in flags.items() if holds],
        "start": max(node.start_ns - zero, 0) // 1000,
        "took": max(node.end_ns - node.start_ns, 0) // 1000 if node.end_ns else None,
    }


def _hint(node: Node) -> str:
    """What tells a node from others of its name."""
    if node.kind == "llm":
        return str(node.attributes.get(semconv.GEN_AI_REQUEST_MODEL, ""))
    if node.shape == "exchange":
        return str(node.attributes.get(semconv.HTTP_RESPONSE_STATUS_CODE, ""))
    given = values.plain(node.input_data)
    arguments = given.values() if isinstance(given, dict) else [given]
    brief = (each for each in arguments if isinstance(each, str | float) or _is_small(each))
    return ", ".join(x[:_HINT] if isinstance(x, str) else json.dumps(x) for x in brief)


def _is_small(value: object) -> bool:
    return isinstance(value, int) and value.bit_length() < _HINT


def _tokens(node: Node) -> int:
    names = semconv.GEN_AI_USAGE_INPUT_TOKENS, semconv.GEN_AI_USAGE_OUTPUT_TOKENS
    return sum(count for name in names if isinstance(count := node.attributes.get(name), int))
