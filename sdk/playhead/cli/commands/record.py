"""`playhead record`."""

import json
from dataclasses import asdict, replace
from typing import Annotated

import typer

from playhead.cli.base import Command
from playhead.cli.options import SIGNING_KEY_HELP, Log, Redact, Skip, option
from playhead.cli.terminal import print_stderr
from playhead.process.record_command import record_command
from playhead.recorder.redaction import joined
from playhead.runtime.settings import InvalidSettingError, parse_rules, resolve

_EPILOG = f"""Examples:
  # The whole process as one run
  playhead record -- python agent.py
  # A service: a run for each request, without email addresses
  playhead record --per-request --redact email -- uvicorn app:app

Environment:
{SIGNING_KEY_HELP}
  PLAYHEAD_REDACT         Rules to add to --redact, with commas between.
  PLAYHEAD_SKIP           URL patterns with commas between, where --skip is
                          not given.
  OTEL_EXPORTER_OTLP_ENDPOINT
                          A backend that gets each node's metadata, as a span.
  PLAYHEAD_EXPORT_CONTENT
                          If true, that backend gets prompts and results too.

Exit status:
  N  The status of CMD.
  2  CMD was not started: a setting is wrong, say.

More: docs/guides/record.md"""

app = typer.Typer()


@app.command(cls=Command, epilog=_EPILOG, context_settings={"allow_interspersed_args": False})
def record(
    command: Annotated[
        list[str],
        typer.Argument(
            metavar="-- CMD...", help="A command that starts Python, with Playhead installed."
        ),
    ],
    per_request: Annotated[
        bool,
        option(
            "--per-request",
            "For a service: make a run of each request or job that calls a model, tool or agent.",
        ),
    ] = False,
    per_agent: Annotated[bool, option("--per-agent", "Make each outermost agent a run.")] = False,
    strict: Annotated[
        bool, option("--strict", "Stop if recording fails, as on a full disk.")
    ] = False,
    redact: Redact = None,
    skip: Skip = None,
    log: Log = None,
    as_json: Annotated[
        bool, option("--json", "Report as a line of JSON, on standard error.")
    ] = False,
) -> None:
    """Run a Python program, and record its whole process as one run.

    Model calls, HTTP requests, queries, child programs and a known framework's tools are recorded
    with no change to the program. A warning names anything that will not replay: put that into a
    function marked @playhead.tool.
    """
    if per_request and per_agent:
        raise InvalidSettingError("Give --per-request or --per-agent, and not both.")
    settings = resolve(
        log=log, skip=skip or None, strict=strict or None, per_request=per_request or None
    )
    rules = parse_rules(redact or (), "--redact")
    settings = replace(settings, redact=joined(settings.redact, rules))
    recorded = record_command(command, settings, per_agent=per_agent)
    if as_json:
        print_stderr(json.dumps(asdict(recorded)))
    elif recorded.problem is not None:
        print_stderr(f"playhead: {recorded.problem}")
    elif recorded.run_id is not None:
        print_stderr(f"playhead: recorded run {recorded.run_id}")
    status = recorded.exit_status
    raise typer.Exit(status if status >= 0 else 128 - status)
