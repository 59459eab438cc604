"""`playhead erase`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from playhead.admin import maintenance
from playhead.cli.base import Command
from playhead.cli.commands.runs import as_json as run_as_json
from playhead.cli.commands.runs import print_table
from playhead.cli.options import SIGNING_KEY_HELP, Json, SignedLogs, option
from playhead.cli.terminal import pluralize, print_json, print_stderr
from playhead.envelope.difference import printable
from playhead.runtime.sources.filters import RunFilter
from playhead_exporter.errors import PlayheadError

_MAX_LISTED = 50

_EPILOG = f"""Examples:
  # See what one customer's request would erase
  playhead erase --user 42 --dry-run
  # Retention, as from cron
  playhead erase --older-than 90d --yes

Environment:
{SIGNING_KEY_HELP}

Exit status:
  0  The runs were erased, or none matched.
  1  The log or bundle has been tampered with.
  2  It was declined, or could not be done.

More: docs/guides/erase.md"""

app = typer.Typer()


@app.command(cls=Command, epilog=_EPILOG)
def erase(
    runs: Annotated[
        list[str] | None,
        typer.Argument(metavar="[RUN...]", help="A run id or its prefix, or `last`."),
    ] = None,
    older_than: Annotated[
        str | None, option("AGE", "Runs that ended longer ago, as in 90d, 12h or 2w.")
    ] = None,
    users: Annotated[list[str] | None, option("--user ID", "This user's runs.")] = None,
    sessions: Annotated[list[str] | None, option("--session ID", "This session's runs.")] = None,
    tag: Annotated[list[str] | None, option("NAME=VALUE", "Runs with this tag.")] = None,
    text: Annotated[
        list[str] | None, option("--text TEXT", "Runs that hold this text, in any case.")
    ] = None,
    keep_linked: Annotated[
        bool, option("--keep-linked", "Spare their linked runs, such as jobs and child processes.")
    ] = False,
    dry_run: Annotated[bool, option("--dry-run", "List the runs, and erase nothing.")] = False,
    yes: Annotated[bool, option("--yes -y", "Do not ask first.")] = False,
    log: SignedLogs = None,
    as_json: Json = False,
) -> None:
    """Erase runs for good. The log still verifies, and says which runs were erased.

    A run is erased only if it meets every condition given. Bundles, span files and backups are
    not touched, but the project's kept copies of the runs are named.
    """
    wanted = RunFilter.parse(users=users, sessions=sessions, tags=tag, texts=text)
    selection = maintenance.select_runs(log, runs or (), older_than, wanted, linked=not keep_linked)
    chosen, unsearched = selection.runs, selection.unsearched
    copies = maintenance.kept_copies(log, runs or (), chosen)
    if chosen and not as_json:
        print_table(chosen if dry_run else chosen[:_MAX_LISTED])
    if spared := selection.spared:
        print_stderr(
            f"Leaving {pluralize(len(spared), 'linked run')} of other users or sessions: "
            f"{_listed(spared)}. To erase one, give its id."
        )
    if needed := selection.needed:
        print_stderr(f"Other runs will not replay without the start-up in {_listed(needed)}.")
    if chosen and not (dry_run or yes):
        _confirm(f"Erase {pluralize(len(chosen), 'run')} for good?")
    erased = [] if dry_run else _erase(log, [run.id for run in chosen])
    if as_json:
        listed = [run_as_json(run) for run in chosen]
        kept = [str(file) for file in copies]
        print_json({"dry_run": dry_run, "runs": listed, "erased": erased, "kept_copies": kept})
    else:
        if chosen and dry_run:
            print(f"Would erase {pluralize(len(chosen), 'run')}. Nothing was changed.")
        elif chosen:
            print(f"Erased {pluralize(len(erased), 'run')}.")
        elif not unsearched:
            print("There is nothing to erase: no run matches, or it is already erased.")
        for file in copies:
            print(printable(f"A copy is kept in {file}. Delete it, also from git's history."))
    if unsearched:
        raise PlayheadError(
            f"{pluralize(len(unsearched), 'run')} could not be searched, such as "
            f"{unsearched[0][:12]}, because the pseudonyms there were made with another key. Set "
            "PLAYHEAD_PSEUDONYM_KEY to that key and erase again, or erase by id."
        )


def _listed(run_ids: list[str]) -> str:
    return ", ".join(each[:12] for each in run_ids[:5]) + (", ..." if run_ids[5:] else "")


def _erase(log: list[Path] | None, run_ids: list[str]) -> list[str]:
    try:
        # Erase linked runs (listed last) first: a retry finds them only through their parent.
        return maintenance.erase(log, run_ids[::-1])[::-1]
    except KeyboardInterrupt:
        raise PlayheadError(
            "Interrupted: some of the runs, or their bytes, may be left. To finish, erase them "
            "again by id, tag or age. `last` may now be another run."
        ) from None


def _confirm(question: str) -> None:
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline() if sys.stdin else ""
    if not (answer and sys.stdin.isatty()):
        print_stderr("")
    if answer.strip().lower() not in ("y", "yes"):
        raise PlayheadError("Nothing was erased. Answer y, or pass --yes.")
