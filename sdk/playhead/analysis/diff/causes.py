"""Picks the first difference between two runs that matters, and diagnoses its cause.

An *action* is a difference in what the program itself did: a request, or a result that it computed.
The cause of the first action is sought among the differences that came before it.
"""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import playhead_semconv as semconv
from playhead.analysis.diff import answers, arrival_order, changes, entropy
from playhead.analysis.diff.alignment import Match
from playhead.analysis.diff.calls import DiffCall
from playhead.analysis.diff.events import DiffEvent
from playhead.analysis.diff.result import CauseInfo, Doubt, build_id
from playhead.envelope.recording import Recording

Diagnosis = tuple[DiffEvent, CauseInfo]
"""The first difference that matters, and the finding about its cause."""

_MAX_EVENTS = 50
_SHORT_WORD = 4


@dataclass(frozen=True)
class AlignedRuns:
    a: Recording
    b: Recording
    matches: Sequence[Match]
    calls_a: Sequence[DiffCall]
    calls_b: Sequence[DiffCall]

    @property
    def rebuilt(self) -> bool:
        """Whether both runs have a build id and the two differ, so the code is known to differ."""
        builds = build_id(self.a), build_id(self.b)
        return all(builds) and builds[0] != builds[1]

    def root_attribute(self, attribute: str) -> tuple[object, object]:
        return self.a.root.attributes.get(attribute), self.b.root.attributes.get(attribute)


def diagnose(runs: AlignedRuns, events: Sequence[DiffEvent]) -> Diagnosis | None:
    """Return the first of `events` that matters and its cause, or None if none matters.

    A step node that only returned its items in another order is skipped if that had no effect,
    since reporting it would hide the real change.
    """
    diagnosis = _diagnose(runs, events)
    if diagnosis is None or diagnosis[1].cause == "code" or not _is_shuffled(diagnosis[0]):
        return diagnosis
    step, finding = diagnosis
    rest = [event for event in events if not _is_shuffled(event)]
    actions = [event for event in rest if event.by_program][:_MAX_EVENTS]
    moved = changes.changed_words(step.edits)
    effects = changes.changed_words(edit for action in actions for edit in action.edits)
    if moved[0] & effects[0] or moved[1] & effects[1]:
        return diagnosis
    other = _diagnose(runs, rest)
    if other is None or not actions:
        return other
    event, found = other
    if found.cause == "code":  # No other cause was found, so blame the changed order.
        return diagnosis
    reason = f"{step.call.node.selector} gave its items in another order, which does not show."
    doubts = dict(found.doubts) | {finding.cause: reason}
    return event, replace(found, doubts=tuple(x for x in doubts.items() if x[0] != found.cause))


def _is_shuffled(event: DiffEvent) -> bool:
    """Return whether a step node inside an agent returned the same items in another order.

    Only an agent's result shows whether the order mattered: a command may have printed the items.
    """
    if (event.kind, event.call.node.kind) != ("result", "step"):
        return False
    agents = (call.node for call in event.call.lineage() if call.node.kind == "agent")
    in_agent = any(node.attributes.get(semconv.RUN_ROOT) in (None, "function") for node in agents)
    return in_agent and changes.only_reordered(event.edits)


def _diagnose(runs: AlignedRuns, events: Sequence[DiffEvent]) -> Diagnosis | None:
    actions = [e for e in events if e.by_program or (e.kind == "answer" and _is_state(e))]
    earlier = events[: events.index(actions[0])] if actions else events
    received = [event for event in earlier if event.kind == "answer"]
    if not actions:
        retries = [event for event in events if event.kind == "retry" and event.call.retried]
        broken = [event for event in events if event.kind == "broken off"]
        if found := received or ([] if broken else retries):
            return _blame_answer(runs, found[0], "Nothing that the program did changed with it.")
        return _blame_early_end(broken) if broken else None
    action = actions[0]
    if action.kind == "request" and action.call.parent is None:
        return action, _different_start(action)
    effects = changes.changed_words(edit for each in actions[:_MAX_EVENTS] for edit in each.edits)
    for event in received:
        old, new = changes.changed_words(event.edits)
        failed = any(call and call.failed for call in (event.a, event.b))
        if failed or not event.edits or old & effects[0] or new & effects[1]:
            return _blame_answer(runs, event)
    series = entropy.differing_series(runs.calls_a, runs.calls_b, action)
    if received and not (action.edits and entropy.visible_series(series, action.edits)[1]):
        return _blame_answer(runs, received[0])
    return _diagnose_action(runs, action, earlier, series)


def _is_state(event: DiffEvent) -> bool:
    return event.call.node.kind == "state"


def _blame_answer(runs: AlignedRuns, event: DiffEvent, *remarks: str) -> Diagnosis:
    finding = answers.explain(event)
    doubts = finding.doubts
    if runs.rebuilt and event.call.node.shape != "exchange":
        doubts += (("code", f"The function itself may have changed. {_build_ids(runs)}"),)
    return event, replace(finding, evidence=(*finding.evidence, *remarks), doubts=doubts)


def _different_start(action: DiffEvent) -> CauseInfo:
    a, b = action.a, action.b
    if a and b and a.identity != b.identity and a.inputs == b.inputs:
        return CauseInfo("code", ("The runs had the same input, and other entry points.",))
    return CauseInfo("input", ("The runs began with different input.",))


def _blame_early_end(events: Sequence[DiffEvent]) -> Diagnosis:
    paired = [event for event in events if event.a and event.b and not event.call.executes]
    single = [event for event in events if not (event.a and event.b)]
    event = (paired or single or events)[0]
    open_in_a = "unfinished" in event.a.outcome if event.a and event.b else event.a is None
    where = "before" if event in single else "in"
    line = (
        f"{'A' if open_in_a else 'B'} breaks off {where} {event.call.node.selector}, and the runs "
        "agree up to there. Its process was killed, or is still at work."
    )
    doubt: Doubt = ("code", "A recording does not say why its process stopped.")
    cause = answers.external_cause(event.call) if paired else "environment"
    return event, CauseInfo(cause, (line,), (doubt,))


def _diagnose_action(
    runs: AlignedRuns,
    action: DiffEvent,
    earlier: Sequence[DiffEvent],
    series: Sequence[entropy.Series],
) -> Diagnosis:
    """Find why the program did something different after getting the same answers in both runs.

    A cause whose values appear in the changed text is preferred. If a cause is only plausible and
    the build ids differ, the code is blamed instead.
    """
    name = action.call.node.selector
    if typed := next((each for each in series if each.source == "input"), None):
        return action, CauseInfo("input", (f"Other text was typed: {typed}.",))
    shown, whole = entropy.visible_series(series, action.edits)
    if shown and (whole or not runs.rebuilt):
        lines = tuple(f"{each}. That shows in {name}." for each in shown)
        rest: Doubt = ("code", "Other words changed too, in which no such value shows.")
        return action, CauseInfo("entropy", lines, () if whole else (rest,))
    swaps = arrival_order.swaps(runs.matches, action)
    maybe_code: Doubt = ("code", f"A change to the code would look the same. {_build_ids(runs)}")
    if swap := arrival_order.visible_swap(swaps, action):
        lines = (f"{swap}.", f"Their results are the same, and have changed places in {name}.")
        return action, CauseInfo("scheduling", lines, (maybe_code,) if runs.rebuilt else ())
    if passed_on := _leaked_noise(runs, action, earlier):
        return passed_on
    guesses = list(_guesses(runs, action, earlier, series, swaps))
    if guesses and not runs.rebuilt and not _is_state(action):
        event, finding = guesses[0]
        others = ((f.cause, f.evidence[0]) for _, f in guesses if f.cause != finding.cause)
        return event, replace(finding, doubts=(*finding.doubts, *others, maybe_code))
    doubts = {finding.cause: finding.evidence[0] for _, finding in reversed(guesses)}
    if _is_state(action) and action.a and action.b:
        line = f"{name} holds other state, and nothing earlier in the runs accounts for it."
        return action, CauseInfo("input", (line,), tuple(doubts.items()))
    doubts = dict(_weak_doubts(runs, earlier, series, swaps)) | doubts
    line = f"All that came before was equal, and the program {_describe_action(action)}."
    return action, CauseInfo("code", (line, _build_ids(runs)), tuple(doubts.items()))


def _describe_action(action: DiffEvent) -> str:
    name = action.call.node.selector
    if action.kind == "result":
        return f"ended {name} otherwise"
    if action.a and action.b:
        return f"asked for something else in {name}"
    return f"made the call {name} only in {'A' if action.a else 'B'}"


def _build_ids(runs: AlignedRuns) -> str:
    if not (build_id(runs.a) or build_id(runs.b)):
        return "Neither run has a build id."
    a, b = (build_id(run) or "not recorded" for run in (runs.a, runs.b))
    return f"Build id of A: {a}. Build id of B: {b}."


def _leaked_noise(
    runs: AlignedRuns, action: DiffEvent, earlier: Sequence[DiffEvent]
) -> Diagnosis | None:
    """Find a normally harmless difference, such as a response id, that ended up in `action`."""
    old, new = changes.changed_words(action.edits)
    exchanges = [
        DiffEvent("metadata", index, a, b)
        for index, (a, b) in enumerate(runs.matches)
        if a and b and a.node.kind in ("llm", "http") and action.follows(a, b)
    ]
    quiet = [event for event in earlier if event.kind == "bookkeeping"]
    for event in (*quiet, *exchanges[-_MAX_EVENTS:]):
        for difference in event.differences:
            removed, added = changes.changed_words(changes.edits([difference]))
            used = [*(removed & old), *(added & new)]
            distinctive = not runs.rebuilt or any(len(word) > _SHORT_WORD for word in used)
            if removed & old and added & new and distinctive:
                line = (
                    f"{event.call.node.selector} had the same input and the same answer, but other "
                    f"metadata, which the program passed on to {action.call.node.selector}."
                )
                return event, CauseInfo(answers.external_cause(event.call), (line,))
    for event in earlier:
        if event.kind == "retry" and event.call.retried:
            error_words = set(map(str.lower, changes.words(answers.failure_text(event.call))))
            if error_words & (old if event.a else new) - {"http", "error", "the", "a", "is", "to"}:
                remark = f"The failure shows in {action.call.node.selector}."
                return _blame_answer(runs, event, remark)
    return None


def _guesses(
    runs: AlignedRuns,
    action: DiffEvent,
    earlier: Sequence[DiffEvent],
    series: Sequence[entropy.Series],
    swaps: Sequence[arrival_order.Swap],
) -> Iterator[Diagnosis]:
    """Yield plausible causes of `action` that its text does not confirm, the likeliest first."""
    name = action.call.node.selector
    if line := _indirect_input_change(runs, action):
        yield action, CauseInfo("input", (line,))
    if race := arrival_order.decisive_race(swaps, action):
        yield action, CauseInfo("scheduling", (f"{race}. The program went on with the first.",))
    for event in earlier:
        if event.kind == "abandoned" and event.a and event.b and not event.call.executes:
            line = f"{event.call.node.selector} had the same input, and was cut short in one run."
            doubt: Doubt = ("scheduling", "A timer or another task got there first.")
            if event.a.abandoned or event.b.abandoned:
                yield event, CauseInfo(answers.external_cause(event.call), (line,), (doubt,))
            else:
                yield event, CauseInfo("scheduling", (line,))
    reordered = changes.only_reordered(action.edits)
    if reordered and not swaps and arrival_order.wake_order_differs(runs.matches):
        line = f"Tasks or threads ended in another order, and {name} has the same words, reordered."
        yield action, CauseInfo("scheduling", (line,))
    lanes_differ = arrival_order.lanes_differ(runs.matches)
    if likely := entropy.plausible_series(series, action.edits, lanes_differ):
        line = f"{likely}, which can have decided the change in {name}."
        yield action, CauseInfo("entropy", (line,))
    seeds = runs.root_attribute(semconv.RUN_HASH_SEED)
    if reordered and None not in seeds and seeds[0] != seeds[1]:
        line = f"The hash seed, which orders sets, was {seeds[0]} in A and {seeds[1]} in B."
        yield action, CauseInfo("entropy", (line, f"{name} has the same words, reordered."))


def _indirect_input_change(runs: AlignedRuns, action: DiffEvent) -> str | None:
    """Describe a change in the command line, an outermost agent's input, or the first prompt.

    These serve as the input of a run whose root node has none. Returns None if none changed.
    """
    old, new = runs.root_attribute(semconv.RUN_COMMAND)
    if isinstance(old, tuple | list) and isinstance(new, tuple | list):
        arguments = {*old[1:]} ^ {*new[1:]}
        if arguments and not any(str(each).endswith(".py") for each in arguments):
            return f"The command was `{shlex.join(old)}` in A, and `{shlex.join(new)}` in B."
    root = runs.calls_a[0]
    if action.kind != "request" or not (action.a and action.b) or root.inputs:
        return None
    wrapped = root.node is runs.a.root and root.node.attributes.get(semconv.RUN_ROOT) != "function"
    if wrapped and action.a.node.kind == "agent" and action.a.parent is root:
        return f"{action.a.node.selector}, an outermost agent, was given other input."
    first = next((call for call in runs.calls_a if call.node.kind == "llm"), None)
    is_first_prompt = runs.a.foreign and action.a is first
    if is_first_prompt and all(_from_user(action.a, d.path) for d in action.differences):
        return "The first model call has another message from the user."
    return None


def _from_user(call: DiffCall, path: tuple[str | int, ...]) -> bool:
    match path:
        case ("input", "messages", int(place), *_):
            return any(each.get("role") == "user" for each in call.inputs["messages"][place:][:1])
    return False


def _weak_doubts(
    runs: AlignedRuns,
    earlier: Sequence[DiffEvent],
    series: Sequence[entropy.Series],
    swaps: Sequence[arrival_order.Swap],
) -> Iterator[Doubt]:
    """Yield other causes that cannot be ruled out when the code is blamed, with the reasons."""
    if series:
        sources = ", ".join(dict.fromkeys(each.source for each in series))
        line = f"{sources} gave other values. None shows, but one may have picked a branch."
        yield "entropy", line
    if swaps:
        yield "scheduling", f"{swaps[0]}. That does not show in the change."
    for event in earlier:
        if event.kind in ("retry", "bookkeeping"):
            what = "failed before a retry" if event.kind == "retry" else "had other ids or timings"
            yield answers.external_cause(event.call), f"{event.call.node.selector} {what}."
    if not runs.rebuilt:
        line = (
            "Nothing shows that the code changed. It may have read something that is not "
            "recorded, such as a file or a variable, which playhead.state() would record."
        )
        yield "input", line
