"""`playhead view`."""

import json
import os
import sys
import threading
from pathlib import Path
from typing import Annotated

import typer

from playhead.admin import export
from playhead.admin.output_files import FileKind
from playhead.cli import terminal
from playhead.cli.base import Command
from playhead.cli.options import RUN_HELP, Force, Json, Keys, Logs, Port, option
from playhead.cli.terminal import EXIT_FAILED, print_stderr
from playhead.runtime.settings import current_folder
from playhead_exporter import log as signed_log

_PAGE = FileKind.starting_with(
    "a page that `view` wrote", rb'<!doctype html>.*<title>Playhead</title>\s*<link rel="icon"'
)

_EPILOG = """Examples:
  # The list of runs
  playhead view
  # Two runs, opened at their first difference
  playhead view 3f2a 9c41
  # One file to attach to a ticket
  playhead view last -o ticket.html

Exit status:
  0  It served until it was stopped, or wrote the file.
  1  With -o: a run has been tampered with. The file says so, and has none of
     it.
  2  It could not be done. The message says why, and what to do.

More: docs/guides/inspect.md"""

app = typer.Typer()


@app.command(cls=Command, epilog=_EPILOG)
def view(
    run: Annotated[
        str | None,
        typer.Argument(metavar="[RUN]", help=f"{RUN_HELP} Without it, the list of runs."),
    ] = None,
    other: Annotated[
        str | None, typer.Argument(metavar="[OTHER]", help="A run to compare it with, likewise.")
    ] = None,
    output: Annotated[
        Path | None,
        option(
            "--output -o FILE",
            "Write one HTML file instead of serving. It holds the runs named, or else the "
            "last, with every prompt and result.",
        ),
    ] = None,
    port: Port = 0,
    no_open: Annotated[
        bool, option("--no-open", "Only print the URL, and start no browser.")
    ] = False,
    force: Force = False,
    key: Keys = None,
    log: Logs = None,
    as_json: Json = False,
) -> None:
    """Look at runs in a browser: the list, one on a timeline, or two side by side.

    It serves on 127.0.0.1 until Ctrl-C, to whoever has the URL that it prints.
    """
    refs, logs, keys = [ref for ref in (run, other) if ref is not None], log or [], key or []
    signed_log.trust_for(keys, current_folder())  # Reject a bad key before anything is shown.
    if output is None:
        _serve(refs, logs, keys, port, not no_open, as_json)
    else:
        _write(refs or ["last"], logs, keys, output, force, as_json)


def _write(
    refs: list[str], logs: list[Path], keys: list[str], file: Path, force: bool, as_json: bool
) -> None:
    from playhead.view.catalog import open_catalog
    from playhead.view.static import html_file
    from playhead_exporter.files import replacing

    _, runs = open_catalog(refs, logs, keys)
    for ref in refs:
        export.check_target(file, ref, logs, _PAGE, force=force)
    document = html_file(runs)
    with replacing(file) as stream:
        stream.write(document)
    for problem in filter(None, (each.problem for each in runs)):
        print_stderr(problem)
    ids = [each.summary.id for each in runs]
    if as_json:
        terminal.print_json({"ids": ids, "file": str(file), "bytes": len(document)})
    else:
        named = " and ".join(f"run {id[:12] or ref}" for id, ref in zip(ids, refs, strict=True))
        whole = " It holds every prompt and result." if any(x.recording for x in runs) else ""
        print_stderr(f"Wrote {named} to {file} ({len(document) / 1000:,.0f} KB).{whole}")
    if any(each.summary.status == "tampered" for each in runs):
        raise typer.Exit(EXIT_FAILED)


def _serve(
    refs: list[str], logs: list[Path], keys: list[str], port: int, opens: bool, as_json: bool
) -> None:
    import webbrowser

    from playhead.serve.server import wait_for_signal
    from playhead.view.catalog import has_several_runs, open_catalog
    from playhead.view.server import serving

    if len(refs) == 1 and has_several_runs(refs[0]):
        refs, logs = [], [Path(refs[0]), *logs]
    shelf, runs = open_catalog(refs, logs, keys)

    def announce() -> None:
        print(json.dumps({"url": url}) if as_json else url, flush=True)
        print_stderr("Whoever has this URL on this machine can read the runs. Ctrl-C stops it.")
        if opens and _has_browser():
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()

    with serving(shelf, [each.key for each in runs], port) as url:
        wait_for_signal(announce)


def _has_browser() -> bool:
    """Return whether there is a graphical browser. A text one would take over the terminal."""
    names = "BROWSER", "DISPLAY", "WAYLAND_DISPLAY"
    return sys.platform == "darwin" or any(map(os.environ.get, names))
