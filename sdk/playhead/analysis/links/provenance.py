"""Leads from an output back to the model calls, tool results and chunks that fed it.

"Fed" means that it was in the prompt. Whether the model made use of it, no recording can show.
"""

from __future__ import annotations

import heapq
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Generic, Literal, TypeVar

import playhead_semconv as semconv
from playhead.analysis.links import normalize, results
from playhead.analysis.links.normalize import Form
from playhead.analysis.links.pairing import pair
from playhead.analysis.links.quotes import Quote, quotes
from playhead.analysis.links.tool_calls import ended, started
from playhead.envelope.node import EXECUTING_KINDS, Node
from playhead.envelope.recording import Recording
from playhead.recorder.spans.genai_content import Chunk, chunks_in

How = Literal["call_id", "call_order", "request", "text", "opening_text", "last_call"]

_Owner = tuple[Node, Chunk | None]


@dataclass(frozen=True)
class Feed:
    """One node's output went into another. Each node is listed once, where it was first met."""

    selector: str
    kind: str
    into: str
    how: How
    call_id: str | None = None
    altered: bool = False
    """The prompt's result for that call is not what the tool returned."""
    chunks: tuple[Chunk, ...] = ()
    """Those of a retrieval's chunks that were found."""
    retrieved: int = 0
    source: str | None = None
    version: str | None = None


@dataclass(frozen=True)
class Provenance:
    target: str
    feeds: tuple[Feed, ...]
    """Each goes into the target, or into a feed before it."""
    untraced: tuple[str, ...]
    """Tool calls and retrievals from which no link was found."""


def provenance_of(recording: Recording, node: Node | None = None) -> Provenance:
    target = node or recording.root
    walk = _Walk(recording, target)
    walk.follow()
    untraced = tuple(
        each.selector
        for each in recording.nodes
        if each.kind in ("tool", "retrieval") and each.id not in walk.feeds and each is not target
    )
    return Provenance(target.selector, tuple(walk.feeds.values()), untraced)


class _Walk:
    def __init__(self, recording: Recording, target: Node) -> None:
        self.feeds: dict[str, Feed] = {}
        self._recording, self._target = recording, target
        pairing = pair(recording)
        self._turns = {turn.node.id: turn for turn in pairing.turns}
        self._uses = {request: uses[-1].node for request, uses in pairing.uses.items()}
        self._askers = {use.node.id: each for each, uses in pairing.uses.items() for use in uses}
        self._quotes: defaultdict[str, list[Quote]] = defaultdict(list)
        for quote in quotes(pairing.turns):
            self._quotes[quote.turn.node.id].append(quote)
        self._chunks = {
            n.id: chunks_in(normalize.of_stored(n.output_data))
            for n in recording.nodes
            if n.kind == "retrieval"
        }
        self._found: defaultdict[str, dict[Chunk, None]] = defaultdict(dict)
        self._passages: Passages[_Owner] = Passages()
        self._short: defaultdict[tuple[str, ...], list[_Owner]] = defaultdict(list)
        for each in recording.nodes:
            self._index(each)
        self._searched: set[str] = set()
        self._waiting: list[tuple[int, str, Node]] = []

    def follow(self) -> None:
        self._visit(self._target)
        # The latest first: what it was given includes what an earlier call in its chat was.
        while self._waiting:
            self._visit(heapq.heappop(self._waiting)[2])
        for node_id, found in self._found.items():
            in_order = tuple(sorted(found, key=lambda chunk: chunk.place))
            self.feeds[node_id] = replace(self.feeds[node_id], chunks=in_order)

    def _index(self, node: Node) -> None:
        said: list[tuple[str, Chunk | None]] = []
        if node.id in self._turns:
            said = [(self._turns[node.id].text, None)]
        elif node.kind == "retrieval":
            said = [(chunk.text, chunk) for chunk in self._chunks[node.id]]
        elif node.kind == "tool" and node.state == "returned":
            output = next(results.returned(node))
            # What a tool only repeats of its arguments came from elsewhere.
            given = set(_texts(normalize.of_stored(node.arguments_data)))
            said = [(text, None) for text in _texts(output) if text not in given]
            flat = (each for each in normalize.within(output) if isinstance(each, dict))
            said += [(_spelled(each), None) for each in flat if len(each) > 1 or each is output]
        for text, chunk in said:
            if is_telling(passage := words(text)):
                self._passages.add(passage, (node, chunk))
            elif passage:
                self._short[tuple(passage)].append((node, chunk))

    def _visit(self, node: Node) -> None:
        if turn := self._turns.get(node.id):
            for quote in self._quotes[node.id]:
                self._follow_result(quote, node)
            given = [turn.prompt.system_instructions]
            given += [message["parts"] for message in turn.prompt.messages]
            for part in (part for parts in given for part in parts):
                self._search(part.get("response", part.get("content")), node, started(node))
            return
        if request := self._askers.get(node.id):
            self._add(request.turn.node, node, "request", request.id or None)
        elif node.kind not in EXECUTING_KINDS:
            self._search(normalize.of_stored(node.arguments_data), node, started(node))
        below = list(self._recording.subtree(node))[1:]
        if node.kind in EXECUTING_KINDS or below:
            self._follow_output(node, below)

    def _follow_output(self, node: Node, below: list[Node]) -> None:
        ids = {each.id for each in below}
        within = None if node.kind in EXECUTING_KINDS else ids
        output, end = (
            normalize.of_stored(node.output_data),
            node.end.place if node.end else ended(node),
        )
        is_command = node.attributes.get(semconv.RUN_ROOT) == "command"
        if not is_command and self._search(output, node, end, within, is_output=True):
            return
        last = [each for each in below if each.id in self._turns and not each.failed]
        if last := [each for each in last if self._turns[each.id].reply.messages]:
            self._add(last[-1], node, "last_call")

    def _follow_result(self, quote: Quote, into: Node) -> None:
        ran = [(each, self._uses[each]) for each in quote.requests if each in self._uses]
        ran = [(request, node) for request, node in ran if ended(node) < started(into)]
        if not ran or ran[0][1].id in self.feeds:
            return
        outcomes = [results.difference(quote.told, node) for _, node in ran]
        place = outcomes.index(None) if None in outcomes else 0
        (request, node), outcome = ran[place], outcomes[place]
        how: How = "call_id" if request.id and request.id == quote.label[0] else "call_order"
        altered = outcome is not None and not outcome.doubt
        self._add(node, into, how, request.id or None, altered)
        if outcome is None:
            # Its text is accounted for, even if another tool gave the same.
            self._searched.add(_spelled(quote.told))
            if node.id in self._chunks and node.id in self.feeds:
                self._found[node.id].update(dict.fromkeys(self._chunks[node.id]))

    def _search(
        self,
        value: Form,
        into: Node,
        before: float,
        within: set[str] | None = None,
        *,
        is_output: bool = False,
    ) -> bool:
        """Add the nodes whose text is in a value. Says whether there was one."""
        text = _spelled(value)
        if into.id in self._turns:
            if text in self._searched:
                return False
            self._searched.add(text)
        found = list(self._passages.found_in(words(text)))
        if is_output:
            found += [(self._short.get(tuple(words(each)), []), True) for each in _texts(value)]
        is_fed = False
        for owners, whole in found:
            # Of several nodes that gave the same text, the last one is taken.
            for node, chunk in reversed(owners):
                is_near = within is None or node.id in within
                if is_near and node is not into and ended(node) < before:
                    self._add(node, into, "text" if whole else "opening_text")
                    if chunk is not None and node.id in self.feeds:
                        self._found[node.id][chunk] = None
                    is_fed = True
                    break
        return is_fed

    def _add(
        self, node: Node, into: Node, how: How, call_id: str | None = None, altered: bool = False
    ) -> None:
        if node.id in self.feeds or node.id == self._target.id:
            return
        self.feeds[node.id] = Feed(
            node.selector,
            node.kind,
            into.selector,
            how,
            call_id,
            altered,
            retrieved=len(self._chunks.get(node.id, ())),
            source=node.attributes.get(semconv.GEN_AI_DATA_SOURCE_ID),
            version=node.attributes.get(semconv.RETRIEVAL_VERSION),
        )
        heapq.heappush(self._waiting, (-started(node), node.id, node))


def _texts(value: Form) -> Iterable[str]:
    return (leaf for leaf in normalize.leaves(value) if isinstance(leaf, str))


def _spelled(value: Form) -> str:
    """The keys and values in their own order, as JSON or `str()` would have them."""
    if isinstance(value, dict):
        return " ".join(f"{name} {_spelled(each)}" for name, each in value.items())
    if isinstance(value, list):
        return " ".join(map(_spelled, value))
    return json.dumps(value) if value is None or isinstance(value, bool) else str(value)


T = TypeVar("T")

_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|[nrt])")
# Scripts that put no spaces between words are taken a character at a time.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(f"[{_UNSPACED}]|[^\\W{_UNSPACED}]+")
_SHORTEST = 12
_OPENING = 24


def words(text: str) -> list[str]:
    """The same whatever the layout, and whether or not the text was escaped as JSON."""
    return _WORD.findall(_ESCAPE.sub(lambda m: chr(int(m[1], 16)) if m[1] else " ", text))


def is_telling(passage: list[str]) -> bool:
    """Whether it is too long to turn up by chance."""
    return len(" ".join(passage)) >= _SHORTEST


@dataclass
class _Branch(Generic[T]):
    following: dict[str, _Branch[T]] = field(default_factory=dict)
    ending: dict[int, dict[tuple[str, ...], list[T]]] = field(default_factory=dict)
    """The owners of the passages that open with these words, by length and passage."""


class Passages(Generic[T]):
    def __init__(self) -> None:
        self._root: _Branch[T] = _Branch()

    def add(self, passage: list[str], owner: T) -> None:
        branch = self._root
        for word in passage[:_OPENING]:
            branch = branch.following.setdefault(word, _Branch())
        branch.ending.setdefault(len(passage), {}).setdefault(tuple(passage), []).append(owner)

    def found_in(self, text: list[str]) -> Iterator[tuple[list[T], bool]]:
        """The owners of each passage found, and whether all of it is there or only its opening."""
        for start in range(len(text)):
            branch = self._root
            for place in range(start, min(start + _OPENING, len(text))):
                if (following := branch.following.get(text[place])) is None:
                    break
                branch = following
                for length, passages in branch.ending.items():
                    if owners := passages.get(tuple(text[start : start + length])):
                        yield owners, True
                    elif len(passages) == len(branch.ending) == 1:
                        yield next(iter(passages.values())), False
