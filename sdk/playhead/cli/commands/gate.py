"""`playhead gate`."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from playhead.admin.output_files import FileKind, require_same_kind
from playhead.cli import terminal
from playhead.cli.base import CommandWithProgram, given_command
from playhead.cli.options import App, Force, Json, option
from playhead.cli.terminal import EXIT_FAILED, EXIT_OK
from playhead_exporter.errors import PlayheadError

if TYPE_CHECKING:
    from playhead.analysis.gate.results import GateResult

_JSON = FileKind.starting_with("a JSON report of the gate", rb'\s*\{.*"(min_coverage|recordings)"')
_JUNIT = FileKind.starting_with("a JUnit report", rb"(<\?xml[^>]*>)?\s*<testsuite")
_MARKDOWN = FileKind.starting_with("a Markdown report of the gate", rb"## The gate (pass|does not)")

_EPILOG = """-- CMD... is the program to run for every recording, in place of its own.

Examples:
  # In CI
  playhead gate tests/recordings --junit gate.xml
  # Also fail if what used to survive no longer does
  playhead gate tests/recordings --baseline tests/gate.json

Environment:
  PLAYHEAD_FAULT_MODULES  Modules that register faults of your own, with
                          commas between.

Exit status:
  0  The gate passes.
  1  It does not.
  2  The folder, a setting or the baseline is wrong.

More: docs/guides/faults.md"""

app = typer.Typer()


@app.command(cls=CommandWithProgram, epilog=_EPILOG)
def gate(
    context: typer.Context,
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="A folder of kept recordings, or one of them.")
    ],
    min_score: Annotated[
        float | None, option("SHARE", "The least share of conclusive scenarios to survive.", "0.8")
    ] = None,
    min_coverage: Annotated[
        float | None, option("SHARE", "The least share of scenarios to be conclusive.", "0.5")
    ] = None,
    baseline: Annotated[
        Path | None, option("FILE", "An earlier JSON report. What survived there must survive.")
    ] = None,
    no_baseline: Annotated[
        bool, option("--no-baseline", "Use no baseline, even if the settings name one.")
    ] = False,
    seed: Annotated[int | None, option("N", "Picks the scenarios within the limit.", "0")] = None,
    limit: Annotated[
        int | None, option("N", "The most scenarios for each recording, or 0 for all.", "20")
    ] = None,
    timeout: Annotated[
        float | None, option("SECONDS", "The time limit of one replay.", "60")
    ] = None,
    jobs: Annotated[
        int | None, option("N", "Replays at a time.", "one more than the cores, up to 16")
    ] = None,
    fork: Annotated[
        bool | None,
        option("--fork/--no-fork", "Import libraries once, or afresh for each replay.", "--fork"),
    ] = None,
    application: App = None,
    as_json: Json = False,
    json_file: Annotated[Path | None, option("FILE", "Write the report as JSON.")] = None,
    junit: Annotated[Path | None, option("FILE", "Write the report as JUnit XML.")] = None,
    markdown: Annotated[Path | None, option("FILE", "Write the report as Markdown.")] = None,
    force: Force = False,
) -> None:
    """Replay each kept recording under faults, and score how many the agent survives.

    A scenario is one fault at one node. The agent survives it if it ends with no uncaught exception
    and no failed check. It is inconclusive if the agent asks for something never recorded. A flag
    wins over [tool.playhead.gate] in pyproject.toml.
    """
    from playhead.analysis.gate import reports, rules, runner
    from playhead.cli.reports import gate_table

    chosen = rules.resolve(
        folder,
        min_score=min_score,
        min_coverage=min_coverage,
        baseline=baseline,
        seed=seed,
        limit=limit,
        timeout=timeout,
        jobs=jobs,
        fork=fork,
    )
    chosen = replace(chosen, baseline=None) if no_baseline else chosen
    formats: list[tuple[Path | None, FileKind, Callable[[GateResult], str]]] = [
        (json_file, _JSON, lambda verdict: json.dumps(reports.as_json(verdict), indent=2) + "\n"),
        (junit, _JUNIT, reports.as_junit),
        (markdown, _MARKDOWN, reports.as_markdown),
    ]
    files = [(path, kind, render) for path, kind, render in formats if path is not None]
    for path, _, _ in files:
        _prepare_report_path(path)
        if path in (junit, markdown) and _is_the_baseline(path, chosen.baseline):
            raise PlayheadError(f"Writing {path} would destroy the baseline. Name another file.")
    for path, kind, _ in files:
        require_same_kind(path, kind, force=force)
    with _exit_cleanly_on_sigterm(), terminal.progress_bar("Replaying") as progress:
        verdict = runner.run_gate(
            folder, chosen, given_command(context), application, progress, _note
        )
    if as_json:
        terminal.print_json(reports.as_json(verdict))
    else:
        gate_table.show(verdict)
    for path, _, render in files:
        if not verdict.passed and _is_the_baseline(path, chosen.baseline):
            # Overwriting it would lose what used to survive, and the next gate would pass.
            _note(
                f"{path} is the baseline, and stays as it is while the gate does not pass. "
                "To accept this result, add --no-baseline."
            )
        else:
            path.write_text(render(verdict), encoding="utf-8")
    raise typer.Exit(EXIT_OK if verdict.passed else EXIT_FAILED)


def _note(text: str) -> None:
    terminal.print_stderr(f"note: {text}")


def _is_the_baseline(path: Path, baseline: Path | None) -> bool:
    return baseline is not None and os.path.realpath(path) == os.path.realpath(baseline)


def _prepare_report_path(path: Path) -> None:
    """Create a report's folder and check that it is writable, before the slow work starts."""
    from playhead.analysis.gate.recordings import is_recording

    path.parent.mkdir(parents=True, exist_ok=True)
    writable = os.access(path if path.exists() else path.parent, os.W_OK)
    if path.is_dir() or is_recording(path) or not writable:
        raise PlayheadError(f"A report cannot be written to {path}. Name another file.")


@contextlib.contextmanager
def _exit_cleanly_on_sigterm() -> Iterator[None]:
    """Exit cleanly on SIGTERM, so that a cancelled job leaves no temporary copy of a recording."""
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
