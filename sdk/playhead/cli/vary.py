"""`playhead vary`."""

from __future__ import annotations

import sys
from typing import Annotated

import typer

from playhead.cli import terminal
from playhead.cli.commands import given_command
from playhead.cli.terminal import COULD_NOT, DOES_NOT_HOLD, HOLDS, Json, Logs, Run, Skip
from playhead.replay.options import BadOption, Options
from playhead.runtime.sources import load

Strings = list[str] | None


def vary(
    context: typer.Context,
    run: Run,
    runs: Annotated[
        int, typer.Option("-n", "--runs", min=1, metavar="N", help="Runs of each layer.")
    ] = 10,
    live: Annotated[
        Strings,
        typer.Option(
            "--live",
            "--tool",
            metavar="SELECTOR",
            help="A tool to run for real in the tools layer, as in tool:lookup.",
        ),
    ] = None,
    layer: Annotated[
        Strings, typer.Option(metavar="model|tools|entropy", help="Free only this layer.")
    ] = None,
    fallback: Annotated[
        Strings,
        typer.Option(
            metavar="SELECTOR",
            help="In every layer, run these for real where nothing recorded matches.",
        ),
    ] = None,
    max_calls: Annotated[
        int | None,
        typer.Option(min=0, metavar="N", help="The cap on live calls in all. The default is 200."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what it would run, and stop.")
    ] = False,
    ignore: Annotated[
        Strings, typer.Option(metavar="SELECTOR|PATH", help="Leave this out of the comparison.")
    ] = None,
    skip: Skip = None,
    allow_host: Annotated[
        Strings, typer.Option(metavar="HOST", help="Lift the guard for this host.")
    ] = None,
    jobs: Annotated[int, typer.Option(min=1, metavar="N", help="Runs at a time.")] = 1,
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", help="The time limit of one run.")
    ] = 300,
    fork: Annotated[
        bool,
        typer.Option("--fork/--no-fork", help="Import libraries once, or afresh for each run."),
    ] = True,
    log: Logs = None,
    wants_json: Json = False,
) -> None:
    """Measure what makes a run vary: the model, the tools, or clocks and random values.

    It frees one layer at a time and replays the rest. The model is called for real. A tool runs
    only if you name it. The status is 0 if every run kept the tool path and the outcome, 1 if
    not, and 2 if something could not be measured.
    """
    from rich.console import Console
    from rich.progress import Progress

    from playhead.analysis.vary import planning, running
    from playhead.cli import vary_report

    if not 0 < timeout <= 1e6:
        raise BadOption(f"--timeout takes seconds, above 0 and up to a million, not {timeout:g}.")
    given = Options(
        live=tuple(live or ()),
        fallback=tuple(fallback or ()),
        ignore=tuple(ignore or ()),
        skip=tuple(skip or ()),
        allow_hosts=tuple(allow_host or ()),
        as_flags=True,
    )
    layers = [name for each in layer or () for name in each.split(",")]
    plan = planning.plan(load(run, log=log), runs, given, layers, max_calls)
    terminal.say("\n".join(vary_report.announcement(plan)))
    if dry_run:
        if wants_json:
            terminal.print_json(vary_report.plan_as_json(plan))
        return

    conditions = running.Conditions(given_command(context), jobs, timeout, fork)
    with Progress(
        console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()
    ) as bar:
        task = bar.add_task("Running", total=runs * len(plan.layers))
        found = running.measure(plan, conditions, lambda: bar.advance(task))
    if wants_json:
        terminal.print_json(vary_report.as_json(found))
    else:
        vary_report.show(found)
    for line in vary_report.errors(found):
        terminal.say(f"playhead: {line}")
    raise typer.Exit(COULD_NOT if found.has_errors else DOES_NOT_HOLD if found.varies else HOLDS)
