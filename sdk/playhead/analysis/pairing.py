"""Finds the request that each tool call carried out. A node does not hold its tool-call id."""

from __future__ import annotations

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

from playhead.analysis import arguments, calls, conversation, forms
from playhead.analysis.calls import Execution, Request, Turn, ended, started
from playhead.analysis.forms import Form, Member
from playhead.analysis.likeness import Mismatch, number
from playhead.dialects.fields import as_object
from playhead.envelope.node import EXECUTING_KINDS, Node
from playhead.envelope.recording import Recording

# Beyond those with the same values, this many waiting requests are tried. It keeps time linear.
_TRIED = 32


@dataclass
class Pairing:
    turns: list[Turn]
    known: set[str]
    """The keys of the tools that a model was offered, or asked for."""
    runs: dict[Request, list[Execution]] = field(default_factory=dict)
    """More than one, if the program tried again after a failure."""
    mismatches: dict[Execution, Mismatch] = field(default_factory=dict)
    unasked: dict[Execution, Request | None] = field(default_factory=dict)
    """Each with an identical request that had been carried out already, if there is one."""
    inner: dict[Execution, Execution] = field(default_factory=dict)
    """Those that another tool's body called, each with that tool."""
    dispatchers: dict[Execution, Node] = field(default_factory=dict)
    plain: list[Node] = field(default_factory=list)

    @property
    def requests(self) -> Iterator[Request]:
        return (request for turn in self.turns for request in turn.requests)


def pair(recording: Recording) -> Pairing:
    turns = [Turn.of(node) for node in conversation.model_calls(recording)]
    found = Pairing(turns, {name for turn in turns for name in turn.offered})
    found.known |= {request.signature[0] for request in found.requests}
    executions, inside = _executions(recording, found)
    groups: defaultdict[tuple[Execution | None, str], _Waiting] = defaultdict(_Waiting)
    for request in sorted(found.requests, key=_asked_at):
        if not request.by_provider:
            groups[inside[request.turn.node.id], request.signature[0]].expect(request)
    left = []
    for run in executions:
        outer = inside[run.node.id]
        if (outer, run.tool) not in groups and outer is not None:
            found.inner[run] = outer
        elif not groups[outer, run.tool].take(run, found):
            left.append(run)
    for waiting in groups.values():
        waiting.rewind(found)
    for run in left:
        groups[inside[run.node.id], run.tool].take_nearest(run, found)
    _pair_with_other_nodes(recording, found)
    return found


def _executions(
    recording: Recording, found: Pairing
) -> tuple[list[Execution], dict[str, Execution | None]]:
    """The runs of the model's tools, and for each node the one that it is inside of."""
    runs: dict[str, Execution] = {}
    inside: dict[str, Execution | None] = {}
    passed_on: set[Execution] = set()
    for node in recording.nodes:
        parent = node.parent_id or ""
        outer = inside[node.id] = runs.get(parent) or inside.get(parent)
        if node.kind not in ("tool", "retrieval"):
            continue
        if (run := calls.execution_of(node, found.known)) is None:
            found.plain += [node] if node.kind == "tool" else []
            continue
        if outer is not None and outer.tool == run.tool:
            if outer.dispatched:
                passed_on.add(outer)
                found.dispatchers[run] = outer.node
                inside[node.id] = inside[outer.node.id]
            elif outer.arguments == run.arguments:
                continue  # One call that both its framework and a decorator saw.
        runs[node.id] = run
    return [run for run in runs.values() if run not in passed_on], inside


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
        self._all = [request for request in self._all if request not in found.runs]
        self._arrived, self._open = 0, {}

    def take(self, run: Execution, found: Pairing) -> bool:
        """Pair a call with a request for those arguments, or with one whose last try failed."""
        self._admit(run)
        prints = self._prints(run)
        likely = [r for each in prints for r in islice(reversed(self._by_values[each]), _TRIED)]
        doubted = None
        for request in dict.fromkeys([*likely, *islice(reversed(self._open), _TRIED)]):
            mismatch = arguments.differences(request, run, self._names)
            if mismatch is None:
                return self._give(request, run, None, found)
            if mismatch.doubt and doubted is None:
                doubted = request, mismatch
        if doubted:
            return self._give(doubted[0], run, doubted[1], found)
        if (request_before := self._repeated(run)) and _gave_up(
            found.runs[request_before][-1], run
        ):
            found.runs[request_before].append(run)
            return True
        return False

    def take_nearest(self, run: Execution, found: Pairing) -> None:
        """Pair a call that matches no request with the most similar one that is still open."""
        self._admit(run)
        given = set(map(forms.as_written, forms.leaves(run.arguments)))

        def shared(request: Request) -> int:
            return len(given.intersection(map(forms.as_written, forms.leaves(request.arguments))))

        if (request := max(islice(reversed(self._open), _TRIED), key=shared, default=None)) is None:
            found.unasked[run] = self._repeated(run)
        else:
            self._give(request, run, arguments.differences(request, run, self._names), found)

    def _admit(self, run: Execution) -> None:
        """Open what had been asked by then: the latest reply, and its first request, on top."""
        start = self._arrived
        now: float = started(run.node)
        self._arrived = bisect(self._all, now, lo=start, key=_asked_at)
        arrivals = reversed(self._all[start : self._arrived])
        for request in sorted(arrivals, key=_asked_at):
            shape = tuple(sorted(as_object(request.arguments)))
            self._shapes.pop(shape, None)
            self._shapes[shape] = self._open[request] = None
            self._by_values[_fingerprint(request.arguments)][request] = None

    def _prints(self, run: Execution) -> list[object]:
        given = as_object(run.arguments)
        shapes = sorted(islice(reversed(self._shapes), _TRIED), key=len, reverse=True)
        return [_fingerprint({name: given.get(name) for name in shape}) for shape in shapes]

    def _repeated(self, run: Execution) -> Request | None:
        for request in filter(None, map(self._done.get, self._prints(run))):
            mismatch = arguments.differences(request, run, self._names)
            if ended(request.turn.node) < started(run.node) and (not mismatch or mismatch.doubt):
                return request
        return None

    def _give(
        self, request: Request, run: Execution, mismatch: Mismatch | None, found: Pairing
    ) -> bool:
        fingerprint = _fingerprint(request.arguments)
        del self._open[request], self._by_values[fingerprint][request]
        self._done[fingerprint] = request
        found.runs[request] = [run]
        if mismatch:
            found.mismatches[run] = mismatch
        return True


def _asked_at(request: Request) -> float:
    return ended(request.turn.node)


def _gave_up(before: Execution, run: Execution) -> bool:
    return before.node.state in ("raised", "cancelled") and ended(before.node) < started(run.node)


def _fingerprint(given: Form) -> object:
    """Mostly equal for the same arguments, whatever their types have become."""

    def loosely(leaf: Form) -> object:
        text = (leaf.name if isinstance(leaf, Member) else str(leaf)).casefold()
        value = number(text)
        return text if value is None or value.is_nan() else value

    members = as_object(given).items()
    return frozenset((name, loosely(leaf)) for name, each in members for leaf in forms.leaves(each))


def _pair_with_other_nodes(recording: Recording, found: Pairing) -> None:
    """A request may be carried out by an agent or a step, or by a tool under another name."""
    unmet: defaultdict[str, list[Request]] = defaultdict(list)
    for request in found.requests:
        if request not in found.runs and not request.by_provider:
            unmet[request.signature[0]].append(request)
    for request in found.runs:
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
        for own in {calls.key(node.name) for node in found.plain}
    }
    for node in recording.nodes:
        own = calls.key(node.name)
        if node.kind in EXECUTING_KINDS and own in unmet:
            run = Execution(node, own, forms.of_stored(node.input_data))
            if not groups[own].take(run, found):
                groups[own].take_nearest(run, found)
                found.unasked.pop(run, None)
            if run in found.mismatches:
                doubt = f"{node.selector} carried it out, with an input of its own"
                found.mismatches[run] = Mismatch((), None, None, doubt)
        elif node.id in plain:
            for name in aliases[own]:
                run = Execution(node, name, forms.of_stored(node.input_data))
                if groups[name].take(run, found):
                    doubt = "it has the arguments of that request, but not the tool's name"
                    found.mismatches[run] = Mismatch((), None, None, doubt)
                    taken.add(node.id)
                    break
    found.plain = [node for node in found.plain if node.id not in taken]
