"""Prepares the nodes of two runs for comparison, without the ids and metadata that always vary."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import playhead_semconv as semconv
from playhead.analysis.diff import noise, replies
from playhead.dialects.partial_json import parse
from playhead.envelope import digest, values
from playhead.envelope.node import CONTEXT, EXECUTING_KINDS, GENERATOR_SHAPES, Node, without_context
from playhead.envelope.recording import FOREIGN_ROOT, Recording
from playhead.envelope.selectors import InvalidSelectorError
from playhead.envelope.values import Json
from playhead.envelope.values.stack import with_headroom
from playhead.recorder.capture.call_context import CLOSURE, SELF
from playhead.replayer.matching.ignore import IgnoreRules
from playhead.replayer.options import Options

NEVER = float("inf")


@dataclass(eq=False)
class DiffCall:
    """A node prepared for comparison: its input and outcome, without generated ids and metadata."""

    node: Node
    inputs: Json
    state: Json
    """The fields of `self` and the closure variables that the called function read."""
    outcome: dict[str, Json]
    raw_reply: Json
    """A model's whole reply, with its metadata."""
    input_hash: bytes
    """A hash of the node's kind, its name and `inputs`."""
    outcome_hash: bytes
    """A hash of `outcome`, without the fields whose names mark them as ids or timings."""
    started: float
    ended: float
    """Like `started`, a position in the run's order of events. `NEVER` if it did not end."""
    lane: str
    parent: DiffCall | None
    children: list[DiffCall] = field(default_factory=list)
    retried: bool = False
    """Whether the call failed, and a later call with the same input succeeded."""

    @property
    def identity(self) -> tuple[str, str]:
        """The kind and name. Two calls with different inputs are paired only if these are equal."""
        return self.node.kind, _name(self.node)

    @property
    def executes(self) -> bool:
        """Whether the program's own code computed the result, as in an agent or step node."""
        if self.node.kind == "llm":
            return any(child.node.kind == "llm" for child in self.children)
        return self.node.kind in EXECUTING_KINDS

    @property
    def failed(self) -> bool:
        erred = self.node.kind == "llm" and semconv.ERROR_TYPE in self.node.attributes
        return (self.node.failed or erred) and not self.abandoned

    @property
    def abandoned(self) -> bool:
        """Whether the call was cancelled, or was still running when its run ended."""
        return self.node.late or self.node.state == "cancelled"

    @property
    def served_by(self) -> dict[str, str]:
        return replies.served_by(self.node, self.raw_reply)

    def lineage(self) -> Iterator[DiffCall]:
        """Yield this call and then its ancestors."""
        call: DiffCall | None = self
        while call:
            yield call
            call = call.parent


def read_both(
    a: Recording, b: Recording, tops: tuple[Node, Node], ignore: Sequence[str]
) -> tuple[list[DiffCall], list[DiffCall], list[str]]:
    """Return A's calls, B's calls, and the entries of `ignore` that match nothing.

    `tops` holds, for each run, the root of the subtree to compare.
    """
    runs = (a, b)
    by_node = [
        {node.id: replies.read(node, run.foreign) for node in run.nodes if node.kind == "llm"}
        for run in runs
    ]
    ids = [{k: v for reply in each.values() for k, v in reply.ids.items()} for each in by_node]
    rules = _ignore_rules(runs, ignore)
    # One run's generated id may be a constant in the other, so replace both runs' ids in both.
    read = partial(_read_calls, has_context=min(a.format, b.format) > 1)
    first = read(a, tops[0], by_node[0], noise.Scrubber(ids[1] | ids[0]), rules[0])
    second = read(b, tops[1], by_node[1], noise.Scrubber(ids[0] | ids[1]), rules[1])
    nodes = [_parsed(node, {}) for run in runs for node in run.nodes] if ignore else []
    return first, second, list(dict.fromkeys(e for r in rules for e in r.unused_entries(nodes)))


def _ignore_rules(runs: Sequence[Recording], ignore: Sequence[str]) -> list[IgnoreRules]:
    """Return each run's ignore rules. A selector is valid if it matches in either run."""
    valid: list[list[str]] = [[] for _ in runs]
    for entry in ignore:
        refusals = []
        for run, entries in zip(runs, valid, strict=True):
            try:
                IgnoreRules(run, Options(ignore=(entry,), as_flags=True))
                entries.append(entry)
            except InvalidSelectorError as refusal:
                refusals.append(refusal)
        if len(refusals) == len(runs):
            raise refusals[0]
    return [
        IgnoreRules(run, Options(ignore=tuple(entries), as_flags=True))
        for run, entries in zip(runs, valid, strict=True)
    ]


def _read_calls(
    run: Recording,
    top: Node,
    by_node: Mapping[str, replies.ModelReply],
    scrub: noise.Scrubber,
    rules: IgnoreRules,
    *,
    has_context: bool,
) -> list[DiffCall]:
    calls: dict[str, DiffCall] = {}
    timed = all(node.start for node in run.nodes)
    for node in run.subtree(top):
        parent = calls.get(node.parent_id or "")
        if node is not top and (parent is None or node.id in rules.ignored_ids):
            continue
        given = rules.input(node.input_data, node.kind, node.name, node)
        given, state = _split_state(given) if has_context else (without_context(given), None)
        inputs = values.comparable(given)
        inputs = with_headroom(scrub, _flatten_request(node, inputs, run.foreign))
        outcome = rules.outcome(_parsed(node, by_node), node)
        outcome = with_headroom(scrub, values.comparable(outcome))
        if node.state == "open" and not node.late:
            outcome = {"unfinished": True}
        is_external = node.kind in ("tool", "retrieval", "http", "process", "db")
        counted = with_headroom(noise.without_bookkeeping, outcome) if is_external else outcome
        if timed and node.start:
            started, ended = node.start.place, node.end.place if node.end else NEVER
        else:
            started, ended = node.start_ns, node.end_ns or NEVER
        # A command or a block has a name that says nothing of what it did.
        labelled = node.attributes.get(semconv.RUN_ROOT) in ("command", "block", FOREIGN_ROOT)
        name = "" if labelled else _name(node)
        calls[node.id] = call = DiffCall(
            node=node,
            inputs=inputs,
            state=state,
            outcome=outcome,
            raw_reply=by_node.get(node.id, replies.NO_REPLY).raw,
            input_hash=digest.fingerprint([node.kind, name, inputs]).hash,
            outcome_hash=digest.fingerprint([node.kind, name if parent else "", counted]).hash,
            started=started,
            ended=ended,
            lane=(parent.lane if parent else "") + node.lane,
            parent=parent,
        )
        if parent:
            parent.children.append(call)
    for call in calls.values():
        _mark_retries(call.children)
    return list(calls.values())


def _split_state(given: Json) -> tuple[Json, Json]:
    """Split an input into the call's arguments, and the `self` and closure state that it read."""
    if type(given) is not dict or type(context := given.get(CONTEXT)) is not dict:
        return given, None
    state = {name: context[name] for name in (SELF, CLOSURE) if name in context}
    rest = {name: part for name, part in context.items() if name not in state}
    return without_context(given) | ({CONTEXT: rest} if rest else {}), state


def _name(node: Node) -> str:
    """Return a node's name, without a request's URL or a query's table: those are input."""
    return node.name.partition(" ")[0] if node.kind in ("http", "db") else node.name


def _flatten_request(node: Node, inputs: Json, foreign: bool) -> Json:
    """Flatten a model request, so that paths in a diff read as `messages[1].content`."""
    if node.kind != "llm" or not isinstance(inputs, dict):
        return inputs
    if foreign and "messages" in inputs and isinstance(inputs.get("request"), dict):
        rest = {key: part for key, part in inputs["request"].items() if key != "messages"}
        return {**inputs, "request": rest}
    body = inputs.get("body")
    if node.shape != "exchange" or not isinstance(body, dict) or body.keys() & inputs.keys():
        return inputs
    return {**{key: part for key, part in inputs.items() if key != "body"}, **body}


def _parsed(node: Node, by_node: Mapping[str, replies.ModelReply]) -> Node:
    """Return a copy of a node whose output is parsed. A model's keeps only what the model wrote."""
    output = node.output_data
    if output is None:
        return node
    if node.id in by_node:
        output = by_node[node.id].answer
        if node.shape == "exchange" and (node.failed or semconv.ERROR_TYPE in node.attributes):
            # Drop the provider's error message, which holds request ids and retry delays.
            status, error = node.output_data["status"], node.attributes.get(semconv.ERROR_TYPE)
            output = {"status": status, "error": error}
    elif node.shape == "exchange":
        parsed = parse(output.get("body") or "")
        if isinstance(parsed, dict | list):
            output = {**output, "body": values.from_json(parsed)}
    if node.shape in GENERATOR_SHAPES and isinstance(output, list):
        output = replies.join_chunks(output)
    return replace(node, output_data=output)


def _mark_retries(siblings: Sequence[DiffCall]) -> None:
    failures: dict[tuple[str, bytes], list[DiffCall]] = {}
    for call in siblings:
        # `wait_for` and thread pools give each attempt a lane of its own.
        key = call.lane.rpartition("#")[0], call.input_hash
        if call.failed:
            failures.setdefault(key, []).append(call)
        elif not call.abandoned:
            for earlier in failures.pop(key, ()):
                earlier.retried = earlier.ended <= call.started
