"""`playhead keys`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from playhead.admin import maintenance
from playhead.cli import terminal
from playhead.cli.base import Command, Group
from playhead.cli.options import SIGNING_KEY_HELP, Json, Log, SignedLogs, option
from playhead.cli.terminal import EXIT_ERROR, EXIT_OK, print_stderr
from playhead.runtime.record_session import current_settings
from playhead_exporter import log as signed_log
from playhead_exporter.errors import PlayheadError

_EPILOG = f"""Examples:
  # For whoever verifies your bundles
  playhead keys > sender.pub

Environment:
{SIGNING_KEY_HELP}

Exit status:
  0  It was printed.
  1  The log or bundle has been tampered with.
  2  It could not be done. The message says why, and what to do.

More: docs/guides/audit.md"""

_ROTATE_EPILOG = f"""Examples:
  # To a key in a file that you name
  playhead keys rotate --to secrets/new.pem

Environment:
{SIGNING_KEY_HELP}

Exit status:
  0  The log has the new key.
  1  The log or bundle has been tampered with.
  2  It, or a sibling log, could not be rotated.

More: docs/guides/audit.md"""

app = typer.Typer(name="keys", cls=Group, invoke_without_command=True, epilog=_EPILOG)


@app.callback()
def keys(
    context: typer.Context,
    every: Annotated[bool, option("--all", "Print the retired keys too.")] = False,
    log: SignedLogs = None,
    as_json: Json = False,
) -> None:
    """Print the log's verifier key, or rotate it.

    The key is public. Give it to whoever verifies, for --key or for playhead.keys.
    """
    if context.invoked_subcommand:
        if log and log[1:]:
            raise PlayheadError("Each log is rotated by itself. Name one.")
        context.default_map = {"rotate": {"as_json": as_json, "log": log[0] if log else None}}
        return
    found = maintenance.keys_of(log)
    if as_json:
        terminal.print_json({"key": found.keys[0], **asdict(found)})
    else:
        print("\n".join((*found.keys, *(found.retired if every else ()))))
    for key in found.untrusted:
        print_stderr(f"warning: {key} is what the log itself says. Here it is unknown, or revoked.")
    for file in signed_log.exposed_key_files(current_settings().signing_key):
        print_stderr(f"warning: others can read the private key {file}. Run `chmod 600` on it.")


@app.command(cls=Command, epilog=_ROTATE_EPILOG, short_help="Hand the log over to a new key")
def rotate(
    to: Annotated[
        Path | None,
        option(
            "FILE",
            "The new private key, which is made if there is no such file.",
            "a new one in your config folder",
        ),
    ] = None,
    log: Log = None,
    as_json: Json = False,
) -> None:
    """Hand the log over to a new key, and print its verifier key.

    Both keys sign an entry that says so. What was signed before still verifies, and whoever
    trusts the old key trusts the new, unless playhead.keys revokes the old one.
    """
    done = maintenance.rotate(log, to)
    if as_json:
        terminal.print_json(asdict(done))
    else:
        print(done.key)
        print_stderr(f"Retired {' and '.join(done.retired)}.")
        if done.private_key_file:
            print_stderr(f"The new private key is in {done.private_key_file}.")
        if to or current_settings().signing_key:
            print_stderr(
                "Point PLAYHEAD_SIGNING_KEY, or the signing_key setting, of each writer to it."
            )
        print_stderr(
            "List the new key in playhead.keys. If the old one has leaked, mark it `revoked`."
        )
    if done.left:
        print_stderr(f"playhead: not rotated, for lack of the private key: {', '.join(done.left)}.")
    raise typer.Exit(EXIT_ERROR if done.left else EXIT_OK)
