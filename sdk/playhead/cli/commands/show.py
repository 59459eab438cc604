"""`playhead show`."""

from dataclasses import asdict
from typing import Annotated

import typer

from playhead.analysis.links.provenance import provenance_of
from playhead.cli import filters, terminal
from playhead.cli.base import Command
from playhead.cli.commands.runs import as_json as run_as_json
from playhead.cli.options import SELECTOR_HELP, Json, Logs, OptionalRun, option
from playhead.cli.reports import provenance, transcript, tree
from playhead.cli.reports.run_json import describe
from playhead.envelope.node import Node
from playhead.envelope.recording import Recording
from playhead.envelope.selectors import Selector
from playhead.runtime.sources.groups import RunGroup, started_by
from playhead_exporter.errors import PlayheadError
from playhead_exporter.log import ErasedRunError

_EPILOG = f"""{SELECTOR_HELP}

Examples:
  # The newest run
  playhead show last
  # The whole envelope of a run's second model call
  playhead show 3f2a llm#2
  # A conversation, turn by turn
  playhead show --session 81

Exit status:
  0  The run was shown.
  1  The log or bundle has been tampered with.
  2  It could not be done. The message says why, and what to do.

More: docs/guides/inspect.md"""

app = typer.Typer()


@app.command(cls=Command, epilog=_EPILOG)
def show(
    run: OptionalRun = None,
    selector: Annotated[
        str | None,
        typer.Argument(metavar="[SELECTOR]", help="Print these nodes' envelopes, as JSON."),
    ] = None,
    with_provenance: Annotated[
        bool,
        option(
            "--provenance",
            "Lead from the output, or from SELECTOR, back to the results that fed it.",
        ),
    ] = False,
    users: filters.Users = None,
    sessions: filters.Sessions = None,
    log: Logs = None,
    as_json: Json = False,
) -> None:
    """Print a run as a tree of nodes, or some nodes with their whole envelopes.

    A node's envelope is its exact input, its output or error, and its attributes. With --session
    or --user, or a file of several runs, it prints the conversation turn by turn.
    """
    try:
        group = filters.chosen_runs(run, users, sessions, log)
    except ErasedRunError as erased:
        if selector or with_provenance:
            raise
        _show_erased(erased, as_json)
        return
    if users or sessions or group.runs[1:]:
        if selector or with_provenance:
            raise PlayheadError(
                "A selector and --provenance are for one run. Name it by its id, with --log FILE "
                "if it is in a file."
            )
        _show_conversation(group, as_json)
        return
    (recording,) = group.runs
    nodes = Selector.parse(selector).require(recording.nodes, "show") if selector else None
    if with_provenance:
        _show_provenance(recording, nodes, as_json)
    elif as_json or nodes:
        described = describe(recording, nodes)
        described["linked"] = [run_as_json(each) for each in started_by(recording, run, log)]
        terminal.print_json(described if as_json else described["nodes"])
    else:
        console = terminal.console()
        for line in tree.lines(recording, started_by(recording, run, log)):
            console.print(line, no_wrap=True, overflow="ellipsis")


def _show_conversation(group: RunGroup, as_json: bool) -> None:
    if as_json:
        terminal.print_json(transcript.as_json(group))
        return
    console = terminal.console()
    for line in transcript.lines(group):
        console.print(line, soft_wrap=True)


def _show_erased(erased: ErasedRunError, as_json: bool) -> None:
    if as_json:
        described = {"id": erased.run_id, "name": "", "status": "erased", "digest": None}
        terminal.print_json(described | {"erased": terminal.timestamp(erased.time_ns), "nodes": []})
    else:
        print(erased)


def _show_provenance(recording: Recording, nodes: list[Node] | None, as_json: bool) -> None:
    traced = [provenance_of(recording, node) for node in nodes or [recording.root]]
    if as_json:
        found = [asdict(each) for each in traced]
        terminal.print_json({**describe(recording, nodes), "provenance": found})
    else:
        print("\n".join(line for each in traced for line in provenance.lines(each)))
