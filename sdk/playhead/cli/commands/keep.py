"""`playhead keep`."""

import os
import shlex
from typing import Annotated

import typer

from playhead.cli import filters, terminal
from playhead.cli.base import CommandWithProgram, given_command
from playhead.cli.options import App, Json, Logs, OptionalRun, Strings, option
from playhead.cli.terminal import print_stderr
from playhead.envelope.truncate import with_counts
from playhead.keep.keep import keep_runs
from playhead.runtime.settings import parse_rules
from playhead_exporter.errors import PlayheadError

_EPILOG = """-- CMD... is the program that the test runs. A run with nothing to call needs
it: a run() block, a method, or a run from a span file or from `collect`.

Examples:
  # The newest run, as tests/test_refund.py
  playhead keep last refund
  # A bundle from production
  playhead keep incident.playhead refund --trust
  # A conversation, as one test that replays each turn
  playhead keep --session 81 refund
  # With its personal data
  playhead keep last refund --as-is

Exit status:
  0  The files were written.
  1  The log or bundle has been tampered with.
  2  It could not be done. The message says why, and what to do.

More: docs/guides/test.md"""

app = typer.Typer()


@app.command(cls=CommandWithProgram, epilog=_EPILOG)
def keep(
    context: typer.Context,
    run: OptionalRun = None,
    name: Annotated[
        str | None, typer.Argument(metavar="NAME", help="A name for the recording and its test.")
    ] = None,
    users: filters.Users = None,
    sessions: filters.Sessions = None,
    as_is: Annotated[
        bool, option("--as-is", "Keep the original, even if it holds personal data.")
    ] = False,
    redact: Annotated[
        Strings,
        option(
            "--redact RULE",
            "More to replace, beside the built-in kinds: field:PATH or pattern:REGEX.",
        ),
    ] = None,
    trust: Annotated[
        bool,
        option(
            "--trust",
            "List someone else's key in playhead.keys. All that it signs may then run "
            "commands in this project.",
        ),
    ] = False,
    force: Annotated[
        bool, option("--force", "Overwrite a recording and a test of that name.")
    ] = False,
    application: App = None,
    log: Logs = None,
    as_json: Json = False,
) -> None:
    """Make a run or a session a pytest test that needs no log, no key and no network.

    It writes tests/recordings/NAME.playhead and tests/test_NAME.py, and lists the signer in
    playhead.keys. Personal data such as email addresses and card numbers becomes pseudonyms, and
    the run is then replayed once to check that it still holds. Names are not found, so read the
    recording before you commit it.
    """
    if as_is and redact:
        raise PlayheadError("--as-is changes nothing, and --redact does. Leave one of them out.")
    rules = None if as_is else parse_rules(redact or (), "--redact")
    command = given_command(context)
    if name is None and (users or sessions):
        run, name = None, run
    if name is None:
        raise PlayheadError(
            "Missing NAME. Name the run and its test, as in `playhead keep last refund` or "
            "`playhead keep --session ID refund`."
        )
    group = filters.chosen_runs(run, users, sessions, log)
    kept = keep_runs(
        group, name, log, command, app=application, redact=rules, trusting=trust, force=force
    )
    written, test = list(map(os.path.relpath, kept.written)), os.path.relpath(kept.test)
    if as_json:
        files = {"recording": os.path.relpath(kept.recording), "test": test, "written": written}
        origin = {"derived_from": kept.derived_from, "replaced": kept.replaced}
        several = {"ids": kept.ids} if users or sessions or kept.ids[1:] else {}
        terminal.print_json(
            {"id": kept.ids[0], **several, **origin, **files, "warnings": kept.warnings}
        )
        return
    what = f"{len(kept.ids)} turns" if kept.ids[1:] else f"run {kept.ids[0][:12]}"
    print_stderr("\n  ".join([f"Kept {what}. Commit these files:", *written]))
    if kept.derived_from and kept.ids[1:]:
        print_stderr(terminal.ALL_DERIVED)
    elif kept.derived_from:
        print_stderr(f"It is {terminal.derived_notice(kept.derived_from)}.")
    if kept.replaced:
        print_stderr(
            f"Pseudonyms replace its personal data: {with_counts(kept.replaced)}. "
            "--as-is keeps the original."
        )
    for warning in kept.warnings:
        print_stderr(f"warning: {warning}")
    print_stderr(f"Run the test with: pytest {shlex.quote(test)}")
