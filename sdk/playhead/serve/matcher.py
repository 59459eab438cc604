"""Matches requests that come over the network to a recording's calls of its model providers.

A server sees neither the tree of calls nor the provider's address. So the recorded calls are put
under one parent, the base URL is removed from recorded and new requests, and `TreeMatcher` matches.
"""

from __future__ import annotations

import re
from dataclasses import replace
from urllib.parse import urlsplit

import playhead_semconv as semconv
from playhead import dialects
from playhead.envelope.digest import fingerprint
from playhead.envelope.node import Kind, Node
from playhead.envelope.recording import Recording
from playhead.envelope.values import Json
from playhead.recorder.capture.input import CapturedCall
from playhead.replayer.divergence import Finding
from playhead.replayer.foreign.request_match import whole_numbers
from playhead.replayer.matching.call_matcher import Choice, IncomingCall
from playhead.replayer.matching.context import build_context
from playhead.replayer.matching.pseudonym_bindings import PseudonymBindings
from playhead.replayer.matching.tree_matcher import TreeMatcher
from playhead.replayer.options import Options
from playhead_exporter.errors import PlayheadError

_BASE = re.compile(r"^.*?(?:/v\d+(?:(?:alpha|beta)\d*)?)+(?=/)")
# No recorded node is in this lane, so of equal calls the earliest is taken.
_LANE = "network"


class ProviderCalls:
    """The `CallMatcher` for a run's model calls, and its other requests to the same hosts."""

    def __init__(self, recording: Recording, options: Options, bindings: PseudonymBindings) -> None:
        self._root = replace(recording.root, id="endpoint", kind="agent", shape="value")
        self._nodes = [self._as_sibling(node) for node in _provider_calls(recording)]
        flat = Recording(recording.id, (self._root, *self._nodes))
        context = build_context(recording, options, bindings, flat)
        self._used, self._ignored = context.index.used, context.ignore.ignored_ids
        tops = [node for node in recording.nodes if node.id in self._ignored]
        self._ignored.update(each.id for node in tops for each in recording.subtree(node))
        self._matcher = TreeMatcher(context)
        self.changes, self.unchecked = self._matcher.changes, self._matcher.unchecked

    def choose(self, incoming: IncomingCall) -> Choice | Finding:
        call = incoming.captured
        kind, name, data = _portable(call, call.data)
        call = CapturedCall(kind, name, data, fingerprint(data), call.attributes)
        parent = Choice(self._root, "recorded", call)
        choice = self._matcher.choose(IncomingCall(call, parent, _LANE))
        if isinstance(choice, Choice) and choice.recorded is not None:
            self._used.add(choice.recorded.id)
        return choice

    def unused(self) -> list[Node]:
        """Return the recorded model calls that were never requested. Other HTTP is optional."""
        done = self._used | self._ignored
        return [node for node in self._nodes if node.kind == "llm" and node.id not in done]

    def _as_sibling(self, node: Node) -> Node:
        kind, name, data = _portable(node, node.input_data)
        return replace(node, parent_id=self._root.id, kind=kind, name=name, input_data=data)


def _provider_calls(recording: Recording) -> list[Node]:
    exchanges = [node for node in recording.nodes if node.shape == "exchange"]
    providers = {_address(node) for node in exchanges if semconv.DIALECT in node.attributes}
    if not providers:
        raise PlayheadError(
            f"Run {recording.id[:12]} ({recording.name}) made no model call over HTTP, so there is "
            "nothing to serve. `playhead show` lists its calls, and `playhead replay` replays them."
        )
    return [node for node in exchanges if _address(node) in providers]


def _address(node: Node) -> tuple[object, object]:
    return node.attributes.get(semconv.SERVER_ADDRESS), node.attributes.get(semconv.SERVER_PORT)


def _portable(call: Node | CapturedCall, data: Json) -> tuple[Kind, str, Json]:
    """Return a request's kind, name and input, without what varies by client or base URL."""
    given = data if isinstance(data, dict) else {}
    # JavaScript and Go write 1.0 as 1 in JSON.
    body, query = whole_numbers(given.get("body")), given.get("query")
    if isinstance(query, dict):
        query = {key: value for key, value in query.items() if key != "key"}  # Gemini's API key
    common = {"method": given.get("method"), "query": query}
    if dialect := dialects.by_name(call.attributes.get(semconv.DIALECT) or ""):
        path = dialects.strip_base_path(dialect, str(given.get("path", "")), body)
        if isinstance(body, dict) and body.get("stream") is False:
            del body["stream"]
        return "llm", call.name, {**common, "path": path, "body": body}
    path = _BASE.sub("", urlsplit(str(given.get("url", ""))).path)
    return "http", f"{common['method']} {path}", {**common, "path": path, "body": body}
