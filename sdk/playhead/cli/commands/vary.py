"""`playhead vary`."""

from typing import Annotated

import typer

from playhead.cli import options, terminal
from playhead.cli.base import CommandWithProgram, given_command
from playhead.cli.options import ALLOW_HOST_HELP, SELECTOR_HELP, Strings, option
from playhead.cli.terminal import EXIT_ERROR, EXIT_FAILED, EXIT_OK
from playhead.replayer.options import InvalidOptionError, Options
from playhead.runtime.sources.load import load

_EPILOG = f"""-- CMD... is the program to run, in place of the stored command or entry
point.

{SELECTOR_HELP}

Examples:
  # How many live calls would it make?
  playhead vary last --dry-run
  # 20 times with the model live, and 20 with one tool live
  playhead vary last -n 20 --live tool:lookup --layer model,tools

Exit status:
  0  Every run kept the tool path and the outcome.
  1  At least one did not, or was stopped at a call that was never recorded.
  2  A run measured nothing, the plan is over the cap, or the code no longer
     replays.

More: docs/guides/compare.md"""

app = typer.Typer()


@app.command(cls=CommandWithProgram, epilog=_EPILOG)
def vary(
    context: typer.Context,
    run: options.Run,
    runs: Annotated[int, option("-n --runs N", "Runs for each layer.", min=1)] = 10,
    live: Annotated[
        Strings,
        option(
            "--live --tool SELECTOR",
            "What the tools layer runs for real, as in tool:lookup. A model call, as in "
            "llm#2, limits the model layer to it.",
        ),
    ] = None,
    layer: Annotated[
        Strings, option("LAYER", "Free only this: model, tools or entropy.", "each that applies")
    ] = None,
    fallback: Annotated[
        Strings,
        option("SELECTOR", "In every layer, run these for real where nothing recorded matches."),
    ] = None,
    max_calls: Annotated[
        int | None, option("N", "The cap on live calls in all.", "200", min=0)
    ] = None,
    dry_run: Annotated[bool, option("--dry-run", "Print the plan, and run nothing.")] = False,
    ignore: options.Ignore = None,
    skip: options.Skip = None,
    allow_host: Annotated[Strings, option("HOST", ALLOW_HOST_HELP)] = None,
    application: options.App = None,
    jobs: Annotated[int, option("N", "Runs at a time.", min=1)] = 1,
    timeout: Annotated[float, option("SECONDS", "The time limit of one run.")] = 300,
    fork: Annotated[
        bool, option("--fork/--no-fork", "Import libraries once, or afresh for each run.", "--fork")
    ] = True,
    log: options.Logs = None,
    wants_json: options.Json = False,
) -> None:
    """Measure what makes a run vary: the model, the tools, or clocks and random values.

    It runs the program N times for each of those layers, with that layer live and the rest
    replayed. The model is called for real, with your API key. A tool runs only if you name it.
    """
    from playhead.analysis.vary import runner
    from playhead.analysis.vary.plan import make_plan
    from playhead.cli.reports import vary_report

    if not 0 < timeout <= 1e6:
        raise InvalidOptionError(
            f"--timeout takes seconds, above 0 and up to a million, not {timeout:g}."
        )
    given = Options(
        live=tuple(live or ()),
        fallback=tuple(fallback or ()),
        ignore=tuple(ignore or ()),
        skip=tuple(skip or ()),
        allow_hosts=tuple(allow_host or ()),
        app=application,
        as_flags=True,
    )
    layers = [name for each in layer or () for name in each.split(",")]
    plan = make_plan(load(run, log=log), runs, given, layers, max_calls)
    terminal.print_stderr("\n".join(vary_report.announcement(plan)))
    if dry_run:
        if wants_json:
            terminal.print_json(vary_report.plan_as_json(plan))
        return

    command = given_command(context)
    with terminal.progress_bar("Running") as show:
        found = runner.measure(plan, command, show, jobs=jobs, timeout=timeout, fork=fork)
    if wants_json:
        terminal.print_json(vary_report.as_json(found))
    else:
        vary_report.show(found)
    for line in vary_report.errors(found):
        terminal.print_stderr(f"playhead: {line}")
    raise typer.Exit(EXIT_ERROR if found.has_errors else EXIT_FAILED if found.varies else EXIT_OK)
