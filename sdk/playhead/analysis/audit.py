"""The checks of `verify` that go beyond signatures: causal links, and replaying each run."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from playhead.analysis.links.check import Links, check_links
from playhead.envelope.recording import STARTUP_ROOT, Recording
from playhead.envelope.truncate import first_few
from playhead.process.replay_command import replay_command
from playhead.replayer.options import Options
from playhead.replayer.report import NOT_THE_SAME
from playhead.runtime.entry_points import CannotRunError
from playhead.runtime.sources.linked_runs import with_linked
from playhead.runtime.sources.load import RecordingNotFoundError, resolve
from playhead.runtime.sources.locations import from_signed, open_sources
from playhead_exporter import log as signed_log
from playhead_exporter.errors import PlayheadError


@dataclass(frozen=True)
class Execution:
    """The outcome of replaying one run for `verify --replay`."""

    run_id: str
    verdict: Literal["equal", "unproven", "diverged", "not_replayable", "not_run"]
    """`equal`, `diverged`, or one of the following.

    - `unproven`: the digests are equal, but a side effect was allowed or something not compared.
    - `not_replayable`: the run has a gap, is incomplete, or is one call outside any agent.
    - `not_run`: the run is replayable, but the replay could not be started.
    """
    detail: str
    recorded_digest: str | None = None
    digest: str | None = None
    unchecked: tuple[str, ...] = ()
    let_through: tuple[str, ...] = ()


@dataclass(frozen=True)
class Audit:
    """The results of the link check and the replays. Each is None if it was not requested."""

    links: Mapping[str, Links] | None = None
    executions: tuple[Execution, ...] | None = None
    unread: tuple[str, ...] = ()
    """An error message for each run that could not be read as a recording."""
    partial: bool = False
    """Whether only some of the log's runs were selected."""

    def count(self, verdict: str) -> int:
        return sum(each.verdict == verdict for each in self.executions or ())

    @property
    def holding(self) -> int:
        """The number of replays whose digest equals the recorded one, proven or not."""
        return self.count("equal") + self.count("unproven")

    @property
    def faults(self) -> int:
        return sum(len(links.faults) for links in (self.links or {}).values())

    @property
    def failed(self) -> bool:
        return bool(self.faults or self.count("diverged") or self.let_through)

    @property
    def let_through(self) -> bool:
        return any(each.let_through for each in self.executions or ())

    @property
    def done(self) -> bool:
        """Whether every requested check was carried out, and on at least one run."""
        if self.executions is not None and (self.count("not_run") or not self.holding):
            return False
        return not self.unread and (self.links is None or bool(self.links))

    def proven(self) -> Iterator[str]:
        if equal := self.count("equal"):
            yield (
                f"The code that is here, given the recorded answers, does the same again in "
                f"{_runs(equal)}: the digests are equal."
            )
        checked = sum(each.checked for each in (self.links or {}).values())
        if checked and not self.faults:
            yield (
                f"The {checked} links that could be checked hold: each of those tool calls is one "
                "that a model asked for, and each result in a prompt is what the tool returned."
            )

    def not_proven(self) -> Iterator[str]:
        if self.executions is None:
            yield "That the code does the same again. --replay checks that, for a trusted signer."
        elif left := len(self.executions) - self.count("equal"):
            yield f"That the code does the same again in {_runs(left)}."
        if any(each.unchecked for each in self.executions or ()):
            yield "That the values listed as unchecked are the recorded ones."
        if self.holding:
            yield "That a model or a tool would give the recorded answer again: each was stubbed."
        if self.links is None:
            yield "That each action follows from what a model asked for. --links checks that."
        elif not any(each.checked for each in self.links.values()):
            yield "That any action follows from what a model asked for: no link could be checked."
        elif any(each.unchecked or each.plain for each in self.links.values()):
            yield "Why the calls listed as plain code's or as unchecked were made."
        if self.partial:
            yield "Links and execution of the runs that were not named."
        yield from (f"Links and execution of one run. {reason}" for reason in self.unread)


def audit(
    report: signed_log.VerifyReport,
    targets: Sequence[Path],
    refs: Sequence[str],
    *,
    trust: signed_log.Trust,
    links: bool,
    execute: Callable[[Recording], Execution] | None,
) -> Audit:
    """Check the links of the runs in verified logs or a bundle, and replay them, as requested.

    `report` is the result of verifying `targets`. `refs` selects runs; empty means all. `execute`
    replays one run, or is None for no replays.
    """
    linked: dict[str, Links] = {}
    executions, unread, covered = [], [], set[str]()
    logs = open_sources(targets) if report.kind == "log" else []
    for run in _signed_runs(report.kind, targets, refs, trust):
        if isinstance(run, str):
            unread.append(run)
            continue
        _require_verified(run.signer, report)
        try:
            recording = from_signed(run)
            replayed = with_linked(recording, logs) if execute else recording
        except signed_log.TamperedError:
            raise
        except PlayheadError as error:
            unread.append(str(error))
            continue
        covered |= {each.id for each in (recording, *recording.linked)}
        for each in replayed.linked:
            # One that was joined from several of the logs has no signer.
            if each.signer is not None:
                _require_verified(each.signer, report)
        if links:
            linked |= {each.id: check_links(each) for each in (recording, *recording.linked)}
        if execute is not None and (refs or recording.form != STARTUP_ROOT):
            executions.append(execute(replayed))
    return Audit(
        linked if links else None,
        tuple(executions) if execute else None,
        tuple(unread),
        partial=bool(refs) and (report.kind == "log" or len(covered) < report.runs),
    )


def _require_verified(signer: str, report: signed_log.VerifyReport) -> None:
    """Raise if `report` does not list `signer`: the files were swapped after verification."""
    if signer not in report.signers:
        raise signed_log.TamperedError(f"{report.target} changed while it was verified. Try again.")


def _runs(count: int) -> str:
    return "1 run" if count == 1 else f"{count} runs"


def _signed_runs(
    kind: str, targets: Sequence[Path], refs: Sequence[str], trust: signed_log.Trust
) -> Iterator[signed_log.SignedRun | str]:
    """Yield each selected run, or a message that says why it cannot be read."""
    if kind == "bundle":
        (target,) = targets
        runs = signed_log.read_bundle_runs(target, trust=trust)
        starts = [resolve(ref, target) if ref == "last" else ref.lower() for ref in refs]
        for ref in starts:
            if not any(run.id.startswith(ref) for run in runs):
                held = first_few([run.id for run in runs], 3)
                raise RecordingNotFoundError(
                    f"{target} holds run {held}, not {ref}. Leave out --run."
                )
        yield from (run for run in runs if not refs or run.id.startswith(tuple(starts)))
        return
    named = [resolve(ref, targets) for ref in refs]
    for log in map(signed_log.Log.open, targets):
        if refs:
            ids = [run_id for run_id in named if log.ids(run_id)]
        else:
            ids = [run.id for run in reversed(log.runs(None)) if run.status != "erased"]
        for run_id in dict.fromkeys(ids):
            try:
                yield log.read(run_id)
            except signed_log.TamperedError:
                raise
            except PlayheadError as error:
                yield str(error)


def replay_run(
    recording: Recording, command: Sequence[str], app: str | None, stdout: int
) -> Execution:
    """Replay a run strictly in a child process whose output goes to the descriptor `stdout`.

    Without `command`, the recorded command is run, provided that the recording is trusted.
    """
    if (reason := _why_not_replayable(recording, command)) is not None:
        return Execution(recording.id, "not_replayable", reason, recording.digest)
    try:
        replayed = replay_command(recording, Options(app=app, as_flags=True), command, stdout)
    except PlayheadError as error:
        detail = str(error)
        if isinstance(error, CannotRunError) and not recording.is_inbound:
            detail = detail.partition(" Call it yourself")[0] + (
                " Name the command: `playhead verify --replay -- python app.py`."
            )
        return Execution(recording.id, "not_run", detail, recording.digest)
    report = replayed.report
    digests = recording.digest, report.result.digest if report.result else None
    if replayed.divergence is not None:
        return Execution(recording.id, "diverged", str(replayed.divergence), *digests)
    if not report.proven:
        if NOT_THE_SAME in report.doubts:
            detail = " ".join(("The replay is no proof.", *report.doubts, *report.notes))
            return Execution(recording.id, "diverged", detail, *digests)
        detail = " ".join(("The digests are equal, but that is no proof.", *report.doubts))
        found = report.unchecked, report.let_through
        return Execution(recording.id, "unproven", detail, *digests, *found)
    return Execution(recording.id, "equal", "The digests are equal.", *digests, report.unchecked)


def _why_not_replayable(recording: Recording, command: Sequence[str]) -> str | None:
    if recording.gaps:
        return f"It has no digest, because of a gap: {recording.gaps[0]}."
    if recording.digest is None:
        return "It has no digest, because it is incomplete."
    is_bare_call = recording.root.kind not in ("agent", "step")
    if is_bare_call and not command:
        return "It is one call, made outside any agent, so no code of its own would execute."
    return None
