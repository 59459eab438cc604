"""`playhead verify`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from playhead.cli import terminal
from playhead.cli.terminal import DOES_NOT_HOLD, HOLDS, Json, Log
from playhead.envelope.difference import printable
from playhead.runtime.recording import current_settings
from playhead.runtime.sources import log_path
from playhead_exporter import log as signed_log

_MOST_RUNS_NAMED = 10


def verify(
    target: Annotated[
        Path | None, typer.Argument(metavar="[LOG|BUNDLE]", help="The default is the log.")
    ] = None,
    key: Annotated[
        list[str] | None,
        typer.Option(metavar="K", help="A verifier key, or a file of them. Only these then count."),
    ] = None,
    log: Log = None,
    as_json: Json = False,
) -> None:
    """Check that a log or a bundle is as it was signed.

    The status is 0 only if it is intact, and its signer is trusted or given with --key.
    """
    own = current_settings().signing_key
    report = signed_log.verify(target or log_path(log), key or (), signing_key=own)
    holds = report.intact and report.trusted
    if as_json:
        terminal.print_json({"holds": holds, **asdict(report)})
    else:
        print("\n".join(map(printable, _lines(report))))
    raise typer.Exit(HOLDS if holds else DOES_NOT_HOLD)


def _lines(report: signed_log.Report) -> Iterator[str]:
    entries = f"{report.entries} {'entry' if report.entries == 1 else 'entries'}"
    yield f"{report.kind} {report.target}: {entries}, {terminal.counted(report.runs, 'run')}"
    for step in report.steps:
        yield f"  {'ok    ' if step.ok else 'FAILED'} {step.name:<13}{step.detail}"
    yield from (f"  signed by {signer}" for signer in report.signers)
    if report.first_bad_entry is not None:
        yield f"First bad entry: {report.first_bad_entry}"
    if affected := report.runs_affected:
        more = ", and more" if len(affected) > _MOST_RUNS_NAMED else ""
        yield f"Runs affected: {', '.join(affected[:_MOST_RUNS_NAMED])}{more}"
    for heading, claims in (("Proven:", report.proven), ("Not proven:", report.not_proven)):
        if claims:
            yield heading
            yield from (f"  - {claim}" for claim in claims)
    if not report.intact:
        yield f"FAILED: this {report.kind} is not as it was signed. Restore it from a copy."
    elif not report.trusted:
        yield (
            "FAILED: the signer is not trusted. Get its verifier key from the owner, and pass it "
            "with --key or list it in playhead.keys."
        )
    else:
        yield "Verified."
