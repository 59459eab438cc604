"""Formats a run and its nodes as JSON, for `playhead show` and `playhead replay`."""

from typing import Any

import playhead_semconv as semconv
from playhead.analysis.conversation import plain_output, reasoning
from playhead.cli import terminal
from playhead.dialects.fields import as_object
from playhead.envelope import values
from playhead.envelope.files import FileState
from playhead.envelope.node import CONTEXT, Node
from playhead.envelope.recording import Recording


def describe(recording: Recording, nodes: list[Node] | None = None) -> dict[str, Any]:
    selectors = {node.id: node.selector for node in recording.nodes}
    return {
        "id": recording.id,
        "name": recording.name,
        "status": recording.status,
        "digest": recording.digest,
        "tags": recording.tags,
        "link": recording.link,
        "startup": recording.root.attributes.get(semconv.RUN_STARTUP, ()),
        "gaps": recording.gaps,
        "unsupported": recording.unsupported,
        "signer": recording.signer,
        "origin": recording.origin,
        "derived_from": recording.derived_from,
        "trusted": recording.trusted,
        "foreign": recording.foreign,
        "redacted": recording.redacted_on_receipt,
        "without_content": [node.selector for node in recording.withheld],
        "nodes": [_node(node, selectors) for node in nodes or recording.nodes],
    }


def _file(state: FileState) -> dict[str, Any]:
    stated = state.as_data()
    shown = ("size", "text", "sha256", "withheld", "entries")
    return {"path": state.path, "kind": state.kind} | {k: stated[k] for k in shown if k in stated}


def _node(node: Node, selectors: dict[str, str]) -> dict[str, Any]:
    error = node.error_data
    return {
        "selector": node.selector,
        "parent": selectors.get(node.parent_id or ""),
        "kind": node.kind,
        "name": node.name,
        "state": node.state,
        "source": node.source,
        "partial": node.partial,
        "late": node.late,
        "inherited": bool(node.attributes.get(semconv.NODE_INHERITED)),
        "site": node.site,
        "started": terminal.timestamp(node.start_ns),
        "ended": terminal.timestamp(node.end_ns),
        "input": values.plain(node.arguments_data),
        "context": values.plain(as_object(node.input_data).get(CONTEXT, {})),
        "output": plain_output(node),
        "error": error and {key: error.get(key) for key in ("type", "message", "traceback")},
        "reasoning": reasoning(node),
        "notes": [
            {"name": each.name, "value": values.plain(each.data), "site": each.site}
            for each in node.remarks
            if each.kind == "note"
        ],
        "checks": [
            {"name": each.name, "passed": each.data, "site": each.site}
            for each in node.remarks
            if each.kind == "check"
        ],
        "files": [_file(each) for each in node.files],
        "variables": dict(node.variables),
        "printed": "".join(each.text for each in node.printed),
        "entropy": [
            {"source": draws.source, "function": draws.function, "values": draws.values}
            for draws in node.entropy
        ],
        "attributes": values.plain(values.encode(dict(node.attributes))),
    }
