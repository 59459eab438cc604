"""Formats the output of `playhead stats`, as tables or as JSON."""

import re
from collections.abc import Iterator
from typing import Any

from rich.table import Table
from rich.text import Text

from playhead.analysis.stats.tokens import Tokens
from playhead.analysis.stats.totals import FLAG_PERCENT, Stats, Tally
from playhead.cli import terminal
from playhead.cli.terminal import pluralize
from playhead.envelope.difference import printable

_LEFT_OUT = ("incomplete", "erased", "linked", "unreadable")
_LATENCIES = {"p50": 50, "p95": 95, "max": 100}
_MAX_ROWS = 20


def as_json(stats: Stats) -> dict[str, Any]:
    chances = stats.pass_k()
    return {
        **_figures(stats.total, stats.spent),
        "left_out": {reason: stats.left_out[reason] for reason in _LEFT_OUT},
        "linked_failed": stats.linked_failed,
        "by": stats.by,
        "untagged": stats.untagged,
        "pass_k": {str(each.k): each.chance for each in chances},
        "pass_k_groups": {str(each.k): each.groups for each in chances},
        "groups": [{"value": label, **_figures(x, x.tokens)} for label, x in _worst_first(stats)],
        "failures": [
            {
                "signature": failure.signature.what,
                "where": failure.signature.where,
                "runs": failure.runs,
                "share": failure.runs / stats.total.runs,
                "flagged": stats.is_flagged(failure),
                "examples": failure.examples,
            }
            for failure in stats.failures_by_frequency()
        ],
    }


def _figures(tally: Tally, tokens: Tokens) -> dict[str, Any]:
    return {
        "runs": tally.runs,
        "failed": tally.failed,
        "failure_rate": tally.failure_rate,
        "tokens": {
            "input": tokens.input,
            "output": tokens.output,
            "model_calls": tokens.calls,
            "calls_without_usage": tokens.unstated,
        },
        "latency_seconds": {name: tally.latency(rank) for name, rank in _LATENCIES.items()},
    }


def show(stats: Stats) -> None:
    console = terminal.console()
    for label, line in _overview(stats):
        console.print(f"{label:<9}{printable(line)}", soft_wrap=True)
    if stats.groups:
        console.print("", _groups(stats))
        if (more := len(stats.groups) - _MAX_ROWS) > 0:
            console.print(f"and {more} more, which --json lists")
    if stats.failures:
        table = _failures(stats)
        console.print("", table)
        if (more := len(stats.failures) - table.row_count) > 0:
            console.print(f"and {more} more, which --json lists")
        if any(map(stats.is_flagged, stats.failures.values())):
            console.print(f"! reaches {FLAG_PERCENT}% of runs")


def _overview(stats: Stats) -> Iterator[tuple[str, str]]:
    total, spent = stats.total, stats.spent
    rate = f" ({total.failure_rate:.1%})" if total.runs else ""
    yield "Runs", f"{total.runs}, of which {total.failed} failed{rate}"
    if stats.left_out:
        reasons = [f"{stats.left_out[each]} {each}" for each in _LEFT_OUT if stats.left_out[each]]
        line = ", ".join(reasons)
        if stats.left_out["linked"]:
            line += f". Of the linked, {stats.linked_failed} failed; --linked counts them."
        yield "Left out", line
    unstated = f", {spent.unstated} of which state none" if spent.unstated else ""
    calls = pluralize(spent.calls, "model call")
    yield "Tokens", f"{spent.input:,} in and {spent.output:,} out, in {calls}{unstated}"
    if total.seconds:
        times = (f"{name} {_time(total.latency(rank))}" for name, rank in _LATENCIES.items())
        yield "Latency", ", ".join(times)
    for each in stats.pass_k():
        yield f"pass^{each.k}", f"{each.chance:.3f}  over {pluralize(each.groups, 'group')}"
    if stats.untagged:
        yield "Untagged", f"{pluralize(stats.untagged, 'run')} without {stats.by}, in no group"


def _worst_first(stats: Stats) -> list[tuple[str, Tally]]:
    def order(item: tuple[str, Tally]) -> tuple[float, str]:
        padded = re.sub(r"\d+", lambda digits: digits[0].zfill(20), item[0])
        return -item[1].failed / item[1].runs, padded

    return sorted(stats.groups.items(), key=order)


def _groups(stats: Stats) -> Table:
    table = Table(box=None, pad_edge=False)
    table.add_column(Text(printable(str(stats.by)).upper()), overflow="fold")
    for heading in ("RUNS", "FAILED", "TOKENS/RUN", "P50", "P95"):
        table.add_column(heading, justify="right", no_wrap=True)
    for label, group in _worst_first(stats)[:_MAX_ROWS]:
        tokens = (group.tokens.input + group.tokens.output) / group.runs
        table.add_row(
            printable(label),
            str(group.runs),
            str(group.failed),
            f"{tokens:,.0f}",
            _time(group.latency(50)),
            _time(group.latency(95)),
        )
    return table


def _failures(stats: Stats) -> Table:
    table = Table("", "RUNS", "SHARE", "NEWEST", "WHERE", "FAILURE", box=None, pad_edge=False)
    for column in table.columns[:4]:
        column.no_wrap = True
    for place, failure in enumerate(stats.failures_by_frequency()):
        if (flagged := stats.is_flagged(failure)) or place < _MAX_ROWS:
            table.add_row(
                Text("!" if flagged else "", "bold red"),
                str(failure.runs),
                f"{failure.runs / stats.total.runs:.1%}",
                failure.examples[0][:12],
                printable(failure.signature.where),
                printable(failure.signature.what),
            )
    return table


def _time(seconds: float | None) -> str:
    return "" if seconds is None else terminal.duration(1, 1 + round(seconds * 1e9))
