"""`playhead show`."""

from __future__ import annotations

from typing import Annotated, Any

import typer

from playhead.analysis.conversation import reasoning
from playhead.analysis.links.provenance import provenance_of
from playhead.cli import provenance, terminal, tree
from playhead.cli.options import Json, Logs, Run
from playhead.dialects.fields import as_object
from playhead.envelope import values
from playhead.envelope.files import FileState
from playhead.envelope.node import CONTEXT, Node
from playhead.envelope.recording import Recording
from playhead.envelope.selectors import Selector
from playhead.runtime.sources.load import load
from playhead_exporter.log import ErasedRunError


def show(
    run: Run,
    selector: Annotated[
        str | None,
        typer.Argument(metavar="[SELECTOR]", help="Print these nodes' envelopes, as JSON."),
    ] = None,
    with_provenance: Annotated[
        bool,
        typer.Option(
            "--provenance",
            help="Lead from the output, or from SELECTOR, back to the results that fed it.",
        ),
    ] = False,
    log: Logs = None,
    as_json: Json = False,
) -> None:
    """Print a run as a tree of nodes, or some nodes with their whole envelopes.

    A node's envelope is its exact input, its output or error, and its attributes.
    """
    try:
        recording = load(run, log=log)
    except ErasedRunError as erased:
        if selector or with_provenance:
            raise
        _show_erased(erased, as_json)
        return
    nodes = Selector.parse(selector).require(recording.nodes, "show") if selector else None
    if with_provenance:
        _show_provenance(recording, nodes, as_json)
    elif as_json or nodes:
        described = describe(recording, nodes)
        terminal.print_json(described if as_json else described["nodes"])
    else:
        console = terminal.console()
        for line in tree.lines(recording):
            console.print(line, no_wrap=True, overflow="ellipsis")


def _show_erased(erased: ErasedRunError, as_json: bool) -> None:
    if as_json:
        described = {"id": erased.run_id, "name": "", "status": "erased", "digest": None}
        terminal.print_json(
            {**described, "erased": terminal.timestamp(erased.time_ns), "nodes": []}
        )
    else:
        print(erased)


def _show_provenance(recording: Recording, nodes: list[Node] | None, as_json: bool) -> None:
    traced = [provenance_of(recording, node) for node in nodes or [recording.root]]
    if as_json:
        found = [provenance.as_json(each) for each in traced]
        terminal.print_json({**describe(recording, nodes), "provenance": found})
    else:
        print("\n".join(line for each in traced for line in provenance.lines(each)))


def describe(recording: Recording, nodes: list[Node] | None = None) -> dict[str, Any]:
    """Return a recording as JSON data, with all of its nodes or just `nodes`."""
    selectors = {node.id: node.selector for node in recording.nodes}
    return {
        "id": recording.id,
        "name": recording.name,
        "status": recording.status,
        "digest": recording.digest,
        "tags": recording.tags,
        "link": recording.link,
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
    return {
        key: stated[key]
        for key in ("size", "text", "sha256", "withheld", "entries")
        if key in stated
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
        "input": values.plain(node.arguments_data),
        "context": values.plain(as_object(node.input_data).get(CONTEXT, {})),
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
        "files": [{"path": each.path, "kind": each.kind} | _file(each) for each in node.files],
        "variables": dict(node.variables),
        "printed": "".join(each.text for each in node.printed),
        "entropy": [
            {"source": draws.source, "function": draws.function, "values": draws.values}
            for draws in node.entropy
        ],
        "attributes": values.plain(values.encode(dict(node.attributes))),
    }
