"""Chooses the first difference that matters, and names its cause."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import playhead_semconv as semconv
from playhead.analysis.diff import answers, arrival_order, changes, entropy
from playhead.analysis.diff.alignment import Match
from playhead.analysis.diff.calls import Call
from playhead.analysis.diff.events import Event
from playhead.analysis.diff.result import Cause, Finding, build_id
from playhead.envelope.recording import Recording

Verdict = tuple[Event, Finding]

_MAX_LOOKED_AT = 50
_SHORT = 4


@dataclass(frozen=True)
class Runs:
    a: Recording
    b: Recording
    matches: Sequence[Match]
    calls_a: Sequence[Call]
    calls_b: Sequence[Call]

    @property
    def rebuilt(self) -> bool:
        """Whether the code is known to differ."""
        builds = build_id(self.a), build_id(self.b)
        return all(builds) and builds[0] != builds[1]

    def stated(self, attribute: str) -> tuple[object, object]:
        return self.a.root.attributes.get(attribute), self.b.root.attributes.get(attribute)


def judge(runs: Runs, events: Sequence[Event]) -> Verdict | None:
    acts = [e for e in events if e.by_program or (e.sort == "answer" and _is_state(e))]
    earlier = events[: events.index(acts[0])] if acts else events
    received = [event for event in earlier if event.sort == "answer"]
    if not acts:
        retries = [event for event in events if event.sort == "retry" and event.call.retried]
        broken = [event for event in events if event.sort == "broken off"]
        if found := received or ([] if broken else retries):
            return _answer(runs, found[0], "Nothing that the program did changed with it.")
        return _broken_off(broken) if broken else None
    act = acts[0]
    if act.sort == "request" and act.call.parent is None:
        return act, _began_otherwise(act)
    effects = changes.sides(edit for each in acts[:_MAX_LOOKED_AT] for edit in each.edits)
    for event in received:
        old, new = changes.sides(event.edits)
        failed = any(call and call.failed for call in (event.a, event.b))
        if failed or not event.edits or old & effects[0] or new & effects[1]:
            return _answer(runs, event)
    series = entropy.differing(runs.calls_a, runs.calls_b, act)
    if received and not (act.edits and entropy.shown(series, act.edits)[1]):
        return _answer(runs, received[0])
    return _unprompted(runs, act, earlier, series)


def _is_state(event: Event) -> bool:
    return event.call.node.kind == "state"


def _answer(runs: Runs, event: Event, *remarks: str) -> Verdict:
    finding = answers.explain(event)
    doubts = finding.doubts
    if runs.rebuilt and event.call.node.shape != "exchange":
        doubts += (("code", f"The function itself may have changed. {_builds(runs)}"),)
    return event, replace(finding, evidence=(*finding.evidence, *remarks), doubts=doubts)


def _began_otherwise(act: Event) -> Finding:
    if act.a and act.b and act.a.sort != act.b.sort and act.a.asked == act.b.asked:
        return Finding("code", ("The runs had the same input, and other entry points.",))
    return Finding("input", ("The runs began with different input.",))


def _broken_off(events: Sequence[Event]) -> Verdict:
    paired = [event for event in events if event.a and event.b and not event.call.executes]
    single = [event for event in events if not (event.a and event.b)]
    event = (paired or single or events)[0]
    open_in_a = "unfinished" in event.a.got if event.a and event.b else event.a is None
    where = "before" if event in single else "in"
    line = (
        f"{'A' if open_in_a else 'B'} breaks off {where} {event.call.node.selector}, and the runs "
        "agree up to there. Its process was killed, or is still at work."
    )
    doubt: tuple[Cause, str] = ("code", "A recording does not say why its process stopped.")
    return event, Finding(
        answers.outside(event.call) if paired else "environment", (line,), (doubt,)
    )


def _unprompted(
    runs: Runs, act: Event, earlier: Sequence[Event], series: Sequence[entropy.Series]
) -> Verdict:
    """The program did something else, though every answer that it had was the same.

    What shows in the change is believed first. What merely fits it gives way to another build.
    """
    name = act.call.node.selector
    if typed := next((each for each in series if each.source == "input"), None):
        return act, Finding("input", (f"Other text was typed: {typed}.",))
    shown, whole = entropy.shown(series, act.edits)
    if shown and (whole or not runs.rebuilt):
        lines = tuple(f"{each}. That shows in {name}." for each in shown)
        rest: tuple[Cause, str] = ("code", "Other words changed too, in which no such value shows.")
        return act, Finding("entropy", lines, () if whole else (rest,))
    swaps = arrival_order.swaps(runs.matches, act)
    maybe_code: tuple[Cause, str] = (
        "code",
        f"A change to the code would look the same. {_builds(runs)}",
    )
    if swap := arrival_order.shown(swaps, act):
        lines = (f"{swap}.", f"Their results are the same, and have changed places in {name}.")
        return act, Finding("scheduling", lines, (maybe_code,) if runs.rebuilt else ())
    if passed_on := _passed_on(runs, act, earlier):
        return passed_on
    guesses = list(_guesses(runs, act, earlier, series, swaps))
    if guesses and not runs.rebuilt and not _is_state(act):
        event, finding = guesses[0]
        others = ((f.cause, f.evidence[0]) for _, f in guesses if f.cause != finding.cause)
        return event, replace(finding, doubts=(*finding.doubts, *others, maybe_code))
    doubts = {finding.cause: finding.evidence[0] for _, finding in reversed(guesses)}
    if _is_state(act) and act.a and act.b:
        line = f"{name} holds other state, and nothing earlier in the runs accounts for it."
        return act, Finding("input", (line,), tuple(doubts.items()))
    doubts = dict(_faint_doubts(runs, earlier, series, swaps)) | doubts
    line = f"All that came before was equal, and the program {_deed(act)}."
    return act, Finding("code", (line, _builds(runs)), tuple(doubts.items()))


def _deed(act: Event) -> str:
    name = act.call.node.selector
    if act.sort == "result":
        return f"ended {name} otherwise"
    if act.a and act.b:
        return f"asked for something else in {name}"
    return f"made the call {name} only in {'A' if act.a else 'B'}"


def _builds(runs: Runs) -> str:
    if not (build_id(runs.a) or build_id(runs.b)):
        return "Neither run has a build id."
    a, b = (build_id(run) or "not recorded" for run in (runs.a, runs.b))
    return f"Build id of A: {a}. Build id of B: {b}."


def _passed_on(runs: Runs, act: Event, earlier: Sequence[Event]) -> Verdict | None:
    """A difference that would be noise, had the program not used it."""
    old, new = changes.sides(act.edits)
    exchanges = [
        Event("metadata", index, a, b)
        for index, (a, b) in enumerate(runs.matches)
        if a and b and a.node.kind in ("llm", "http") and act.follows(a, b)
    ]
    quiet = [event for event in earlier if event.sort == "bookkeeping"]
    for event in (*quiet, *exchanges[-_MAX_LOOKED_AT:]):
        for difference in event.differences:
            gone, come = changes.sides(changes.edits([difference]))
            used = [*(gone & old), *(come & new)]
            telling = not runs.rebuilt or any(len(word) > _SHORT for word in used)
            if gone & old and come & new and telling:
                line = (
                    f"{event.call.node.selector} had the same input and the same answer, but other "
                    f"metadata, which the program passed on to {act.call.node.selector}."
                )
                return event, Finding(answers.outside(event.call), (line,))
    for event in earlier:
        if event.sort == "retry" and event.call.retried:
            said = set(map(str.lower, changes.words(answers.failure(event.call))))
            if said & (old if event.a else new) - {"http", "error", "the", "a", "is", "to"}:
                return _answer(runs, event, f"The failure shows in {act.call.node.selector}.")
    return None


def _guesses(
    runs: Runs,
    act: Event,
    earlier: Sequence[Event],
    series: Sequence[entropy.Series],
    swaps: Sequence[arrival_order.Swap],
) -> Iterator[Verdict]:
    """Causes that fit the change without showing in it, the likeliest first."""
    name = act.call.node.selector
    if line := _other_arguments(runs, act):
        yield act, Finding("input", (line,))
    if race := arrival_order.won(swaps, act):
        yield act, Finding("scheduling", (f"{race}. The program went on with the first.",))
    for event in earlier:
        if event.sort == "abandoned" and event.a and event.b and not event.call.executes:
            cut = [run for run, call in (("A", event.a), ("B", event.b)) if call.abandoned]
            line = f"{event.call.node.selector} had the same input, and was cut short in one run."
            doubt: tuple[Cause, str] = ("scheduling", "A timer or another task got there first.")
            if cut:
                yield event, Finding(answers.outside(event.call), (line,), (doubt,))
            else:
                yield event, Finding("scheduling", (line,))
    reordered = changes.only_reordered(act.edits)
    if reordered and not swaps and arrival_order.lanes_woke_otherwise(runs.matches):
        line = f"Tasks or threads ended in another order, and {name} has the same words, reordered."
        yield act, Finding("scheduling", (line,))
    if likely := entropy.likely(series, act.edits, arrival_order.started_otherwise(runs.matches)):
        yield act, Finding("entropy", (f"{likely}, which can have decided the change in {name}.",))
    seeds = runs.stated(semconv.RUN_HASH_SEED)
    if reordered and None not in seeds and seeds[0] != seeds[1]:
        line = f"The hash seed, which orders sets, was {seeds[0]} in A and {seeds[1]} in B."
        yield act, Finding("entropy", (line, f"{name} has the same words, reordered."))


def _other_arguments(runs: Runs, act: Event) -> str | None:
    """A command, a block or a trace has no input of its own. What stands for it may differ."""
    old, new = runs.stated(semconv.RUN_COMMAND)
    if isinstance(old, tuple | list) and isinstance(new, tuple | list):
        arguments = {*old[1:]} ^ {*new[1:]}
        if arguments and not any(str(each).endswith(".py") for each in arguments):
            return f"The command was `{shlex.join(old)}` in A, and `{shlex.join(new)}` in B."
    root = runs.calls_a[0]
    if act.sort != "request" or not (act.a and act.b) or root.asked:
        return None
    wrapped = root.node is runs.a.root and root.node.attributes.get(semconv.RUN_ROOT) != "function"
    if wrapped and act.a.node.kind == "agent" and act.a.parent is root:
        return f"{act.a.node.selector}, an outermost agent, was given other input."
    first = next((call for call in runs.calls_a if call.node.kind == "llm"), None)
    if (
        runs.a.foreign
        and act.a is first
        and all(_from_user(act.a, d.path) for d in act.differences)
    ):
        return "The first model call has another message from the user."
    return None


def _from_user(call: Call, path: tuple[str | int, ...]) -> bool:
    match path:
        case ("input", "messages", int(place), *_):
            return any(each.get("role") == "user" for each in call.asked["messages"][place:][:1])
    return False


def _faint_doubts(
    runs: Runs,
    earlier: Sequence[Event],
    series: Sequence[entropy.Series],
    swaps: Sequence[arrival_order.Swap],
) -> Iterator[tuple[Cause, str]]:
    """What differed before a change, without any sign that it led to it."""
    if series:
        sources = ", ".join(dict.fromkeys(each.source for each in series))
        yield (
            "entropy",
            f"{sources} gave other values. None shows, but one may have picked a branch.",
        )
    if swaps:
        yield "scheduling", f"{swaps[0]}. That does not show in the change."
    for event in earlier:
        if event.sort in ("retry", "bookkeeping"):
            what = "failed before a retry" if event.sort == "retry" else "had other ids or timings"
            yield answers.outside(event.call), f"{event.call.node.selector} {what}."
    if not runs.rebuilt:
        yield (
            "input",
            (
                "Nothing shows that the code changed. It may have read something that is not "
                "recorded, such as a file or a variable, which playhead.state() would record."
            ),
        )
