"""Sets one freed run against the replay that freed nothing."""

from __future__ import annotations

from dataclasses import replace

from playhead.analysis.diff import Pair, compare
from playhead.analysis.gate.verdicts import objection
from playhead.analysis.vary import attempts
from playhead.analysis.vary.plan import Layer
from playhead.analysis.vary.results import Trial
from playhead.analysis.vary.trajectory import PATH_KINDS, Course
from playhead.envelope.node import EXECUTING_KINDS
from playhead.envelope.recording import Recording
from playhead.process.pool import Done
from playhead.replayer.divergence import Divergence
from playhead.replayer.live_calls import CAPPED


def judge(done: Done, control: Course, layer: Layer) -> Trial:
    result, divergence = done.report.result, done.divergence
    if result is None or done.problem is not None or done.ending.timed_out:
        # Nothing says how far it got, so it is charged for all that it was allowed.
        error = objection(done) or ""
        return Trial(0 if done.problem else layer.allowed, error.removeprefix("Divergence at "))
    live_calls = _live_calls(result)
    result = attempts.without_retries(result)
    if error := attempts.unreached(result, control.run):
        return Trial(live_calls, error)

    course = replace(control, run=result)
    path_changed = course.leaves(control, whole=divergence is None)
    diff = compare(control.run, result, layer.options.ignore)
    if divergence is None:
        outcome_changed = course.failed != control.failed or course.outcome != control.outcome
        changed = control.run.root.selector if path_changed or outcome_changed else None
        parts_at = diff.selector or changed
        return Trial(live_calls, "", parts_at, path_changed, outcome_changed, course.failed)

    capped = str(divergence).startswith(CAPPED)
    asked = _unanswered_kind(divergence)
    path_changed |= course.asks_for_more(control) or (asked in PATH_KINDS and not capped)
    return Trial(
        live_calls,
        parts_at=_before_the_stop(diff.first) or (None if capped else divergence.selector),
        path_changed=path_changed or None,
        stopped=_why(divergence, asked, capped),
        capped=capped,
    )


def _live_calls(run: Recording) -> int:
    live = [node for node in run.nodes if node.source == "live"]
    models = {node.id for node in live if node.kind == "llm"}
    return len(live) - len({node.parent_id for node in live} & models)


def _unanswered_kind(divergence: Divergence) -> str | None:
    """The kind of the call that had no answer. A refused connection names the node around it."""
    is_call = divergence.unrecorded and "the network guard refused" not in str(divergence)
    return divergence.selector.partition("#")[0].partition(":")[0] if is_call else None


def _before_the_stop(first: Pair | None) -> str | None:
    """Calls that are missing, and agents that did not end, only show that the run was stopped."""
    if first is None or first.status == "dropped" or first.node.kind in EXECUTING_KINDS:
        return None
    return first.node.selector


def _why(divergence: Divergence, asked: str | None, capped: bool) -> str:
    series = divergence.selector.rpartition("#")[0] or divergence.selector
    if capped:
        return "The cap on live calls stopped it. A higher --max-calls gives each run more."
    if asked is None or asked in EXECUTING_KINDS:
        return " ".join(line.strip() for line in str(divergence).split("\n")[:2])
    # A model's id for a call differs wherever its arguments do, and may come first.
    path = "input" if divergence.path.endswith(("call.id", "call_id")) else divergence.path
    how = f"with another {path}" if path else "where none was recorded"
    return f"It called {series} {how}, which was not run. --fallback {series} would run it."
