"""`playhead export`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from playhead.admin.export import export_run
from playhead.cli import filters, terminal
from playhead.cli.base import Command
from playhead.cli.options import SIGNING_KEY_HELP, Force, Json, Logs, OptionalRun, Redact, option
from playhead.cli.terminal import print_stderr
from playhead.envelope.truncate import with_counts
from playhead.runtime.settings import parse_rules
from playhead.runtime.sources.load import is_run_ref

_EPILOG = f"""Examples:
  # A bundle, to send to someone
  playhead export last -o incident.playhead
  # A whole conversation
  playhead export --session 81 -o chat.playhead
  # Without email addresses
  playhead export last -o incident.playhead --redact email
  # Spans, for another tool
  playhead export last -o spans.jsonl --format otlp-json

Environment:
{SIGNING_KEY_HELP}

Exit status:
  0  The file was written.
  1  The log or bundle has been tampered with.
  2  It could not be done. The message says why, and what to do.

More: docs/reference/commands.md"""

app = typer.Typer()


class Format(StrEnum):
    BUNDLE = "bundle"
    OTLP_JSON = "otlp-json"
    OTLP_PROTO = "otlp-proto"


@app.command(cls=Command, epilog=_EPILOG)
def export(
    *,
    run: OptionalRun = None,
    output: Annotated[Path, option("--output -o FILE", "The file to write.")],
    users: filters.Users = None,
    sessions: filters.Sessions = None,
    format: Annotated[Format, option("FORMAT", "bundle, otlp-json or otlp-proto.")] = Format.BUNDLE,
    redact: Redact = None,
    force: Force = False,
    log: Logs = None,
    as_json: Json = False,
) -> None:
    """Write a run, or a session's runs, to one file, with every prompt and result.

    A bundle is signed and verifies alone. Whoever can read a finished run can make one, with no
    private key. The OTLP formats are span files, which are unsigned. With --redact, the file is a
    derived recording, and you are its signer.
    """
    rules = parse_rules(redact, "--redact") if redact else None
    chosen = filters.chosen_runs(run, users, sessions, log)
    where = log if run is None or is_run_ref(run) else run
    exported = export_run(chosen, where, output, format.value, redact=rules, force=force)
    group, recording = exported.group, exported.group.runs[0]
    for bare in (each for each in group.all_runs if each.withheld):
        print_stderr(
            f"warning: Run {bare.id[:12]} was shipped without content, so the file has none "
            "and cannot be replayed. Export it from the log where it was recorded."
        )
    if as_json:
        written: dict[str, object] = {
            "id": recording.id,
            "file": str(output),
            "format": format.value,
        }
        several = {"ids": [each.id for each in group.runs]}
        written |= several if users or sessions or group.runs[1:] else {}
        origin = {"derived_from": recording.derived_from, "replaced": exported.replaced}
        terminal.print_json(written if rules is None else {**written, **origin})
        return
    linked = group.linked
    what = f"{len(group.runs)} runs" if group.runs[1:] else f"run {recording.id[:12]}"
    more = f" and {terminal.pluralize(len(linked), 'linked run')}" if linked else ""
    print_stderr(f"Wrote {what}{more} to {output} ({format.value}).")
    if recording.derived_from and group.runs[1:]:
        print_stderr(terminal.ALL_DERIVED)
    elif recording.derived_from:
        print_stderr(f"It is {terminal.derived_notice(recording.derived_from)}.")
    if rules is not None:
        replaced = with_counts(exported.replaced)
        print_stderr(f"Pseudonyms replace: {replaced}." if replaced else "No rule found anything.")
    if exported.lacks_list:
        print_stderr(
            "The log's private key is not at hand, so the bundle has no signed list. It verifies, "
            "and `playhead verify` says what that leaves unproven."
        )
