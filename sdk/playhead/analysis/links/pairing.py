"""Finds the request that each tool call carried out. A node does not hold its tool-call id."""

from __future__ import annotations

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

from playhead.analysis import conversation
from playhead.analysis.links import arguments, normalize, tool_calls
from playhead.analysis.links.equivalence import Mismatch, number
from playhead.analysis.links.normalize import Form, Member
from playhead.analysis.links.tool_calls import ModelTurn, Request, ToolUse, ended, started
from playhead.dialects.fields import as_object
from playhead.envelope.node import EXECUTING_KINDS, Node
from playhead.envelope.recording import Recording

# Beyond those with the same values, this many waiting requests are tried. It keeps time linear.
_TRIED = 32


@dataclass
class Pairing:
    turns: list[ModelTurn]
    known: set[str]
    """The keys of the tools that a model was offered, or asked for."""
    uses: dict[Request, list[ToolUse]] = field(default_factory=dict)
    """More than one, if the program tried again after a failure."""
    mismatches: dict[ToolUse, Mismatch] = field(default_factory=dict)
    unasked: dict[ToolUse, Request | None] = field(default_factory=dict)
    """Each with an identical request that had been carried out already, if there is one."""
    inner: dict[ToolUse, ToolUse] = field(default_factory=dict)
    """Those that another tool's body called, each with that tool."""
    dispatchers: dict[ToolUse, Node] = field(default_factory=dict)
    plain: list[Node] = field(default_factory=list)

    @property
    def requests(self) -> Iterator[Request]:
        return (request for turn in self.turns for request in turn.requests)


def pair(recording: Recording) -> Pairing:
    turns = [ModelTurn.of(node) for node in conversation.model_calls(recording)]
    found = Pairing(turns, {name for turn in turns for name in turn.offered})
    found.known |= {request.signature[0] for request in found.requests}
    uses, inside = _tool_uses(recording, found)
    groups: defaultdict[tuple[ToolUse | None, str], _Waiting] = defaultdict(_Waiting)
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
    recording: Recording, found: Pairing
) -> tuple[list[ToolUse], dict[str, ToolUse | None]]:
    """The uses of the model's tools, and for each node the one that it is inside of."""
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


class _Waiting:
    """The requests for one tool, as the run's tool calls come to them in order."""

    def __init__(self) -> None:
        self._all: list[Request] = []
        self._arrived = 0
        self._open: dict[Request, None] = {}
        self._by_values: defaultdict[object, dict[Request, None]] = defaultdict(dict)
        self._done: dict[object, Request] = {}
        self._shapes: dict[tuple[str, ...], None] = {}
        self._names: set[str] = set()

    def expect(self, request: Request) -> None:
        self._all.append(request)
        self._names.update(as_object(request.arguments))

    def rewind(self, found: Pairing) -> None:
        self._all = [request for request in self._all if request not in found.uses]
        self._arrived, self._open = 0, {}

    def take(self, use: ToolUse, found: Pairing) -> bool:
        """Pair a call with a request for those arguments, or with one whose last try failed."""
        self._admit(use)
        prints = self._prints(use)
        likely = [r for each in prints for r in islice(reversed(self._by_values[each]), _TRIED)]
        doubted = None
        for request in dict.fromkeys([*likely, *islice(reversed(self._open), _TRIED)]):
            mismatch = arguments.differences(request, use, self._names)
            if mismatch is None:
                return self._give(request, use, None, found)
            if mismatch.doubt and doubted is None:
                doubted = request, mismatch
        if doubted:
            return self._give(doubted[0], use, doubted[1], found)
        if (request_before := self._repeated(use)) and _gave_up(
            found.uses[request_before][-1], use
        ):
            found.uses[request_before].append(use)
            return True
        return False

    def take_nearest(self, use: ToolUse, found: Pairing) -> None:
        """Pair a call that matches no request with the most similar one that is still open."""
        self._admit(use)
        given = set(map(normalize.as_written, normalize.leaves(use.arguments)))

        def shared(request: Request) -> int:
            return len(
                given.intersection(map(normalize.as_written, normalize.leaves(request.arguments)))
            )

        if (request := max(islice(reversed(self._open), _TRIED), key=shared, default=None)) is None:
            found.unasked[use] = self._repeated(use)
        else:
            self._give(request, use, arguments.differences(request, use, self._names), found)

    def _admit(self, use: ToolUse) -> None:
        """Open what had been asked by then: the latest reply, and its first request, on top."""
        start = self._arrived
        now: float = started(use.node)
        self._arrived = bisect(self._all, now, lo=start, key=_asked_at)
        arrivals = reversed(self._all[start : self._arrived])
        for request in sorted(arrivals, key=_asked_at):
            shape = tuple(sorted(as_object(request.arguments)))
            self._shapes.pop(shape, None)
            self._shapes[shape] = self._open[request] = None
            self._by_values[_fingerprint(request.arguments)][request] = None

    def _prints(self, use: ToolUse) -> list[object]:
        given = as_object(use.arguments)
        shapes = sorted(islice(reversed(self._shapes), _TRIED), key=len, reverse=True)
        return [_fingerprint({name: given.get(name) for name in shape}) for shape in shapes]

    def _repeated(self, use: ToolUse) -> Request | None:
        for request in filter(None, map(self._done.get, self._prints(use))):
            mismatch = arguments.differences(request, use, self._names)
            if ended(request.turn.node) < started(use.node) and (not mismatch or mismatch.doubt):
                return request
        return None

    def _give(
        self, request: Request, use: ToolUse, mismatch: Mismatch | None, found: Pairing
    ) -> bool:
        fingerprint = _fingerprint(request.arguments)
        del self._open[request], self._by_values[fingerprint][request]
        self._done[fingerprint] = request
        found.uses[request] = [use]
        if mismatch:
            found.mismatches[use] = mismatch
        return True


def _asked_at(request: Request) -> float:
    return ended(request.turn.node)


def _gave_up(before: ToolUse, use: ToolUse) -> bool:
    return before.node.state in ("raised", "cancelled") and ended(before.node) < started(use.node)


def _fingerprint(given: Form) -> object:
    """Mostly equal for the same arguments, whatever their types have become."""

    def loosely(leaf: Form) -> object:
        text = (leaf.name if isinstance(leaf, Member) else str(leaf)).casefold()
        value = number(text)
        return text if value is None or value.is_nan() else value

    members = as_object(given).items()
    return frozenset(
        (name, loosely(leaf)) for name, each in members for leaf in normalize.leaves(each)
    )


def _pair_with_other_nodes(recording: Recording, found: Pairing) -> None:
    """A request may be carried out by an agent or a step, or by a tool under another name."""
    unmet: defaultdict[str, list[Request]] = defaultdict(list)
    for request in found.requests:
        if request not in found.uses and not request.by_provider:
            unmet[request.signature[0]].append(request)
    for request in found.uses:
        unmet.pop(request.signature[0], None)
    if not unmet:
        return
    groups: defaultdict[str, _Waiting] = defaultdict(_Waiting)
    for name, requests in unmet.items():
        for request in sorted(requests, key=_asked_at):
            groups[name].expect(request)
    plain, taken = {node.id for node in found.plain}, set()
    aliases = {
        own: [name for name in unmet if own in name or name in own]
        for own in {tool_calls.key(node.name) for node in found.plain}
    }
    for node in recording.nodes:
        own = tool_calls.key(node.name)
        if node.kind in EXECUTING_KINDS and own in unmet:
            use = ToolUse(node, own, normalize.of_stored(node.arguments_data))
            if not groups[own].take(use, found):
                groups[own].take_nearest(use, found)
                found.unasked.pop(use, None)
            if use in found.mismatches:
                doubt = f"{node.selector} carried it out, with an input of its own"
                found.mismatches[use] = Mismatch((), None, None, doubt)
        elif node.id in plain:
            for name in aliases[own]:
                use = ToolUse(node, name, normalize.of_stored(node.arguments_data))
                if groups[name].take(use, found):
                    doubt = "it has the arguments of that request, but not the tool's name"
                    found.mismatches[use] = Mismatch((), None, None, doubt)
                    taken.add(node.id)
                    break
    found.plain = [node for node in found.plain if node.id not in taken]
