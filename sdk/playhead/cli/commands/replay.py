"""`playhead replay`."""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

import playhead_semconv as semconv
from playhead.admin import export, output_files
from playhead.cli import options, terminal
from playhead.cli.base import Command
from playhead.cli.options import ALLOW_HOST_HELP, SELECTOR_HELP, Strings, option
from playhead.cli.reports.run_json import describe
from playhead.cli.terminal import EXIT_FAILED, EXIT_OK
from playhead.envelope.node import EXECUTING_KINDS
from playhead.envelope.recording import Recording
from playhead.process.replay_command import ReplayResult, replay_command
from playhead.replayer.options import InvalidOptionError, Options, parse_override_flags
from playhead.replayer.report import NOT_THE_SAME
from playhead.runtime.sources import groups

_EPILOG = f"""{SELECTOR_HELP}

Examples:
  # Does the code still do the same?
  playhead replay last
  # Try a fixed tool against the model's recorded decisions
  playhead replay last --live tool:refund --match order
  # Does the agent survive a rate limit?
  playhead replay last --fault rate_limit@llm#1
  # Someone else's bundle, with a program that you name
  playhead replay incident.playhead -- python agent.py

Environment:
  PLAYHEAD_FAULT_MODULES  Modules that register faults of your own, with
                          commas between.

Exit status:
  0  The program did the same again, even if that was to fail. With --fault:
     the agent survived, with no uncaught exception and no failed check.
  1  It diverged or did not survive, or the recording has been tampered with.
  2  It could not be done. The message says why, and what to do.

More: docs/guides/replay.md, docs/guides/try-a-fix.md, docs/guides/faults.md"""

app = typer.Typer()


@app.command(cls=Command, epilog=_EPILOG)
def replay(
    run: options.Run,
    command: Annotated[
        Strings,
        typer.Argument(
            metavar="[-- CMD...]",
            help="The program to run. Without it, the stored command or entry point runs, if a "
            "trusted key signed the recording.",
        ),
    ] = None,
    live: Annotated[
        Strings, option("SELECTOR", "Run these nodes for real, with their real effects.")
    ] = None,
    fallback: Annotated[
        Strings, option("SELECTOR", "Run these for real where nothing recorded matches.")
    ] = None,
    override: Annotated[
        Strings,
        option(
            "SELECTOR=VALUE",
            "Give these nodes another answer: JSON, text, @FILE, or raise:CLASS[:MESSAGE].",
        ),
    ] = None,
    fault: Annotated[
        Strings,
        option(
            "--fault --faults KIND[@SELECTOR]",
            "Make these calls go wrong, once each. For a tool: timeout, error, empty or "
            "delay[=2s]. For a model: timeout, rate_limit, server_error, connection_lost, "
            "invalid_json, refusal, truncated, unknown_tool, invalid_arguments or delay.",
        ),
    ] = None,
    match: options.Match = "strict",
    ignore: options.Ignore = None,
    skip: options.Skip = None,
    allow_host: Annotated[
        Strings, option("--allow-host --allow-hosts HOST", ALLOW_HOST_HELP)
    ] = None,
    allow_write: Annotated[
        Strings,
        option(
            "--allow-write --allow-writes PATH",
            "Write this file or folder for real. Other writes go to a scratch area.",
        ),
    ] = None,
    compare_stdout: Annotated[
        bool,
        option(
            "--compare-stdout/--no-compare-stdout",
            "Whether to compare what a recorded command prints.",
        ),
    ] = True,
    application: options.App = None,
    save: Annotated[
        Path | None, option("FILE", "Write the result as a span file, for `diff` or `view`.")
    ] = None,
    force: options.Force = False,
    log: options.Logs = None,
    as_json: options.JsonBesideProgram = False,
) -> None:
    """Run the program again, offline, against a recording.

    Model calls, tools, HTTP requests and child programs get their recorded answers, and a call that
    has none is a divergence. Writes to files are diverted, and any other way out of the process is
    refused. The report goes to standard error.
    """
    given = Options(
        live=tuple(live or ()),
        fallback=tuple(fallback or ()),
        override=parse_override_flags(override or ()),
        faults=tuple(fault or ()),
        match=match,
        ignore=tuple(ignore or ()),
        skip=tuple(skip or ()),
        allow_hosts=tuple(allow_host or ()),
        allow_writes=tuple(allow_write or ()),
        compare_stdout=compare_stdout,
        app=application,
        as_flags=True,
    )
    group = groups.named(run, log)
    if group.runs[1:]:
        if save is not None or given.faults:
            raise InvalidOptionError(
                f"--save and --fault are for one run, and {run} holds {len(group.runs)}. Name one: "
                f"`playhead replay RUN --log {run}`."
            )
        raise typer.Exit(_replay_turns(group, run, given, command or (), as_json))
    (recording,) = group.runs
    if application is not None and not recording.is_inbound:
        raise InvalidOptionError(
            f"--app is for a request or a job, and run {recording.id[:12]} is neither. Record the "
            "service with `playhead record --per-request`."
        )
    if save is not None:
        export.check_target(save, run, log, output_files.SPANS, force=force)
    stdout = sys.stderr.fileno() if as_json else None
    replayed = replay_command(recording, given, command or (), stdout, with_files=as_json)
    outcome = _outcome(replayed) if given.faults else None
    if as_json:
        terminal.print_json(_as_json(recording, replayed, outcome))
    else:
        lines = *_summary(recording, replayed), *_origin(recording), *_verdict(replayed, outcome)
        terminal.print_stderr("\n".join(lines))
    if save is not None and replayed.report.result is not None:
        export.save(replayed.report.result, save)
    if outcome == "not injected":
        raise InvalidOptionError(
            "No fault was injected, so none was survived. Name a call that is made."
        )
    raise typer.Exit(EXIT_OK if _holds(replayed, outcome) else EXIT_FAILED)


def _replay_turns(
    group: groups.RunGroup, file: str, given: Options, command: Sequence[str], as_json: bool
) -> int:
    """Replay each turn of a session in a process of its own, and return the exit status."""
    stdout, turns = sys.stderr.fileno() if as_json else None, []
    for place, turn in enumerate(group.turns, 1):
        own = group.options_for(turn, given)
        replayed = replay_command(turn, own, command, stdout, with_files=as_json)
        turns.append(_as_json(turn, replayed, None))
        if not as_json:
            heading = f"Turn {place} of {len(group.turns)}, run {turn.id[:12]}:"
            terminal.print_stderr("\n".join((heading, *_summary(turn, replayed), *_origin(turn))))
    held, proven = sum(x["holds"] for x in turns), all(x["proven"] for x in turns)
    left = [run.id for run in group.runs if run.id not in {each["id"] for each in turns}]
    if as_json:
        verdict = {"holds": held == len(turns), "proven": proven}
        terminal.print_json({**verdict, "turns": turns, "not_replayed": left})
    else:
        terminal.print_stderr(f"{held} of {terminal.pluralize(len(turns), 'turn')} held.")
    if left and not as_json:
        terminal.print_stderr(
            f"The runs of jobs and other services ({len(left)}) were not replayed. Name one: "
            f"`playhead replay {left[0][:12]} --log {file}`."
        )
    return EXIT_OK if held == len(turns) else EXIT_FAILED


def _outcome(replayed: ReplayResult) -> str:
    """Return how the agent did under the injected faults, as the JSON's `outcome`."""
    if replayed.divergence is not None:
        return "inconclusive" if replayed.divergence.unrecorded else "failed"
    if not replayed.report.injected:
        return "not injected"
    return "survived" if replayed.report.survived else "failed"


def _holds(replayed: ReplayResult, outcome: str | None) -> bool:
    return replayed.divergence is None and outcome in (None, "survived")


def _verdict(replayed: ReplayResult, outcome: str | None) -> Iterator[str]:
    injected = ", ".join(replayed.report.injected)
    if not (outcome and injected):
        return
    if outcome == "survived":
        yield f"The agent survived {injected}: no uncaught exception, and no failed check."
    elif outcome == "inconclusive":
        yield f"Inconclusive: after {injected}, the agent asked for something never recorded."
    else:
        yield f"The agent did not survive {injected}."
        yield from (f"  {failure}" for failure in replayed.report.failures)


def _origin(recording: Recording) -> Iterator[str]:
    if recording.derived_from:
        yield f"  The recording is {terminal.derived_notice(recording.derived_from)}."


def _summary(recording: Recording, replayed: ReplayResult) -> Iterator[str]:
    report, result = replayed.report, replayed.report.result
    if replayed.divergence is not None or result is None:
        yield str(replayed.divergence)
        return
    sources = Counter(node.source for node in result.nodes if node.kind not in EXECUTING_KINDS)
    served = ", ".join(f"{count} {source}" for source, count in sources.items()) or "none"
    yield f"Replayed run {recording.id[:12]} ({recording.name}). Calls: {served}."
    if report.proven:
        less = "" if result.digest == recording.digest else ", less what was left out"
        yield f"  The digests are equal{less}: {recording.digest}"
        if recording.status == "error":
            status = recording.root.attributes.get(semconv.HTTP_RESPONSE_STATUS_CODE)
            ending = f"status {status}" if status else f"exit status {recording.root.output_data}"
            failure = recording.root.error_text or ending
            yield f"  The recorded failure was reproduced: {failure}"
    elif NOT_THE_SAME not in report.doubts:
        yield "  The replay holds, but is not proven."
        yield from (f"    {doubt}" for doubt in report.doubts)
    else:
        yield f"  This is no proof of the recorded run. The replay's status is {result.status}."
        yield from (f"    {doubt}" for doubt in report.doubts)
    if recording.signer is None:
        yield terminal.UNSIGNED
    for change in report.changes:
        yield "  Changed: " + change.replace("\n", "\n  ")
    if report.unused:
        yield f"  Unused: {', '.join(report.unused)}"
    yield from (f"  Unchecked: {value}" for value in report.unchecked)
    yield from (f"  Note: {note}" for note in report.notes)


def _as_json(recording: Recording, replayed: ReplayResult, outcome: str | None) -> dict[str, Any]:
    report, divergence = replayed.report, replayed.divergence
    return {
        "id": recording.id,
        "signer": recording.signer,
        "origin": recording.origin,
        "derived_from": recording.derived_from,
        "holds": _holds(replayed, outcome),
        "outcome": outcome,
        "injected": report.injected,
        "failures": report.failures,
        "proven": report.proven,
        "doubts": report.doubts,
        "let_through": report.let_through,
        "isolation": report.isolation,
        "files": list(replayed.files),
        "recorded_digest": recording.digest,
        "digest": report.result.digest if report.result else None,
        "divergence": divergence and {"message": str(divergence), **vars(divergence)},
        "changes": report.changes,
        "unused": report.unused,
        "unchecked": report.unchecked,
        "notes": report.notes,
        "result": describe(report.result) if report.result else None,
    }
