"""Judges replays: whether one matched its recording, several agree, or the agent survived."""

import re
import signal
from collections.abc import Sequence

from playhead.analysis.gate.results import Outcome
from playhead.envelope.difference import printable
from playhead.envelope.recording import Recording
from playhead.envelope.truncate import shortened
from playhead.process.pool import JobResult
from playhead.replayer.matching.ignore import IgnoreRules
from playhead.replayer.options import Options
from playhead_exporter.redact import Redactor

_ADDRESS = re.compile(r"(?<= at )0x[0-9a-fA-F]{6,}")
_MAX_LINE_LENGTH = 400


def outcome(done: JobResult, scenario: str) -> tuple[Outcome, str]:
    """Return a scenario's outcome and the reason. `scenario` is its fault, as `KIND@SELECTOR`."""
    report, divergence = done.report, done.divergence
    if done.problem is not None and not done.ending.timed_out:
        return "failed", _line(done.problem)
    if divergence is not None and divergence.unrecorded:
        return "inconclusive", _line(f"It asked for what was never recorded: {_summary(done)}")
    if report.result is not None and scenario not in report.injected:
        return "inconclusive", "The fault was never reached."
    if done.ending.timed_out or report.result is None:
        return "failed", _abrupt_end(done)
    if divergence is not None:
        return "failed", _line(_summary(done))
    return ("failed", reason) if (reason := failure(done)) else ("survived", "")


def failure(done: JobResult) -> str:
    """Return how the agent failed in a replay that ran to its end, or "" if it did not fail."""
    status = done.ending.status
    exited = f"The exit status is {status}" if status else ""
    return _line("; ".join(done.report.failures) or exited)


def replay_problem(done: JobResult) -> str | None:
    """Return why a replay without faults did not match its recording, or None if it did."""
    if done.ending.timed_out:
        return f"{_abrupt_end(done)} If it is only slow, raise --timeout."
    if done.problem is not None:
        return done.problem
    if done.divergence is not None:
        return _ADDRESS.sub("0x…", str(done.divergence)) + _last_output_line(done)
    if done.report.result is None:
        return "The program ended without calling the recorded agent." + _last_output_line(done)
    return None


def disagreement(
    recording: Recording, options: Options, replays: Sequence[JobResult]
) -> str | None:
    """Return a message if the replays differ in digest or in whether the agent failed, or None.

    Values that `options.ignore` covers are left out of the digests.
    """
    if all(done.report.proven for done in replays):
        return None
    ignoring, recorded = IgnoreRules(recording, options), {n.selector: n for n in recording.nodes}
    digests = {
        ignoring.digest((node, recorded.get(node.selector)) for node in done.report.result.nodes)
        for done in replays
        if done.report.result is not None
    }
    if len(digests) == 1 and len({bool(failure(done)) for done in replays}) == 1:
        return None
    return (
        f"The {len(replays)} replays do not agree: the code, or a live node, does something else "
        "each time. Make it repeatable, or ignore= the value that varies."
    )


def failed_as_recorded(recording: Recording) -> bool:
    """Return whether the recorded run itself had an error or a failed check."""
    checks = (passed for node in recording.nodes for _, passed in node.checks)
    if recording.foreign:  # Its root only represents the trace, and has no outcome.
        return any(node.failed for node in recording.nodes)
    return recording.status == "error" or recording.root.failed or not all(checks)


def _abrupt_end(done: JobResult) -> str:
    status = done.ending.status
    if done.ending.timed_out:
        return "It did not end within the time limit."
    if status is not None and status < 0:
        return f"Its process was ended by signal {-status} ({signal.strsignal(-status)})."
    how = "" if status is None else f", with status {status}"
    return f"Its process ended abruptly{how}, before the agent did."


def _summary(done: JobResult) -> str:
    """Return a divergence's first two lines. The rest is advice, and timing-dependent notes."""
    first, _, rest = str(done.divergence).partition("\n")
    second = rest.partition("\n")[0].strip()
    return f"{first.removeprefix('Divergence at ')}. {second}"


def _last_output_line(done: JobResult) -> str:
    """Return the program's last line of output if the agent never ran, since it may say why."""
    if done.report.result is not None or not done.ending.status:
        return ""
    lines = Redactor().text(done.ending.output).strip().splitlines()
    return f"\n  Its last line of output: {_line(lines[-1])}" if lines else ""


def _line(text: str) -> str:
    return shortened(printable(_ADDRESS.sub("0x…", text)), _MAX_LINE_LENGTH)
