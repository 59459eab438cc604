"""`playhead diff`."""

import json
import math
from collections import Counter
from collections.abc import Iterator
from typing import Annotated

import typer
from rich.text import Text

import playhead_semconv as semconv
from playhead.analysis import diff as analysis
from playhead.analysis.diff import Diff, Pair, TokenSplit
from playhead.cli import terminal
from playhead.cli.base import Command
from playhead.cli.options import RUN_HELP, SELECTOR_HELP, Ignore, Json, Logs, option
from playhead.envelope import values
from playhead.envelope.difference import path_text, printable
from playhead.runtime.sources.load import load

_MAX_DIFFERENCES = 3
_MAX_FOLLOWED = 12

_EPILOG = f"""{SELECTOR_HELP}

Examples:
  # An earlier run against the newest
  playhead diff 3f2a last
  # A kept recording, less a field that always changes
  playhead diff tests/recordings/refund.playhead last --ignore output.sent_at

Exit status:
  0  Nothing differs that matters.
  1  The runs differ, or one has been tampered with.
  2  They cannot be compared: one is missing, erased or without content, say.

More: docs/guides/compare.md"""

app = typer.Typer()


@app.command(cls=Command, epilog=_EPILOG)
def diff(
    a: Annotated[str, typer.Argument(metavar="A", help=RUN_HELP)],
    b: Annotated[str, typer.Argument(metavar="B", help="The run to compare it with, likewise.")],
    ignore: Ignore = None,
    everything: Annotated[
        bool, option("--all", "Show every later difference, with its words.")
    ] = False,
    log: Logs = None,
    as_json: Json = False,
) -> None:
    """Find where two runs first differ, and name the cause.

    The cause is input, environment, entropy, sampling, infrastructure, scheduling or code. Response
    ids, timings and values that had no effect do not count. Nothing is run.
    """
    found = analysis.compare(load(a, log=log), load(b, log=log), ignore or ())
    if as_json:
        terminal.print_json(analysis.as_json(found))
    else:
        console = terminal.console()
        for line in _lines(found, everything):
            console.print(_styled(line), soft_wrap=True)
    raise typer.Exit(terminal.EXIT_FAILED if found.cause else terminal.EXIT_OK)


def _styled(line: str) -> Text:
    text = Text(printable(line))
    text.highlight_regex(r"\[-.*?-\]", "red")
    text.highlight_regex(r"\{\+.*?\+\}", "green")
    text.highlight_regex(r"^(Cause|First difference): .*", "bold")
    return text


def _lines(found: Diff, everything: bool) -> Iterator[str]:
    for name, run in (("A", found.a), ("B", found.b)):
        size = terminal.pluralize(len(run.nodes), "node")
        yield f"{name}  {run.id[:12]}  {run.name}  {run.status}, {size}"
    yield from (f"warning: {warning}" for warning in found.warnings)
    yield ""
    if found.first is None:
        yield "No difference that matters."
    else:
        site = f", called from {found.first.node.site}" if found.first.node.site else ""
        yield f"First difference: {_title(found.first)}{site}"
        yield from _difference_lines(found.first, everything)
        yield ""
        yield f"Cause: {found.cause}"
        yield from (f"  {line}" for line in found.evidence)
        if found.parting:
            yield from _token_split_lines(found.parting)
        yield from (f"  It could also be {cause}. {reason}" for cause, reason in found.doubts)
        yield from _followed(found, everything)
    if found.harmless:
        yield ""
        yield "Without effect:"
        yield from (f"  {line}" for line in found.harmless)


def _title(pair: Pair) -> str:
    if pair.a and pair.b:
        renumbered = pair.a.selector != pair.b.selector
        return pair.a.title + (f", which is {pair.b.selector} in B" if renumbered else "")
    return f"{pair.node.title}, only in {'A' if pair.a else 'B'}"


def _difference_lines(pair: Pair, everything: bool) -> Iterator[str]:
    if not (pair.a and pair.b):
        given = values.plain(pair.node.input_data)
        if pair.node.kind == "llm" and isinstance(given, dict):
            given = given.get("body", given)
        text = json.dumps(given, ensure_ascii=False)
        yield f"  input  {text if len(text) <= 200 else f'{text[:80]} … {text[-120:]}'}"
    shown = pair.differences if everything else pair.differences[:_MAX_DIFFERENCES]
    for difference in shown:
        old, new = difference.lines()
        yield from (f"  {path_text(difference.path)}", f"    A  {old}", f"    B  {new}")
    if len(shown) < len(pair.differences):
        yield "  … and more. --all shows them."


def _token_split_lines(parting: TokenSplit) -> Iterator[str]:
    after = f', after "{"…" * (len(parting.before) > 40)}{parting.before[-40:]}"'
    yield f"  The answers part at token {parting.position}{after if parting.before else ''}:"
    for name, own, other in (("A", parting.a, parting.b), ("B", parting.b, parting.a)):
        rival = "was not among the alternatives listed"
        if own.other_logprob is not None:
            rival = f"had {math.exp(own.other_logprob):.1%}"
        taken = f'"{own.token}" at {math.exp(own.logprob):.1%}'
        yield f'    {name} took {taken}; "{other.token}" {rival}'


def _outermost(found: Diff) -> Pair:
    """Return the two nodes that hold the runs' results: the roots, or the only agent under them."""
    top = found.pairs[0]
    if top.node.attributes.get(semconv.RUN_ROOT) not in ("command", "block"):
        return top
    agents = [x for x in found.pairs if x.node.parent_id == top.node.id and x.node.kind == "agent"]
    return agents[0] if len(agents) == 1 and agents[0].differences else top


def _followed(found: Diff, everything: bool) -> Iterator[str]:
    if not found.followed:
        return
    counts = Counter(pair.status for pair in found.followed)
    yield ""
    yield f"What followed ({', '.join(f'{n} {status}' for status, n in counts.items())}):"
    shown, outermost = list(found.followed), _outermost(found)
    if not everything and len(shown) > _MAX_FOLLOWED:
        del shown[_MAX_FOLLOWED - 1 : -1]
    for pair in shown:
        if pair is shown[-1] and (left_out := len(found.followed) - len(shown)):
            yield f"  … {left_out} more. --all shows them."
        in_full = everything or pair is outermost
        brief = pair.differences and not in_full
        where = f": {path_text(pair.differences[0].path)}" if brief else ""
        yield f"  {pair.status:<8} {_title(pair)}{where}"
        if in_full:
            yield from (f"  {line}" for line in _difference_lines(pair, everything))
