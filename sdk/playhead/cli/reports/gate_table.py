"""Prints the result of `playhead gate` on a terminal."""

from rich.console import Console
from rich.table import Table
from rich.text import Text

from playhead.analysis.gate import reports
from playhead.analysis.gate.results import GateResult, Row, format_counts
from playhead.cli import terminal
from playhead.envelope.difference import printable

_STYLES = {"ok": "green", "FAIL": "red", "?": "yellow", "": ""}


def show(verdict: GateResult) -> None:
    console = terminal.console()
    for row in verdict.rows:
        if row.status == "holds":
            console.print(f"{printable(row.name)}: {format_counts(row.counts)}", style="bold")
            _tables(console, row)
            for each in reports.failures(row):
                _item(console, each.name, reports.reason_text(each), each.command)
            console.print()
    if any(row.scenarios for row in verdict.rows):
        console.print(f"{reports.LEGEND}\n", style="dim")
    for status, heading in reports.SECTIONS.items():
        if rows := [row for row in verdict.rows if row.status == status]:
            console.print(heading, style="bold")
            for row in rows:
                _item(console, row.name, reports.reason_text(row), row.command)
            console.print()
    console.print(verdict.summary, soft_wrap=True)
    if verdict.passed:
        console.print("The gate passes.", style="bold green")
        return
    console.print("The gate does not pass.", style="bold red")
    for objection in verdict.objections:
        console.print(f"  {printable(objection)}", soft_wrap=True)


def _tables(console: Console, row: Row) -> None:
    """Print a recording's grid of nodes and faults, split into tables that fit the terminal."""
    faults, marks = reports.grid(row)
    headings = [printable(fault).replace("_", "\n") for fault in faults]
    margin = max((len(printable(node)) for node in marks), default=0) + 2
    pages: list[list[int]] = []
    room = 0
    for column, heading in enumerate(headings):
        if (width := max(4, *map(len, heading.split("\n"))) + 2) > room:
            pages.append([])
            room = console.width - margin
        pages[-1].append(column)
        room -= width
    for page in pages:
        table = Table("", *(headings[column] for column in page), box=None)
        for node, line in marks.items():
            if any(cells := [line[column] for column in page]):
                table.add_row(Text(printable(node)), *(Text(m, _STYLES[m]) for m in cells))
        console.print(table)


def _item(console: Console, name: str, reason: str, command: str) -> None:
    """Print a failure, its reason, and the command to reproduce it, unwrapped for copying."""
    lines = "\n    ".join(map(printable, reason.split("\n")))
    console.print(f"  {printable(name)}: {lines}", soft_wrap=True)
    if command:
        console.print(f"    {printable(command)}", style="cyan", soft_wrap=True)
