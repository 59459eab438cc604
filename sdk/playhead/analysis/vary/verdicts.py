"""Compares a run that had one layer live with the control replay, which had nothing live."""

from dataclasses import replace

from playhead.analysis.diff import Pair, compare
from playhead.analysis.gate.verdicts import replay_problem
from playhead.analysis.vary import attempts
from playhead.analysis.vary.plan import Layer
from playhead.analysis.vary.results import Trial
from playhead.analysis.vary.trajectory import PATH_KINDS, Trajectory
from playhead.envelope.node import EXECUTING_KINDS
from playhead.envelope.recording import Recording
from playhead.process.pool import JobResult
from playhead.replayer.divergence import Divergence
from playhead.replayer.live_calls import LIVE_LIMIT_HEADING


def judge(done: JobResult, control: Trajectory, layer: Layer) -> Trial:
    """Return how a finished run differs from the control replay, or why it cannot be compared."""
    result, divergence = done.report.result, done.divergence
    if result is None or done.problem is not None or done.ending.timed_out:
        # It is unknown how far the run got, so count every live call that it was allowed.
        error = replay_problem(done) or ""
        return Trial(0 if done.problem else layer.allowed, error.removeprefix("Divergence at "))
    live_calls = _live_calls(result)
    result = attempts.without_retries(result)
    if error := attempts.model_error(result, control.run):
        return Trial(live_calls, error)

    run = replace(control, run=result)
    path_changed = run.path_differs(control, whole=divergence is None)
    diff = compare(control.run, result, layer.options.ignore)
    if divergence is None:
        outcome_changed = run.failed != control.failed or run.outcome != control.outcome
        changed = control.run.root.selector if path_changed or outcome_changed else None
        parts_at = diff.selector or changed
        return Trial(live_calls, "", parts_at, path_changed, outcome_changed, run.failed)

    capped = str(divergence).startswith(LIVE_LIMIT_HEADING)
    asked = _unanswered_kind(divergence)
    path_changed |= run.asks_for_more(control) or (asked in PATH_KINDS and not capped)
    return Trial(
        live_calls,
        parts_at=_before_the_stop(diff.first) or (None if capped else divergence.selector),
        path_changed=path_changed or None,
        stopped=_stop_reason(divergence, asked, capped),
        capped=capped,
    )


def _live_calls(run: Recording) -> int:
    live = [node for node in run.nodes if node.source == "live"]
    models = {node.id for node in live if node.kind == "llm"}
    return len(live) - len({node.parent_id for node in live} & models)


def _unanswered_kind(divergence: Divergence) -> str | None:
    """Return the node kind of the unrecorded call that stopped a replay, or None if no call did."""
    is_call = divergence.unrecorded and "the network guard refused" not in str(divergence)
    return divergence.selector.partition("#")[0].partition(":")[0] if is_call else None


def _before_the_stop(first: Pair | None) -> str | None:
    """Return the first difference's selector, unless it only shows that the run was stopped."""
    if first is None or first.status == "dropped" or first.node.kind in EXECUTING_KINDS:
        return None
    return first.node.selector


def _stop_reason(divergence: Divergence, asked: str | None, capped: bool) -> str:
    series = divergence.selector.rpartition("#")[0] or divergence.selector
    if capped:
        return "The cap on live calls stopped it. A higher --max-calls gives each run more."
    if asked is None or asked in EXECUTING_KINDS:
        return " ".join(line.strip() for line in str(divergence).split("\n")[:2])
    # A model's id for a call differs wherever its arguments do, and may come first.
    path = "input" if divergence.path.endswith(("call.id", "call_id")) else divergence.path
    how = f"with another {path}" if path else "where none was recorded"
    return f"It called {series} {how}, which was not run. --fallback {series} would run it."
