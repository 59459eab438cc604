"""Applies `ignore=` and `skip=`, which leave nodes and values out of all comparisons."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass

import playhead_semconv as semconv
from playhead.envelope import digest
from playhead.envelope.node import CONTEXT, KINDS, SINCE_FORMAT_2, Node, without_context
from playhead.envelope.recording import Recording
from playhead.envelope.selectors import Selector
from playhead.envelope.values import Json
from playhead.recorder import skip_rules
from playhead.replayer.options import InvalidOptionError, Options

_STEP = re.compile(r"\[(\d+|\*)\]|\.([^.\[\]]+)")
_HOLDERS = {"llm": "body", "http": "body", "db": "parameters"}
"""For these kinds of node, a path may also begin inside this part of the input."""
_OUTCOMES = ("output", "error", "notes", "checks")
_CONTENTS = ("fields", "extra", "attributes", "items", "value")
"""The keys under which the value codec stores the members of a typed value."""


@dataclass(frozen=True)
class _Rule:
    """One ignored path, and the nodes that it applies to."""

    entry: str
    steps: tuple[str, ...]
    selector: Selector | None
    node_ids: set[str]

    def applies(self, kind: str, name: str, recorded: Node | None) -> bool:
        if self.selector is None:
            return True
        if self.selector.ordinal is None:
            return self.selector.covers(kind, name)
        return recorded is not None and recorded.id in self.node_ids


class IgnoreRules:
    """The parsed entries of `ignore=`, each of which is a selector, a path or `PATH@SELECTOR`."""

    def __init__(self, recording: Recording, options: Options) -> None:
        self._format = recording.format
        self._rules: list[_Rule] = []
        self._selectors: list[Selector] = []
        self.ignored_ids: set[str] = set()
        """The ids of the recorded nodes that are ignored whole, and so need not be used."""
        option = options.spell("ignore")
        for entry in options.ignore:
            # To a recording of format 1, these are arguments like any other.
            is_path = entry in SINCE_FORMAT_2 and recording.format == 1
            if re.split("[:#]", entry)[0] in KINDS and not is_path:
                self._selectors.append(selector := Selector.parse(entry))
                self.ignored_ids.update(n.id for n in selector.require(recording.nodes, option))
                continue
            path, at, where = entry.partition("@")
            scope = Selector.parse(where) if at else None
            named = scope.require(recording.nodes, option) if scope else ()
            self._rules.append(_Rule(entry, _steps(path, option), scope, {n.id for n in named}))
        if recording.root.id in self.ignored_ids:
            raise InvalidOptionError(
                f"{option} names the root, which would leave nothing to compare."
            )
        for node in recording.nodes[1:]:
            url = node.attributes.get(semconv.URL_FULL)
            if url and skip_rules.matches(options.skip, url):
                self.ignored_ids.add(node.id)

    def __bool__(self) -> bool:
        return bool(self._rules or self.ignored_ids)

    @property
    def has_numbered_rules(self) -> bool:
        """Whether any rule is for one numbered node only, as `sent_at@tool:notify#2` is."""
        return any(rule.selector and rule.selector.ordinal for rule in self._rules)

    def unused_entries(self, nodes: Iterable[Node]) -> list[str]:
        """Return the ignored paths that occur in none of these nodes, and may be typos."""
        idle = list(self._rules)
        for node in nodes:
            data = node.input_data
            inner = map(data.get, (*_HOLDERS.values(), CONTEXT)) if isinstance(data, dict) else ()
            values = data, *inner, digest.outcome(node)
            values += ({"stdin": ""},) if node.shape == "process" else ()
            idle = [rule for rule in idle if all(_without(p, rule.steps) == p for p in values)]
        return [rule.entry for rule in idle]

    def covers(self, kind: str, name: str) -> bool:
        """Whether every call of this kind and name is ignored."""
        return any(each.ordinal is None and each.covers(kind, name) for each in self._selectors)

    def input(self, data: Json, kind: str, name: str, recorded: Node | None) -> Json:
        """Return an input without the ignored paths. `recorded` is the call's node, if known."""
        for rule in self._rules:
            if rule.applies(kind, name, recorded):
                data = _without(data, rule.steps)
                if type(data) is dict and CONTEXT in data:
                    data = _without_in_context(data, rule.steps)
                if kind in _HOLDERS:
                    data = _without(data, (_HOLDERS[kind], *rule.steps))
        return data

    def outcome(self, node: Node, recorded: Node | None) -> dict[str, Json]:
        """Return a node's output, error, notes and checks, without the ignored paths."""
        parts = digest.outcome(node)
        for rule in self._rules:
            if rule.applies(node.kind, node.name, recorded) and rule.steps[0] in _OUTCOMES:
                parts = _without(parts, rule.steps)
        # A node whose only note is ignored equals one that made none.
        return {k: v for k, v in parts.items() if k not in ("notes", "checks") or v}

    def digest(self, pairs: Iterable[tuple[Node, Node | None]]) -> str:
        """Return the digest of a run's (node, recorded node) pairs, without what is ignored."""
        leaves = []
        for node, recorded in pairs:
            if recorded.id in self.ignored_ids if recorded else self.covers(node.kind, node.name):
                continue  # Its children then have no parent, and do not count either.
            given = digest.fingerprint(self.input(node.input_data, node.kind, node.name, recorded))
            ended = digest.fingerprint(self.outcome(node, recorded))
            own = digest.own_hash(node.kind, node.name, given.hash, ended.hash)
            leaves.append(digest.NodeHash(node.id, node.parent_id, own))
        return digest.run_digest(leaves, self._format)


def _without_in_context(data: dict[str, Json], steps: tuple[str, ...]) -> Json:
    """Remove a path from an input's `CONTEXT` part, whose keys may be lower case or dotted."""
    context = data[CONTEXT]
    for spelling in (steps, (steps[0], ".".join(steps[1:])), tuple(map(str.lower, steps))):
        context = _without(context, spelling)
    context = {name: members for name, members in context.items() if members != {}}
    return {**data, CONTEXT: context} if context else without_context(data)


def _steps(path: str, option: str) -> tuple[str, ...]:
    spelled = path if path.startswith("[") else f".{path}"
    if _STEP.sub("", spelled):
        raise InvalidOptionError(
            f"{option} takes selectors and paths, such as tool:log, metadata.request_id, "
            f"messages[*].name or sent_at@tool:notify. {path!r} is neither."
        )
    return tuple(index or key for index, key in _STEP.findall(spelled))


def _without(data: Json, steps: tuple[str, ...]) -> Json:
    """Return a copy without the value at a path. A removed item of a list becomes None."""
    step, rest = steps[0], steps[1:]
    if isinstance(data, list):
        return [
            (_without(item, rest) if rest else None) if step in ("*", str(index)) else item
            for index, item in enumerate(data)
        ]
    if not isinstance(data, dict):
        return data
    if "$type" in data:
        return {k: _without(v, steps) if k in _CONTENTS else v for k, v in data.items()}
    if not rest:
        return {key: value for key, value in data.items() if step not in ("*", key)}
    return {k: _without(v, rest) if step in ("*", k) else v for k, v in data.items()}
