"""`playhead show`."""

from __future__ import annotations

from typing import Annotated, Any

import typer

from playhead.analysis.conversation import reasoning
from playhead.cli import terminal, tree
from playhead.cli.terminal import Json, Log, Run
from playhead.envelope import values
from playhead.envelope.node import Node
from playhead.envelope.recording import Recording
from playhead.envelope.selectors import Selector
from playhead.runtime.sources import load


def show(
    run: Run,
    selector: Annotated[
        str | None,
        typer.Argument(metavar="[SELECTOR]", help="Show these nodes in full, as in tool:refund#1."),
    ] = None,
    log: Log = None,
    as_json: Json = False,
) -> None:
    """Show a run as a tree, or some of its nodes in full."""
    recording = load(run, log=log)
    nodes = Selector.parse(selector).require(recording.nodes, "show") if selector else None
    if as_json or nodes:
        described = describe(recording, nodes)
        terminal.print_json(described if as_json else described["nodes"])
    else:
        console = terminal.console()
        for line in tree.lines(recording):
            console.print(line, no_wrap=True, overflow="ellipsis")


def describe(recording: Recording, nodes: list[Node] | None = None) -> dict[str, Any]:
    selectors = {node.id: node.selector for node in recording.nodes}
    return {
        "id": recording.id,
        "name": recording.name,
        "status": recording.status,
        "digest": recording.digest,
        "tags": recording.tags,
        "link": recording.link,
        "gaps": recording.gaps,
        "signer": recording.signer,
        "trusted": recording.trusted,
        "nodes": [_node(node, selectors) for node in nodes or recording.nodes],
    }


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
        "site": node.site,
        "started": terminal.timestamp(node.start_ns),
        "ended": terminal.timestamp(node.end_ns),
        "input": values.plain(node.input_data),
        "output": tree.plain_output(node),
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
        "entropy": [
            {"source": draws.source, "function": draws.function, "values": draws.values}
            for draws in node.entropy
        ],
        "attributes": values.plain(values.encode(dict(node.attributes))),
    }
