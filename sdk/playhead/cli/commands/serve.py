"""`playhead serve`."""

from __future__ import annotations

import json
import shlex
import sys
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

from playhead.cli import options, terminal
from playhead.cli.base import CommandWithProgram, given_command
from playhead.cli.options import SELECTOR_HELP, option
from playhead.cli.terminal import EXIT_FAILED, EXIT_OK
from playhead.envelope.difference import printable
from playhead.envelope.recording import Recording
from playhead.replayer.divergence import Divergence
from playhead.replayer.options import Options
from playhead.runtime.sources.load import load

if TYPE_CHECKING:
    from playhead.serve.endpoint import ServingReport
    from playhead.serve.server import RunningEndpoint

_NO_ISOLATION = (
    "Only model calls are served. The agent's tools run for real, and `serve` cannot stop them."
)

_EPILOG = f"""-- CMD... is the agent. It is run with its clients' base URLs and placeholder
keys set, and serving ends with it.

{SELECTOR_HELP}

Examples:
  # Run an agent against it
  playhead serve last -- node agent.mjs
  # Print the variables to set, and serve until Ctrl-C
  playhead serve last --port 8080

Exit status:
  0  The recorded model calls were made, and no others.
  1  A request diverged, a model call was left unused, or CMD failed where the
     recorded run did not.
  2  It could not be done. The message says why, and what to do.

More: docs/guides/serve.md"""

app = typer.Typer()


@app.command(cls=CommandWithProgram, epilog=_EPILOG)
def serve(
    context: typer.Context,
    run: options.Run,
    port: options.Port = 0,
    host: Annotated[
        str, option("ADDRESS", "Where to listen. Off loopback, the URL gets a secret path.")
    ] = "127.0.0.1",
    match: options.Match = "strict",
    ignore: options.Ignore = None,
    log: options.Logs = None,
    as_json: options.JsonBesideProgram = False,
) -> None:
    """Serve a recording as a model endpoint, for an agent in any language.

    The agent changes only its base URL, and nothing is forwarded. Its tools run for real.
    """
    from playhead.serve.server import listening, run_command, wait_for_signal
    from playhead_exporter.http_server import Address

    given = Options(match=match, ignore=tuple(ignore or ()), as_flags=True)
    recording, command, status = load(run, log=log), given_command(context), None
    reported: list[Divergence] = []

    def report_divergence(divergence: Divergence) -> None:
        reported.append(divergence)
        if not as_json:
            terminal.print_stderr(str(divergence))

    address = Address(host.strip("[]") or "127.0.0.1", port)
    with listening(recording, given, address, report_divergence) as server:
        terminal.print_stderr(_NO_ISOLATION)
        if command:
            terminal.print_stderr(_banner(recording, server))
            stdout = sys.stderr.fileno() if as_json else None
            status = run_command(command, server.variables, stdout)
        else:
            wait_for_signal(lambda: _announce(recording, server, as_json))
    report = server.endpoint.report()
    for divergence in report.divergences[len(reported) :]:
        report_divergence(divergence)
    # A command may fail where the recorded run failed too.
    holds = not report.divergences and (not status or recording.status == "error")
    if as_json:
        stated = {"id": recording.id, "signer": recording.signer, "holds": holds}
        print(json.dumps(stated | _as_json(report, status)))
    else:
        terminal.print_stderr("\n".join(_summary(recording, report, status)))
    raise typer.Exit(EXIT_OK if holds else EXIT_FAILED)


def _banner(recording: Recording, server: RunningEndpoint) -> str:
    name = " ".join(printable(recording.name).split())
    return f"Serving run {recording.id[:12]} ({name}) at {server.url}"


def _announce(recording: Recording, server: RunningEndpoint, as_json: bool) -> None:
    if as_json:
        print(json.dumps({"id": recording.id, "url": server.url, "variables": server.variables}))
    else:
        print(f"# {_banner(recording, server)}")
        print("# Set these for the agent, and press Ctrl-C here when it has finished.")
        for name, value in server.variables.items():
            print(f"export {name}={shlex.quote(value)}")
    sys.stdout.flush()


def _summary(recording: Recording, report: ServingReport, status: int | None) -> Iterator[str]:
    sources = Counter(source for _, source in report.served)
    served = ", ".join(f"{count} {source}" for source, count in sources.items()) or "none"
    yield f"Served run {recording.id[:12]} ({recording.name}). Calls: {served}."
    if recording.signer is None:
        yield terminal.UNSIGNED
    if report.divergences:
        yield f"  Diverged: {', '.join(each.selector for each in report.divergences)}"
    if report.unused:
        yield f"  Unused: {', '.join(report.unused)}"
    for change in report.changes:
        yield "  Changed: " + change.replace("\n", "\n  ")
    yield from (f"  Unchecked: {value}" for value in report.unchecked)
    yield from (f"  Note: {note}" for note in report.notes)
    if status:
        ended = f"exited with status {status}" if status > 0 else f"got signal {-status}"
        yield f"  The command {ended}. The recorded run's status is {recording.status}."


def _as_json(report: ServingReport, status: int | None) -> dict[str, Any]:
    return {
        "served": [{"selector": name, "source": source} for name, source in report.served],
        "unused": report.unused,
        "divergences": [{"message": str(each), **vars(each)} for each in report.divergences],
        "changes": report.changes,
        "unchecked": report.unchecked,
        "notes": report.notes,
        "exit_status": status,
    }
