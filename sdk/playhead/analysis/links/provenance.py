"""Traces an output back to the model calls, tool results, rows and chunks that fed it.

"Fed" means that it was in the prompt. No recording can show whether the model made use of it. Links
come from tool-call ids, and from searching each input for the text of earlier outputs.
"""

from __future__ import annotations

import heapq
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

import playhead_semconv as semconv
from playhead.analysis.links import normalize, results
from playhead.analysis.links.normalize import Value
from playhead.analysis.links.pairs import pair_calls
from playhead.analysis.links.quotes import Quote, quotes
from playhead.analysis.links.tool_calls import ended, started
from playhead.envelope.node import EXECUTING_KINDS, Node
from playhead.envelope.recording import Recording
from playhead.recorder.spans.genai_content import RetrievedChunk, chunks_in

How = Literal["call_id", "call_order", "request", "text", "opening_text", "last_call"]

_Owner = tuple[Node, RetrievedChunk | None]

_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|[nrt])")
# Scripts that put no spaces between words are taken a character at a time.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(f"[{_UNSPACED}]|[^\\W{_UNSPACED}]+")
_MIN_PHRASE_LENGTH = 12
_OPENING_WORDS = 24


@dataclass(frozen=True)
class Feed:
    """A record that the output of the node `selector` went into the node `into`."""

    selector: str
    kind: str
    into: str
    how: How
    call_id: str | None = None
    altered: bool = False
    """Whether the tool result in the prompt differs from what the tool returned."""
    chunks: tuple[RetrievedChunk, ...] = ()
    """For a retrieval, which of its chunks were passed on. `retrieved` counts them all."""
    retrieved: int = 0
    source: str | None = None
    version: str | None = None


@dataclass(frozen=True)
class Provenance:
    """The nodes whose output reached `target`, even indirectly, as `show --json` prints them."""

    target: str
    feeds: tuple[Feed, ...]
    """The links found, one for each node. Each leads to `target` or to a node listed earlier."""
    untraced: tuple[str, ...]
    """The selectors of the tool calls and retrievals not found to have reached `target`."""


def provenance_of(recording: Recording, node: Node | None = None) -> Provenance:
    """Return the calls whose output went into `node`, or by default into the run's result."""
    target = node or recording.root
    tracer = _Tracer(recording, target)
    tracer.follow()
    calls = (each for each in recording.nodes if each.kind in ("tool", "retrieval"))
    untraced = tuple(x.selector for x in calls if x.id not in tracer.feeds and x is not target)
    return Provenance(target.selector, tuple(tracer.feeds.values()), untraced)


class _Tracer:
    """Follows links backwards from a target node, and collects them in `feeds`."""

    def __init__(self, recording: Recording, target: Node) -> None:
        self.feeds: dict[str, Feed] = {}
        self._recording, self._target = recording, target
        pairs = pair_calls(recording)
        self._turns = {turn.node.id: turn for turn in pairs.turns}
        self._uses = {request: uses[-1].node for request, uses in pairs.uses.items()}
        self._askers = {use.node.id: each for each, uses in pairs.uses.items() for use in uses}
        self._quotes: defaultdict[str, list[Quote]] = defaultdict(list)
        for quote in quotes(pairs.turns):
            self._quotes[quote.turn.node.id].append(quote)
        self._chunks = {
            n.id: chunks_in(normalize.from_stored(n.output_data))
            for n in recording.nodes
            if n.kind == "retrieval"
        }
        self._found: defaultdict[str, dict[RetrievedChunk, None]] = defaultdict(dict)
        self._phrases = _PhraseIndex()
        self._short: defaultdict[tuple[str, ...], list[_Owner]] = defaultdict(list)
        # Queries go first, so that a tool which passes on their rows is taken before them.
        for each in sorted(recording.nodes, key=lambda node: node.kind != "db"):
            self._index(each)
        self._searched: set[str] = set()
        self._waiting: list[tuple[int, str, Node]] = []

    def follow(self) -> None:
        self._visit(self._target)
        # Visit the latest node first: its prompt includes those of the earlier calls in its chat.
        while self._waiting:
            self._visit(heapq.heappop(self._waiting)[2])
        for node_id, found in self._found.items():
            in_order = tuple(sorted(found, key=lambda chunk: chunk.place))
            self.feeds[node_id] = replace(self.feeds[node_id], chunks=in_order)

    def _index(self, node: Node) -> None:
        texts: list[tuple[str, RetrievedChunk | None]] = []
        if node.id in self._turns:
            texts = [(self._turns[node.id].text, None)]
        elif node.kind == "retrieval":
            texts = [(chunk.text, chunk) for chunk in self._chunks[node.id]]
        elif node.kind in ("tool", "db") and node.state == "returned":
            output = next(results.returned(node))
            if node.kind == "db" and isinstance(output, dict):
                output = output.get("reply", output.get("rows"))
            # What a tool only repeats of its arguments came from elsewhere.
            given = set(_texts(normalize.from_stored(node.arguments_data)))
            texts = [(text, None) for text in _texts(output) if text not in given]
            flat = (each for each in normalize.walk(output) if isinstance(each, dict))
            texts += [(_flat_text(each), None) for each in flat if len(each) > 1 or each is output]
        for text, chunk in texts:
            if _is_distinctive(phrase := _words(text)):
                self._phrases.add(phrase, (node, chunk))
            elif phrase:
                self._short[tuple(phrase)].append((node, chunk))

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
            self._search(normalize.from_stored(node.arguments_data), node, started(node))
        below = list(self._recording.subtree(node))[1:]
        if node.kind in EXECUTING_KINDS or below:
            self._follow_output(node, below)

    def _follow_output(self, node: Node, below: list[Node]) -> None:
        ids = {each.id for each in below}
        within = None if node.kind in EXECUTING_KINDS else ids
        output = normalize.from_stored(node.output_data)
        end = node.end.place if node.end else ended(node)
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
        outcomes = [results.mismatch(quote.content, node) for _, node in ran]
        place = outcomes.index(None) if None in outcomes else 0
        (request, node), outcome = ran[place], outcomes[place]
        how: How = "call_id" if request.id and request.id == quote.label[0] else "call_order"
        altered = outcome is not None and not outcome.doubt
        self._add(node, into, how, request.id or None, altered)
        if outcome is None:
            # Its text is accounted for, even if another tool gave the same.
            self._searched.add(_flat_text(quote.content))
            if node.id in self._chunks and node.id in self.feeds:
                self._found[node.id].update(dict.fromkeys(self._chunks[node.id]))

    def _search(
        self,
        value: Value,
        into: Node,
        before: float,
        within: set[str] | None = None,
        *,
        is_output: bool = False,
    ) -> bool:
        """Link to `into` the earlier nodes whose output occurs in `value`. False if none does."""
        text = _flat_text(value)
        if into.id in self._turns:
            if text in self._searched:
                return False
            self._searched.add(text)
        found = list(self._phrases.found_in(_words(text)))
        if is_output:
            found += [(self._short.get(tuple(_words(each)), []), True) for each in _texts(value)]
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


def _texts(value: Value) -> Iterable[str]:
    return (leaf for leaf in normalize.leaves(value) if isinstance(leaf, str))


def _flat_text(value: Value) -> str:
    """Return a value's keys and values as one text, in the order that JSON or `str()` has them."""
    if isinstance(value, dict):
        return " ".join(f"{name} {_flat_text(each)}" for name, each in value.items())
    if isinstance(value, list):
        return " ".join(map(_flat_text, value))
    return json.dumps(value) if value is None or isinstance(value, bool) else str(value)


def _words(text: str) -> list[str]:
    """Split a text into words, ignoring layout, punctuation and JSON escapes."""
    return _WORD.findall(_ESCAPE.sub(lambda m: chr(int(m[1], 16)) if m[1] else " ", text))


def _is_distinctive(phrase: list[str]) -> bool:
    """Return whether a phrase is too long to occur by chance."""
    return len(" ".join(phrase)) >= _MIN_PHRASE_LENGTH


@dataclass
class _TrieNode:
    following: dict[str, _TrieNode] = field(default_factory=dict)
    ending: dict[int, dict[tuple[str, ...], list[_Owner]]] = field(default_factory=dict)
    """The phrases filed under this trie node, as {length: {phrase: nodes that produced it}}."""


class _PhraseIndex:
    """A trie of the phrases that nodes produced, keyed by their first words."""

    def __init__(self) -> None:
        self._root = _TrieNode()

    def add(self, phrase: list[str], owner: _Owner) -> None:
        branch = self._root
        for word in phrase[:_OPENING_WORDS]:
            branch = branch.following.setdefault(word, _TrieNode())
        branch.ending.setdefault(len(phrase), {}).setdefault(tuple(phrase), []).append(owner)

    def found_in(self, text: list[str]) -> Iterator[tuple[list[_Owner], bool]]:
        """Yield (producers, whether it is complete) for each phrase that starts in `text`."""
        for start in range(len(text)):
            branch = self._root
            for place in range(start, min(start + _OPENING_WORDS, len(text))):
                if (following := branch.following.get(text[place])) is None:
                    break
                branch = following
                for length, phrases in branch.ending.items():
                    if owners := phrases.get(tuple(text[start : start + length])):
                        yield owners, True
                    elif len(phrases) == len(branch.ending) == 1:
                        yield next(iter(phrases.values())), False
