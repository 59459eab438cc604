"""Runs the steps of a comparison, and collects the warnings and harmless differences."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import playhead_semconv as semconv
from playhead.analysis.diff import answers, arrival_order, causes, descriptions, entropy
from playhead.analysis.diff.alignment import Match, align
from playhead.analysis.diff.calls import read_both
from playhead.analysis.diff.events import DiffEvent, find_events
from playhead.analysis.diff.result import CauseInfo, Diff, IncomparableError, Pair, PairStatus
from playhead.dialects.fields import as_object
from playhead.envelope.difference import Difference, first_difference, path_text
from playhead.envelope.node import Node
from playhead.envelope.recording import Recording
from playhead.envelope.truncate import first_few

_MAX_DIFFERENCES = 12
_MAX_NAMED = 3


def compare(a: Recording, b: Recording, ignore: Sequence[str] = ()) -> Diff:
    """Align two runs, and name the cause of their first difference that matters.

    `ignore` holds the selectors and field paths to leave out. Raises IncomparableError if a run was
    stored without its prompts and results, or if only one of the two is foreign.
    """
    _require_content(a, b)
    tops = _agent_within(a, b) or a.root, _agent_within(b, a) or b.root
    calls_a, calls_b, unused = read_both(a, b, tops, ignore)
    matches = align(calls_a[0], calls_b[0])
    found = find_events(matches, (a.status == "incomplete", b.status == "incomplete"))
    runs = causes.AlignedRuns(a, b, matches, calls_a, calls_b)
    first, finding = causes.diagnose(runs, found) or (None, None)
    if first and first not in found:
        found.insert(0, first)
    differences: defaultdict[int, list[Difference]] = defaultdict(list)
    for event in found:
        differences[event.index] += descriptions.differences(event)[:_MAX_DIFFERENCES]
    pairs = []
    for index, (old, new) in enumerate(matches):
        status: PairStatus = "changed" if index in differences else "same"
        status = "added" if old is None else "dropped" if new is None else status
        nodes = old.node if old else None, new.node if new else None
        pairs.append(Pair(*nodes, status, tuple(differences.get(index, ()))))
    split = found.index(first) if first else len(found)
    later = dict.fromkeys(x.index for x in found[split:] if x is first or x.kind != "bookkeeping")
    limits = (*_limit_notes(a, b, tops), *_state_notes(matches))
    return Diff(
        a,
        b,
        tuple(pairs),
        first=pairs[first.index] if first else None,
        followed=tuple(pairs[index] for index in later)[1:],
        harmless=(*_harmless_events(found[:split]), *(() if first else _harmless_noise(runs))),
        warnings=(*limits, *_ignore_notes(ignore, unused, finding)),
        **(vars(finding) if finding else {}),
    )


def _agent_within(run: Recording, other: Recording) -> Node | None:
    """If `run` is a command or block and `other` is one agent, return that agent's node in `run`.

    This lets a run recorded under `init()` be compared with one from `playhead record`.
    """
    around, alone = (each.root.attributes.get(semconv.RUN_ROOT) for each in (run, other))
    if around not in ("command", "block") or alone != "function":
        return None
    wanted = other.root
    named = [x for x in run.children(run.root) if (x.kind, x.name) == (wanted.kind, wanted.name)]
    same_input = [x for x in named if x.arguments_data == wanted.arguments_data]
    return next(iter(same_input or named), None)


def _state_notes(matches: Sequence[Match]) -> Iterator[str]:
    """Yield a warning if calls read different `self` or closure state, which fails a replay."""
    differing = [
        f"{path_text(found.path)} of {new.node.selector}"
        for old, new in matches
        if old and new and (found := first_difference(old.state or {}, new.state or {}))
    ]
    if differing:
        yield f"What a call read besides its arguments differs: {_list_names(differing)}."


def _ignore_notes(
    ignore: Sequence[str], unused: list[str], finding: CauseInfo | None
) -> Iterator[str]:
    yield from (f"--ignore {each} matches nothing." for each in unused)
    if finding and finding.cause == "code" and set(ignore) - set(unused):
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


def _limit_notes(a: Recording, b: Recording, tops: tuple[Node, Node]) -> Iterator[str]:
    for name, run, top in zip("AB", (a, b), tops, strict=True):
        if top is not run.root:
            yield f"Only {top.selector} of {name} is compared, since the other run is that alone."
        if run.status == "incomplete":
            yield f"{name} is incomplete, and is compared only as far as it goes."
        for gap in run.gaps:
            yield f"{name} has a gap, so a call that it lacks may have been made: {gap}"
        if cut := [node.selector for node in run.nodes if node.cut]:
            yield f"In {name}, the content of {_list_names(cut)} is cut short."
    key_a, key_b = (run.root.attributes.get(semconv.RUN_PSEUDONYM_KEY_ID) for run in (a, b))
    if key_a != key_b:
        yield "The runs do not share a key for pseudonyms, so personal data can look changed."


def _harmless_events(found: Sequence[DiffEvent]) -> Iterator[str]:
    phrases = {
        "answer": "had another result, which shows in nothing that followed",
        "result": "gave the same items in another order",
        "abandoned": "was cut short in one run",
        "bookkeeping": "had other ids or timings in its result",
    }
    for kind, phrase in phrases.items():
        if named := [event.call.node.selector for event in found if event.kind == kind]:
            yield f"{_list_names(named)} {phrase}."
    retries = [event for event in found if event.kind == "retry" and event.call.retried]
    yield from (answers.explain(event).evidence[0] for event in retries[:_MAX_NAMED])


def _harmless_noise(runs: causes.AlignedRuns) -> Iterator[str]:
    if series := entropy.differing_series(runs.calls_a, runs.calls_b):
        yield f"{_list_names([each.source for each in series])} gave other values."
    if arrival_order.swaps(runs.matches):
        yield "Calls that ran in parallel ended in another order."
    paired = [(a, b) for a, b in runs.matches if a and b]
    if moved := [a.node.selector for a, b in paired if a.served_by != b.served_by]:
        yield f"{_list_names(moved)} got the same answer from another served model or fingerprint."
    if runs.rebuilt:
        yield "The build ids differ."


def _list_names(names: Sequence[str]) -> str:
    return first_few(list(dict.fromkeys(names)), _MAX_NAMED)
