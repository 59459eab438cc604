"""`playhead doctor`."""

from dataclasses import asdict

import typer

from playhead.admin.doctor import examine
from playhead.cli import terminal
from playhead.cli.base import Command
from playhead.cli.options import SIGNING_KEY_HELP, Json, Log
from playhead.cli.terminal import EXIT_FAILED, EXIT_OK
from playhead.envelope.difference import printable
from playhead.runtime.settings import resolve

_EPILOG = f"""Examples:
  # Before the first recording, or after an upgrade
  playhead doctor

Environment:
{SIGNING_KEY_HELP}

Exit status:
  0  Recording will work.
  1  A library cannot be hooked, or the log, a key or an OTEL_* value cannot
     be used.
  2  It could not be done. The message says why, and what to do.

More: docs/guides/record.md"""

app = typer.Typer()


@app.command(cls=Command, epilog=_EPILOG)
def doctor(log: Log = None, as_json: Json = False) -> None:
    """Check that recording will work here.

    It lists the HTTP clients and frameworks that are installed and whether each is hooked, the log,
    the key, any backend, and what the newest runs used that will not replay. It imports each
    library, which can take a while, and changes nothing.
    """
    found = examine(resolve(log=log))
    if as_json:
        terminal.print_json({"healthy": found.healthy, **asdict(found)})
        raise typer.Exit(EXIT_OK if found.healthy else EXIT_FAILED)
    lines = ["Libraries" if found.libraries else "No library that Playhead hooks is installed."]
    for each in found.libraries:
        detail = f": {each.detail}" if each.detail else ""
        lines.append(f"  {each.name:<15}{each.version:<11}{each.status}{detail}")
    place = found.log
    lines += [
        f"Log      {place.path}" + ("" if place.exists or place.problem else " (not made yet)"),
        f"Key      {place.key or ('none' if place.problem else 'one will be made for the log')}",
    ]
    if place.key_source:
        lines.append(f"         from {place.key_source}")
    if found.backend:
        lines.append(f"Backend  {found.backend} (not contacted)")
    for what, runs in found.unsupported.items():
        count = terminal.pluralize(len(runs), "run")
        lines.append(f"Unsupported: {what} ({count}, last {runs[0][:12]})")
    lines += (f"Problem: {problem}" for problem in found.problems)
    print("\n".join(map(printable, lines)))
    raise typer.Exit(EXIT_OK if found.healthy else EXIT_FAILED)
