"""Each node as it is compared: what was asked and what came back, without noise."""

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
from playhead.replayer.matching.ignore import Ignoring
from playhead.replayer.options import Options

NEVER = float("inf")
_NO_REPLY = replies.Reply(None, None, {})


@dataclass(eq=False)
class Call:
    node: Node
    asked: Json
    state: Json
    """The fields of `self` and the closure variables that it read."""
    got: dict[str, Json]
    raw: Json
    """A model's whole reply, with its metadata."""
    question: bytes
    """A hash of the kind, the name and `asked`."""
    answer: bytes
    """A hash of `got`, less the fields that are ids and timings by their names."""
    started: float
    ended: float
    """With `started`: places in the run's order of events."""
    lane: str
    """The task or thread, named from the root down."""
    parent: Call | None
    children: list[Call] = field(default_factory=list)
    retried: bool = False
    """Whether it failed, and a later call that asked the same got through."""

    @property
    def sort(self) -> tuple[str, str]:
        """What two calls must share to be the same call, changed."""
        return self.node.kind, _name(self.node)

    @property
    def executes(self) -> bool:
        """Whether its result is the program's own work."""
        if self.node.kind == "llm":
            return any(child.node.kind == "llm" for child in self.children)
        return self.node.kind in EXECUTING_KINDS

    @property
    def failed(self) -> bool:
        erred = self.node.kind == "llm" and semconv.ERROR_TYPE in self.node.attributes
        return (self.node.failed or erred) and not self.abandoned

    @property
    def abandoned(self) -> bool:
        """Whether the program stopped waiting for it."""
        return self.node.late or self.node.state == "cancelled"

    def lineage(self) -> Iterator[Call]:
        """It and the calls above it."""
        call: Call | None = self
        while call:
            yield call
            call = call.parent


def read_both(
    a: Recording, b: Recording, tops: tuple[Node, Node], ignore: Sequence[str]
) -> tuple[list[Call], list[Call], list[str]]:
    """The calls from each top down, and the entries of `ignore` that lead to nothing."""
    runs = (a, b)
    said = [
        {node.id: replies.read(node, run.foreign) for node in run.nodes if node.kind == "llm"}
        for run in runs
    ]
    ids = [{k: v for reply in each.values() for k, v in reply.ids.items()} for each in said]
    rules = _rules(runs, ignore)
    # An id of one run may be a constant in the other, and must then read the same in both.
    read = partial(_read, has_context=min(a.format, b.format) > 1)
    first = read(a, tops[0], said[0], noise.Scrubber(ids[1] | ids[0]), rules[0])
    second = read(b, tops[1], said[1], noise.Scrubber(ids[0] | ids[1]), rules[1])
    nodes = [_with_output(node, {}) for run in runs for node in run.nodes] if ignore else []
    return first, second, list(dict.fromkeys(e for r in rules for e in r.idle_entries(nodes)))


def _rules(runs: Sequence[Recording], ignore: Sequence[str]) -> list[Ignoring]:
    """A selector need name a node in only one of the runs."""
    fitting: list[list[str]] = [[] for _ in runs]
    for entry in ignore:
        refusals = []
        for run, entries in zip(runs, fitting, strict=True):
            try:
                Ignoring(run, Options(ignore=(entry,), as_flags=True))
                entries.append(entry)
            except InvalidSelectorError as refusal:
                refusals.append(refusal)
        if len(refusals) == len(runs):
            raise refusals[0]
    return [
        Ignoring(run, Options(ignore=tuple(entries), as_flags=True))
        for run, entries in zip(runs, fitting, strict=True)
    ]


def _read(
    run: Recording,
    top: Node,
    said: Mapping[str, replies.Reply],
    scrub: noise.Scrubber,
    rules: Ignoring,
    *,
    has_context: bool,
) -> list[Call]:
    calls: dict[str, Call] = {}
    timed = all(node.start for node in run.nodes)
    for node in run.subtree(top):
        parent = calls.get(node.parent_id or "")
        if node is not top and (parent is None or node.id in rules.left_out):
            continue
        given = rules.input(node.input_data, node.kind, node.name, node)
        given, state = _apart(given) if has_context else (without_context(given), None)
        asked = values.comparable(given)
        asked = with_headroom(scrub, _request(node, asked, run.foreign))
        got = with_headroom(scrub, values.comparable(rules.outcome(_with_output(node, said), node)))
        if node.state == "open" and not node.late:
            got = {"unfinished": True}
        outside = node.kind in ("tool", "retrieval", "http", "process")
        counted = with_headroom(noise.without_bookkeeping, got) if outside else got
        if timed and node.start:
            started, ended = node.start.place, node.end.place if node.end else NEVER
        else:
            started, ended = node.start_ns, node.end_ns or NEVER
        # A command or a block has a name that says nothing of what it did.
        labelled = node.attributes.get(semconv.RUN_ROOT) in ("command", "block", FOREIGN_ROOT)
        name = "" if labelled else _name(node)
        calls[node.id] = call = Call(
            node=node,
            asked=asked,
            state=state,
            got=got,
            raw=said.get(node.id, _NO_REPLY).raw,
            question=digest.fingerprint([node.kind, name, asked]).hash,
            answer=digest.fingerprint([node.kind, name if parent else "", counted]).hash,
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


def _apart(given: Json) -> tuple[Json, Json]:
    """What the program asked for, and the fields of `self` and the closure that the tool read."""
    if type(given) is not dict or type(context := given.get(CONTEXT)) is not dict:
        return given, None
    state = {name: context[name] for name in (SELF, CLOSURE) if name in context}
    rest = {name: part for name, part in context.items() if name not in state}
    return without_context(given) | ({CONTEXT: rest} if rest else {}), state


def _name(node: Node) -> str:
    """An exchange's name repeats its host, which is part of its input."""
    return node.name.partition(" ")[0] if node.kind == "http" else node.name


def _request(node: Node, asked: Json, foreign: bool) -> Json:
    """A model's request reads as its body does: `messages[1].content`."""
    if node.kind != "llm" or not isinstance(asked, dict):
        return asked
    if foreign and "messages" in asked and isinstance(asked.get("request"), dict):
        rest = {key: part for key, part in asked["request"].items() if key != "messages"}
        return {**asked, "request": rest}
    body = asked.get("body")
    if node.shape != "exchange" or not isinstance(body, dict) or body.keys() & asked.keys():
        return asked
    return {**{key: part for key, part in asked.items() if key != "body"}, **body}


def _with_output(node: Node, said: Mapping[str, replies.Reply]) -> Node:
    """The node with the part of its output that counts, parsed."""
    output = node.output_data
    if output is None:
        return node
    if node.id in said:
        output = said[node.id].answer
        if node.shape == "exchange" and (node.failed or semconv.ERROR_TYPE in node.attributes):
            # The message of a provider's error holds ids and times to wait.
            status, error = node.output_data["status"], node.attributes.get(semconv.ERROR_TYPE)
            output = {"status": status, "error": error}
    elif node.shape == "exchange" and isinstance(
        parsed := parse(output.get("body") or ""), dict | list
    ):
        output = {**output, "body": values.from_json(parsed)}
    if node.shape in GENERATOR_SHAPES and isinstance(output, list):
        output = replies.joined(output)
    return replace(node, output_data=output)


def _mark_retries(siblings: Sequence[Call]) -> None:
    failures: dict[tuple[str, bytes], list[Call]] = {}
    for call in siblings:
        # `wait_for` and thread pools give each attempt a lane of its own.
        key = call.lane.rpartition("#")[0], call.question
        if call.failed:
            failures.setdefault(key, []).append(call)
        elif not call.abandoned:
            for earlier in failures.pop(key, ()):
                earlier.retried = earlier.ended <= call.started
