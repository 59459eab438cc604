"""`playhead verify`."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from playhead.analysis.audit import Audit, audit, replay_run
from playhead.analysis.links.check import Links
from playhead.cli import terminal
from playhead.cli.base import CommandWithProgram, given_command
from playhead.cli.options import App, Json, Keys, SignedLogs, option
from playhead.cli.terminal import EXIT_ERROR, EXIT_FAILED, EXIT_OK, pluralize
from playhead.envelope.difference import printable
from playhead.envelope.truncate import first_few
from playhead.runtime.record_session import current_settings
from playhead.runtime.settings import current_folder
from playhead.runtime.sources.load import is_run_ref
from playhead.runtime.sources.locations import sealed_log_paths, span_file_paths
from playhead_exporter import log as signed_log
from playhead_exporter.errors import PlayheadError
from playhead_exporter.log import VerifyReport, VerifyStep
from playhead_exporter.log.storage.store import HOW_TO_RESTORE

_MAX_RUNS_NAMED = 10
_MAX_LINKS_LISTED = 20
_STDERR = 2

_EPILOG = """-- CMD... is the program that --replay runs, in place of what each run stored.

Examples:
  # The log
  playhead verify
  # A bundle, with its sender's key
  playhead verify incident.playhead --key sender.pub
  # Also that nothing was cut off
  playhead verify --checkpoint kept/monday.txt
  # Also that the code still does the same
  playhead verify --replay --run last

Exit status:
  0  All that was asked for holds, and the signer is trusted or given with
     --key.
  1  Tampering, an untrusted signer, a divergence or a broken link.
  2  It could not check all that was asked for.

More: docs/guides/audit.md"""

app = typer.Typer()


@app.command(cls=CommandWithProgram, epilog=_EPILOG)
def verify(
    context: typer.Context,
    given: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[LOG...|BUNDLE]", help="What to check, in place of --log."),
    ] = None,
    key: Keys = None,
    checkpoint: Annotated[
        list[Path] | None, option("FILE", "A checkpoint kept elsewhere, or a folder of them.")
    ] = None,
    replay: Annotated[
        bool, option("--replay", "Replay each run, and compare the digests.")
    ] = False,
    links: Annotated[
        bool, option("--links", "Check that each action follows from what came before.")
    ] = False,
    run: Annotated[
        list[str] | None, option("--run RUN", "Limit --replay and --links to this run.")
    ] = None,
    application: App = None,
    log: SignedLogs = None,
    as_json: Json = False,
) -> None:
    """Check that a log or a bundle is as it was signed, and say what that proves.

    It checks every entry against the signed checkpoint. A log alone cannot show that its newest
    entries were cut off: that takes --checkpoint.
    """
    command, own = given_command(context), current_settings().signing_key
    if command and not replay:
        raise PlayheadError("A command is run only with --replay. Add that, or leave it out.")
    if application and not replay:
        raise PlayheadError("--app is used only with --replay. Add that, or leave it out.")
    if run and not (replay or links):
        raise PlayheadError("--run limits --replay and --links. Add one, or leave it out.")
    for target in (each for each in given or () if not each.exists() and is_run_ref(str(each))):
        raise PlayheadError(
            f"`verify` takes a log or a bundle, and there is none at {target}. Leave that out to "
            f"verify the whole log. `--run {target}` limits --replay and --links to one run."
        )
    targets = sealed_log_paths(given or log)
    for target in span_file_paths(targets):
        raise PlayheadError(
            f"{target} holds spans, which are unsigned, so nothing about them can be verified. "
            "Verify the log that they came from, or a bundle: `playhead export RUN -o FILE`."
        )
    with terminal.progress_bar("Verifying", wanted=not as_json) as show:
        report = signed_log.verify(
            targets, key or (), checkpoints=checkpoint or (), signing_key=own, progress=show
        )
    found = Audit()
    signed = report.intact and report.trusted
    if signed and (replay or links):
        replayer = partial(replay_run, command=command, app=application, stdout=_STDERR)
        execute = replayer if replay else None
        trust = signed_log.trust_for(key or (), current_folder(), own)
        found = audit(report, targets, run or (), trust=trust, links=links, execute=execute)
    report = replace(
        report,
        steps=(*report.steps, *_steps(found, links, replay)),
        proven=(*report.proven, *found.proven()),
        not_proven=(*report.not_proven, *found.not_proven()),
    )
    status = EXIT_FAILED if not signed or found.failed else EXIT_OK if found.done else EXIT_ERROR
    if as_json:
        terminal.print_json({"holds": status == EXIT_OK, **asdict(report), **_as_json(found)})
    else:
        lines = (*_summary(report), *_details(found), *_claims(report), _verdict(report, found))
        print("\n".join(map(printable, lines)))
    raise typer.Exit(status)


def _steps(found: Audit, links: bool, replay: bool) -> Iterator[VerifyStep]:
    skipped = "not checked, since what was signed is in doubt"
    if found.links is not None:
        held = sum(each.checked for each in found.links.values())
        detail = f"{pluralize(held, 'link')} held in {pluralize(len(found.links), 'run')}"
        ok = bool(found.links) and not (found.faults or found.unread)
        yield VerifyStep("links", ok, f"{detail}, {pluralize(found.faults, 'fault')}")
    elif links:
        yield VerifyStep("links", False, skipped)
    if found.executions is not None:
        equal, total = found.holding, len(found.executions) + len(found.unread)
        ok = found.done and not (found.count("diverged") or found.let_through)
        detail = f"{equal} of {pluralize(total, 'run')} gave the recorded digest"
        yield VerifyStep("replay", ok, detail)
    elif replay:
        yield VerifyStep("replay", False, skipped)


def _as_json(found: Audit) -> dict[str, Any]:
    more: dict[str, Any] = {}
    if found.links is not None:
        more["links"] = [{"run_id": run_id, **asdict(each)} for run_id, each in found.links.items()]
    if found.executions is not None:
        more["replays"] = [asdict(each) for each in found.executions]
    return more


def _summary(report: VerifyReport) -> Iterator[str]:
    entries = f"{report.entries} {'entry' if report.entries == 1 else 'entries'}"
    yield f"{report.kind} {report.target}: {entries}, {pluralize(report.runs, 'run')}"
    for step in report.steps:
        yield f"  {'ok    ' if step.ok else 'FAILED'} {step.name:<13}{step.detail}"
    for words, keys in ("signed by", report.signers), ("earlier by", report.retired_keys):
        for key in keys:
            yield f"  {words} {key}" + (" (revoked)" if key in report.revoked_keys else "")
    if report.erased:
        yield f"Erased: {_named(report.erased, report.erased_runs)}"
    for path in report.rejected_journals:
        yield f"Rejected, as edited or planted: the journal {path}"
    if report.first_bad_entry is not None:
        yield f"First bad entry: {report.first_bad_entry}"
    if affected := report.runs_affected:
        yield f"Runs affected: {_named(affected, len(affected))}"


def _named(run_ids: tuple[str, ...], count: int) -> str:
    more = ", and more" if count > _MAX_RUNS_NAMED else ""
    return ", ".join(run_ids[:_MAX_RUNS_NAMED]) + more


def _details(found: Audit) -> Iterator[str]:
    few = len(found.links or ()) <= _MAX_RUNS_NAMED
    for run_id, links in (found.links or {}).items():
        if links.faults or (few and (links.unchecked or links.plain)):
            summary, *rest = link_lines(links)
            yield f"Links of run {run_id[:12]}: {summary}"
            yield from rest
    for each in found.executions or ():
        if each.verdict != "equal" or each.unchecked:
            yield f"Replay of run {each.run_id[:12]}:"
            yield from (f"  {line}" for line in each.detail.splitlines())
            yield from (f"  Unchecked: {value}" for value in each.unchecked)
    if found.count("diverged"):
        yield "Any options named above are for `playhead replay RUN`, not for `verify`."


def link_lines(links: Links) -> Iterator[str]:
    """Yield a summary, every broken link, and the first few links that were not checked."""
    yield (
        f"{pluralize(links.checked, 'link')} held, {pluralize(len(links.faults), 'fault')}, "
        f"{len(links.unchecked)} unchecked"
    )
    for fault in links.faults:
        yield printable(f"  fault ({fault.kind}) at {fault.selector}: {fault.message}")
    for each in links.unchecked[:_MAX_LINKS_LISTED]:
        yield printable(f"  unchecked at {each.selector}: {each.reason}")
    if rest := links.unchecked[_MAX_LINKS_LISTED:]:
        yield f"  and {len(rest)} more unchecked, which --json lists"
    if links.plain:
        yield printable(f"  called by plain code: {first_few(links.plain, _MAX_LINKS_LISTED)}")


def _claims(report: VerifyReport) -> Iterator[str]:
    for heading, claims in (("Proven:", report.proven), ("Not proven:", report.not_proven)):
        if claims:
            yield heading
            yield from (f"  - {claim}" for claim in claims)


def _verdict(report: VerifyReport, found: Audit) -> str:
    if not report.intact:
        if next(step.name for step in report.steps if not step.ok) == "checkpoint":
            return f"FAILED: this {report.kind} does not agree with a checkpoint kept elsewhere."
        remedy = HOW_TO_RESTORE if report.kind == "log" else "restore it from a copy."
        return f"FAILED: this {report.kind} is not as it was signed. {remedy.capitalize()}"
    if set(report.signers) & set(report.revoked_keys):
        return "FAILED: the signer's key is revoked, so anyone may have signed this."
    if not report.trusted:
        return (
            "FAILED: the signer is not trusted. Get its verifier key from the owner, and pass it "
            "with --key or list it in playhead.keys."
        )
    if found.failed:
        what = "a replay let something through" if found.let_through else "a link does not hold"
        what = "the code does something else" if found.count("diverged") else what
        return f"FAILED: the {report.kind} is as it was signed, but {what}."
    if not found.done:
        return (
            f"NOT DONE: the {report.kind} is as it was signed, but not all else could be checked."
        )
    if report.derived:
        return "Verified as a derived recording: it is as its maker signed it, and did not happen."
    if found.count("unproven") or report.rejected_journals or report.unsealed_runs:
        return "Verified, except for what is listed as not proven."
    return "Verified."
