"""Compares two runs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

import playhead_semconv as semconv
from playhead.analysis.diff import (
    answers,
    arrival_order,
    causes,
    descriptions,
    entropy,
    events,
    reordered_items,
    replies,
)
from playhead.analysis.diff.alignment import align
from playhead.analysis.diff.calls import Call, read_both
from playhead.analysis.diff.events import Event
from playhead.analysis.diff.result import Diff, Finding, IncomparableError, Pair, Status
from playhead.dialects.fields import as_object
from playhead.envelope.difference import Difference, first_difference, path_text
from playhead.envelope.node import Node
from playhead.envelope.recording import Recording
from playhead.envelope.truncate import first_few

_MAX_DIFFERENCES = 12
_MAX_NAMED = 3


def compare(a: Recording, b: Recording, ignore: Sequence[str] = ()) -> Diff:
    """Align two runs, and name the cause of their first difference that matters.

    `ignore` holds selectors and paths, as for a replay.
    """
    _require_content(a, b)
    tops = _agent_within(a, b) or a.root, _agent_within(b, a) or b.root
    calls_a, calls_b, idle = read_both(a, b, tops, ignore)
    matches = align(calls_a[0], calls_b[0])
    found = events.find(matches, (a.status == "incomplete", b.status == "incomplete"))
    runs = causes.Runs(a, b, matches, calls_a, calls_b)
    first, finding = reordered_items.looked_past(causes.judge(runs, found), runs, found) or (
        None,
        None,
    )
    if first and first not in found:
        found.insert(0, first)
    differences: defaultdict[int, list[Difference]] = defaultdict(list)
    for event in found:
        differences[event.index] += descriptions.differences(event)[:_MAX_DIFFERENCES]
    pairs = []
    for index, (old, new) in enumerate(matches):
        status: Status = "changed" if index in differences else "same"
        status = "added" if old is None else "dropped" if new is None else status
        nodes = old.node if old else None, new.node if new else None
        pairs.append(Pair(*nodes, status, tuple(differences.get(index, ()))))
    split = found.index(first) if first else len(found)
    later = dict.fromkeys(x.index for x in found[split:] if x is first or x.sort != "bookkeeping")
    return Diff(
        a,
        b,
        tuple(pairs),
        first=pairs[first.index] if first else None,
        finding=finding,
        followed=tuple(pairs[index] for index in later)[1:],
        harmless=(*_passed_over(found[:split]), *(() if first else _noise(runs))),
        warnings=(*_limits(a, b, tops), *_of_state(matches), *_of_ignoring(ignore, idle, finding)),
    )


def _agent_within(run: Recording, other: Recording) -> Node | None:
    """The other run's agent, in a run that is a whole command or block.

    Production records an agent under `init()`, and a laptop the same agent under `playhead record`.
    """
    around, alone = (each.root.attributes.get(semconv.RUN_ROOT) for each in (run, other))
    if around not in ("command", "block") or alone != "function":
        return None
    wanted = other.root
    named = [x for x in run.children(run.root) if (x.kind, x.name) == (wanted.kind, wanted.name)]
    return next(
        (x for x in named if x.arguments_data == wanted.arguments_data), next(iter(named), None)
    )


def _of_state(matches: Sequence[tuple[Call | None, Call | None]]) -> Iterator[str]:
    """A tool's own state is no request of the program's, but a replay would diverge on it."""
    differing = [
        f"{path_text(found.path)} of {new.node.selector}"
        for old, new in matches
        if old and new and (found := first_difference(old.state or {}, new.state or {}))
    ]
    if differing:
        yield f"What a call read besides its arguments differs: {_named(differing)}."


def _of_ignoring(ignore: Sequence[str], idle: list[str], finding: Finding | None) -> Iterator[str]:
    yield from (f"--ignore {each} matches nothing." for each in idle)
    if finding and finding.cause == "code" and set(ignore) - set(idle):
        yield "What --ignore leaves out counts as equal, though it may be the cause."


def _require_content(a: Recording, b: Recording) -> None:
    for name, run in (("A", a), ("B", b)):
        models = [node for node in run.nodes if node.kind == "llm" and not node.failed]
        kept = any(node.output_data or "messages" in as_object(node.input_data) for node in models)
        if run.withheld or (run.foreign and models and not kept):
            raise IncomparableError(
                f"Run {name} ({run.id[:12]}) has no prompts or results, so it cannot be compared. "
                "Use its copy in the log that recorded it, or record it with content: "
                "PLAYHEAD_EXPORT_CONTENT=true, or the instrumentation's own setting."
            )
    if a.foreign != b.foreign:
        raise IncomparableError(
            f"Run {'A' if a.foreign else 'B'} comes from other instrumentation, and the other from "
            "Playhead, so the same call reads differently in them. Compare two of one kind, or "
            "check the program against the spans with `playhead replay`."
        )


def _limits(a: Recording, b: Recording, tops: tuple[Node, Node]) -> Iterator[str]:
    for name, run, top in zip("AB", (a, b), tops, strict=True):
        if top is not run.root:
            yield f"Only {top.selector} of {name} is compared, since the other run is that alone."
        if run.status == "incomplete":
            yield f"{name} is incomplete, and is compared only as far as it goes."
        for gap in run.gaps:
            yield f"{name} has a gap, so a call that it lacks may have been made: {gap}"
        if cut := [node.selector for node in run.nodes if node.cut]:
            yield f"In {name}, the content of {_named(cut)} is cut short."
    if a.root.attributes.get(semconv.RUN_PSEUDONYM_KEY_ID) != b.root.attributes.get(
        semconv.RUN_PSEUDONYM_KEY_ID
    ):
        yield "The runs do not share a key for pseudonyms, so personal data can look changed."


def _passed_over(found: Sequence[Event]) -> Iterator[str]:
    phrases = {
        "answer": "had another result, which shows in nothing that followed",
        "result": "gave the same items in another order",
        "abandoned": "was cut short in one run",
        "bookkeeping": "had other ids or timings in its result",
    }
    for sort, phrase in phrases.items():
        if named := [event.call.node.selector for event in found if event.sort == sort]:
            yield f"{_named(named)} {phrase}."
    for event in [each for each in found if each.sort == "retry" and each.call.retried][
        :_MAX_NAMED
    ]:
        yield answers.explain(event).evidence[0]


def _noise(runs: causes.Runs) -> Iterator[str]:
    if series := entropy.differing(runs.calls_a, runs.calls_b):
        yield f"{_named([each.source for each in series])} gave other values."
    if arrival_order.swaps(runs.matches):
        yield "Calls that ran in parallel ended in another order."
    moved = [
        a.node.selector
        for a, b in runs.matches
        if a and b and replies.served_by(a.node, a.raw) != replies.served_by(b.node, b.raw)
    ]
    if moved:
        yield f"{_named(moved)} got the same answer from another served model or fingerprint."
    if runs.rebuilt:
        yield "The build ids differ."


def _named(names: Sequence[str]) -> str:
    return first_few(list(dict.fromkeys(names)), _MAX_NAMED)
