"""Pairs each tool call with the model's request for it, by name, arguments and order.

The tool-call id cannot be used, because a tool's node does not hold it.
"""

from __future__ import annotations

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

from playhead.analysis import conversation
from playhead.analysis.links import arguments, normalize, tool_calls
from playhead.analysis.links.equivalence import Mismatch, number
from playhead.analysis.links.normalize import EnumMember, Value
from playhead.analysis.links.tool_calls import ModelTurn, ToolRequest, ToolUse, ended, started
from playhead.dialects.fields import as_object
from playhead.envelope.node import EXECUTING_KINDS, Node
from playhead.envelope.recording import Recording

# How many pending requests are tried besides those with equal values. It keeps the time linear.
_MAX_TRIED = 32


@dataclass
class CallPairs:
    """A run's model calls, and which tool call carried out each of their requests."""

    turns: list[ModelTurn]
    known: set[str]
    """The normalised names of the tools that a model was offered, or asked for."""
    uses: dict[ToolRequest, list[ToolUse]] = field(default_factory=dict)
    """The tool calls that ran each request: several if the program retried after a failure."""
    mismatches: dict[ToolUse, Mismatch] = field(default_factory=dict)
    unrequested: dict[ToolUse, ToolRequest | None] = field(default_factory=dict)
    """Maps each tool call without a request to an identical request that already ran, or None."""
    inner: dict[ToolUse, ToolUse] = field(default_factory=dict)
    """Maps each tool call that another tool's code made to that outer tool's call."""
    dispatchers: dict[ToolUse, Node] = field(default_factory=dict)
    plain: list[Node] = field(default_factory=list)
    """The calls of tools that no model was offered or asked for."""

    @property
    def requests(self) -> Iterator[ToolRequest]:
        return (request for turn in self.turns for request in turn.requests)


def pair_calls(recording: Recording) -> CallPairs:
    turns = [ModelTurn.of(node) for node in conversation.model_calls(recording)]
    found = CallPairs(turns, {name for turn in turns for name in turn.offered})
    found.known |= {request.signature[0] for request in found.requests}
    uses, inside = _tool_uses(recording, found)
    groups: defaultdict[tuple[ToolUse | None, str], _Pending] = defaultdict(_Pending)
    for request in sorted(found.requests, key=_asked_at):
        if not request.by_provider:
            groups[inside[request.turn.node.id], request.signature[0]].expect(request)
    left = []
    for use in uses:
        outer = inside[use.node.id]
        if (outer, use.tool) not in groups and outer is not None:
            found.inner[use] = outer
        elif not groups[outer, use.tool].take(use, found):
            left.append(use)
    for waiting in groups.values():
        waiting.rewind(found)
    for use in left:
        groups[inside[use.node.id], use.tool].take_nearest(use, found)
    _pair_with_other_nodes(recording, found)
    return found


def _tool_uses(
    recording: Recording, found: CallPairs
) -> tuple[list[ToolUse], dict[str, ToolUse | None]]:
    """Return the calls of the tools in `found.known`, and by node id the one around each node."""
    uses: dict[str, ToolUse] = {}
    inside: dict[str, ToolUse | None] = {}
    passed_on: set[ToolUse] = set()
    for node in recording.nodes:
        parent = node.parent_id or ""
        outer = inside[node.id] = uses.get(parent) or inside.get(parent)
        if node.kind not in ("tool", "retrieval"):
            continue
        if (use := tool_calls.use_of(node, found.known)) is None:
            found.plain += [node] if node.kind == "tool" else []
            continue
        if outer is not None and outer.tool == use.tool:
            if outer.dispatched:
                passed_on.add(outer)
                found.dispatchers[use] = outer.node
                inside[node.id] = inside[outer.node.id]
            elif outer.arguments == use.arguments:
                continue  # One call that both its framework and a decorator saw.
        uses[node.id] = use
    return [use for use in uses.values() if use not in passed_on], inside


class _Pending:
    """Pairs a model's requests for one tool with that tool's calls, given in time order."""

    def __init__(self) -> None:
        self._all: list[ToolRequest] = []
        self._arrived = 0
        self._open: dict[ToolRequest, None] = {}
        self._by_values: defaultdict[object, dict[ToolRequest, None]] = defaultdict(dict)
        self._done: dict[object, ToolRequest] = {}
        self._shapes: dict[tuple[str, ...], None] = {}
        self._names: set[str] = set()

    def expect(self, request: ToolRequest) -> None:
        self._all.append(request)
        self._names.update(as_object(request.arguments))

    def rewind(self, found: CallPairs) -> None:
        """Go back to the start of the run with the unpaired requests, for a second pass."""
        self._all = [request for request in self._all if request not in found.uses]
        self._arrived, self._open = 0, {}

    def take(self, use: ToolUse, found: CallPairs) -> bool:
        """Pair a call with a request for the same arguments, or as a retry. False if neither."""
        self._admit(use)
        keys = self._fingerprints(use)
        likely = [r for each in keys for r in islice(reversed(self._by_values[each]), _MAX_TRIED)]
        doubted = None
        for request in dict.fromkeys([*likely, *islice(reversed(self._open), _MAX_TRIED)]):
            mismatch = arguments.mismatch(request, use, self._names)
            if mismatch is None:
                return self._assign(request, use, None, found)
            if mismatch.doubt and doubted is None:
                doubted = request, mismatch
        if doubted:
            return self._assign(doubted[0], use, doubted[1], found)
        if (earlier := self._repeated(use)) and _failed_before(found.uses[earlier][-1], use):
            found.uses[earlier].append(use)
            return True
        return False

    def take_nearest(self, use: ToolUse, found: CallPairs) -> None:
        """Pair a call with the most similar unpaired request, or else mark it unrequested."""
        self._admit(use)
        given = _leaf_texts(use.arguments)

        def shared(request: ToolRequest) -> int:
            return len(given & _leaf_texts(request.arguments))

        request = max(islice(reversed(self._open), _MAX_TRIED), key=shared, default=None)
        if request is None:
            found.unrequested[use] = self._repeated(use)
        else:
            self._assign(request, use, arguments.mismatch(request, use, self._names), found)

    def _admit(self, use: ToolUse) -> None:
        """Make the requests that precede `use` available for pairing, the latest reply's first."""
        start = self._arrived
        now: float = started(use.node)
        self._arrived = bisect(self._all, now, lo=start, key=_asked_at)
        arrivals = reversed(self._all[start : self._arrived])
        for request in sorted(arrivals, key=_asked_at):
            shape = tuple(sorted(as_object(request.arguments)))
            self._shapes.pop(shape, None)
            self._shapes[shape] = self._open[request] = None
            self._by_values[_fingerprint(request.arguments)][request] = None

    def _fingerprints(self, use: ToolUse) -> list[object]:
        given = as_object(use.arguments)
        shapes = sorted(islice(reversed(self._shapes), _MAX_TRIED), key=len, reverse=True)
        return [_fingerprint({name: given.get(name) for name in shape}) for shape in shapes]

    def _repeated(self, use: ToolUse) -> ToolRequest | None:
        for request in filter(None, map(self._done.get, self._fingerprints(use))):
            mismatch = arguments.mismatch(request, use, self._names)
            if ended(request.turn.node) < started(use.node) and (not mismatch or mismatch.doubt):
                return request
        return None

    def _assign(
        self, request: ToolRequest, use: ToolUse, mismatch: Mismatch | None, found: CallPairs
    ) -> bool:
        fingerprint = _fingerprint(request.arguments)
        del self._open[request], self._by_values[fingerprint][request]
        self._done[fingerprint] = request
        found.uses[request] = [use]
        if mismatch:
            found.mismatches[use] = mismatch
        return True


def _leaf_texts(value: Value) -> set[str]:
    return set(map(normalize.to_text, normalize.leaves(value)))


def _asked_at(request: ToolRequest) -> float:
    return ended(request.turn.node)


def _failed_before(before: ToolUse, use: ToolUse) -> bool:
    return before.node.state in ("raised", "cancelled") and ended(before.node) < started(use.node)


def _fingerprint(given: Value) -> object:
    """Return a lookup key that is usually equal for the same arguments, even if types changed."""

    def loosely(leaf: Value) -> object:
        text = (leaf.name if isinstance(leaf, EnumMember) else str(leaf)).casefold()
        value = number(text)
        return text if value is None or value.is_nan() else value

    members = as_object(given).items()
    return frozenset(
        (name, loosely(leaf)) for name, each in members for leaf in normalize.leaves(each)
    )


def _pair_with_other_nodes(recording: Recording, found: CallPairs) -> None:
    """Pair the remaining requests with agents, steps, or tools that have a similar name."""
    unmet: defaultdict[str, list[ToolRequest]] = defaultdict(list)
    for request in found.requests:
        if request not in found.uses and not request.by_provider:
            unmet[request.signature[0]].append(request)
    for request in found.uses:
        unmet.pop(request.signature[0], None)
    if not unmet:
        return
    groups: defaultdict[str, _Pending] = defaultdict(_Pending)
    for name, requests in unmet.items():
        for request in sorted(requests, key=_asked_at):
            groups[name].expect(request)
    plain, taken = {node.id for node in found.plain}, set()
    aliases = {
        own: [name for name in unmet if own in name or name in own]
        for own in {tool_calls.tool_key(node.name) for node in found.plain}
    }
    for node in recording.nodes:
        own = tool_calls.tool_key(node.name)
        if node.kind in EXECUTING_KINDS and own in unmet:
            use = ToolUse(node, own, normalize.from_stored(node.arguments_data))
            if not groups[own].take(use, found):
                groups[own].take_nearest(use, found)
                found.unrequested.pop(use, None)
            if use in found.mismatches:
                doubt = f"{node.selector} carried it out, with an input of its own"
                found.mismatches[use] = Mismatch((), None, None, doubt)
        elif node.id in plain:
            for name in aliases[own]:
                use = ToolUse(node, name, normalize.from_stored(node.arguments_data))
                if groups[name].take(use, found):
                    doubt = "it has the arguments of that request, but not the tool's name"
                    found.mismatches[use] = Mismatch((), None, None, doubt)
                    taken.add(node.id)
                    break
    found.plain = [node for node in found.plain if node.id not in taken]
