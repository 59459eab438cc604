"""The arguments, options and help texts that several commands share."""

from pathlib import Path
from typing import Annotated, Any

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


def option(usage: str, help: str, shown_default: str | bool = True, **more: Any) -> Any:
    """Declare an option by its flags and metavar, as in `"--output -o FILE"`.

    Without flags, it is named after its parameter. `shown_default` describes the default in help.
    """
    flags = [word for word in usage.split() if word.startswith("-")]
    metavar = next((word for word in usage.split() if word not in flags), None)
    return typer.Option(*flags, metavar=metavar, help=help, show_default=shown_default, **more)


Run = Annotated[str, typer.Argument(metavar="RUN", help=RUN_HELP)]
OptionalRun = Annotated[str | None, typer.Argument(metavar="[RUN]", help=RUN_HELP)]
Log = Annotated[Path | None, option("PATH", "The log's folder.", DEFAULT_LOG)]
Logs = Annotated[
    list[Path] | None,
    option(
        "--log PATH",
        "Where the runs are: a log, a bundle, a span file, or a folder of logs or span files.",
        DEFAULT_LOG,
    ),
]
SignedLogs = Annotated[
    list[Path] | None, option("--log PATH", "A log, or a folder of logs.", DEFAULT_LOG)
]
Json = Annotated[bool, option("--json", "Print JSON.")]
JsonBesideProgram = Annotated[
    bool, option("--json", "Print JSON. The program's output goes to standard error.")
]
Keys = Annotated[
    Strings,
    option(
        "--key KEY",
        "Trust only this signer: a verifier key from `playhead keys`, or a file of them.",
        "your own keys, and those in playhead.keys",
    ),
]
Redact = Annotated[
    Strings,
    option(
        "--redact RULE",
        "Personal data to replace with pseudonyms: email, phone, card, iban, ssn, field:PATH "
        "or pattern:REGEX. Credentials are always removed.",
    ),
]
Force = Annotated[bool, option("--force", "Overwrite FILE even if it is a file of another kind.")]
Skip = Annotated[
    Strings,
    option("PATTERN", "Leave out requests whose URL holds this text, or with * matches it whole."),
]
Ignore = Annotated[
    Strings,
    option(
        "SELECTOR|PATH",
        "Do not compare these nodes (tool:log), this path (output.sent_at), or this path in "
        "these nodes (request_id@tool:notify).",
    ),
]
Match = Annotated[
    str,
    option(
        "strict|order",
        "With `order`, a call whose input differs gets the next recorded answer, and is no "
        "divergence.",
    ),
]
Port = Annotated[int, option("N", "The port to listen on. 0 is any free one.", min=0, max=65535)]
App = Annotated[
    str | None,
    option(
        "--app MODULE:NAME",
        "For a request or job: the application or its factory, in place of the recorded one.",
    ),
]
