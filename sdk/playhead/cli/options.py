"""The arguments, options and help texts that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Strings = list[str] | None

RUN_HELP = "A run id or its prefix, `last`, or the path of a bundle or a span file."
DEFAULT_LOG = "PLAYHEAD_LOG, else the log setting, else .playhead/"
ALLOW_HOST_HELP = "Let unrecorded connections through to this host or host:port. * is a wildcard."
SELECTOR_HELP = """A SELECTOR names nodes by kind, name and number: llm, llm#3, tool:refund or
tool:refund#2. `playhead show RUN` lists a run's nodes."""
SIGNING_KEY_HELP = """\
  PLAYHEAD_SIGNING_KEY    The private key, as a path or PEM text. Without it,
                          each log has a key of its own in your config folder."""

Run = Annotated[str, typer.Argument(metavar="RUN", help=RUN_HELP)]
Log = Annotated[
    Path | None, typer.Option(metavar="PATH", help="The log's folder.", show_default=DEFAULT_LOG)
]
Logs = Annotated[
    list[Path] | None,
    typer.Option(
        "--log",
        metavar="PATH",
        help="Where the runs are: a log, a bundle, a span file, or a folder of logs or span files.",
        show_default=DEFAULT_LOG,
    ),
]
SignedLogs = Annotated[
    list[Path] | None,
    typer.Option(
        "--log", metavar="PATH", help="A log, or a folder of logs.", show_default=DEFAULT_LOG
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
JsonBesideProgram = Annotated[
    bool, typer.Option("--json", help="Print JSON. The program's output goes to standard error.")
]
Keys = Annotated[
    Strings,
    typer.Option(
        "--key",
        metavar="KEY",
        help="Trust only this signer: a verifier key from `playhead keys`, or a file of them.",
        show_default="your own keys, and those in playhead.keys",
    ),
]
Redact = Annotated[
    Strings,
    typer.Option(
        "--redact",
        metavar="RULE",
        help="Personal data to replace with pseudonyms: email, phone, card, iban, ssn, field:PATH "
        "or pattern:REGEX. Credentials are always removed.",
    ),
]
Force = Annotated[
    bool, typer.Option("--force", help="Overwrite FILE even if it is a file of another kind.")
]
Skip = Annotated[
    Strings,
    typer.Option(
        metavar="PATTERN",
        help="Leave out requests whose URL holds this text, or with * matches it whole.",
    ),
]
Ignore = Annotated[
    Strings,
    typer.Option(
        metavar="SELECTOR|PATH",
        help="Do not compare these nodes (tool:log), this path (output.sent_at), or this path in "
        "these nodes (request_id@tool:notify).",
    ),
]
Match = Annotated[
    str,
    typer.Option(
        metavar="strict|order",
        help="With `order`, a call whose input differs gets the next recorded answer, and is no "
        "divergence.",
    ),
]
Port = Annotated[
    int,
    typer.Option(min=0, max=65535, metavar="N", help="The port to listen on. 0 is any free one."),
]
