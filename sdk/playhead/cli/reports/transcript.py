"""Formats the runs of a session as a conversation, for `playhead show --session`."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from rich.text import Text

from playhead.analysis import summaries
from playhead.analysis.turns import ToolCall, turns_of
from playhead.cli import terminal
from playhead.envelope import values
from playhead.envelope.difference import printable
from playhead.envelope.recording import Recording
from playhead.runtime.sources.groups import RunGroup

_LABEL_WIDTH = 6
_MAX_TOOL_TEXT = 120


def as_json(group: RunGroup) -> dict[str, Any]:
    turns = []
    for run in group.turns:
        linked = list(map(_run_json, group.caused_by(run)))
        for turn in (found := turns_of(run)):
            said = {"user": turn.said, "tools": list(map(_tool_json, turn.tools))}
            rest = {"answer": turn.answer, "linked": linked if turn is found[-1] else []}
            turns.append(_run_json(run) | said | rest)
    return {"turns": turns}


def _run_json(run: Recording) -> dict[str, Any]:
    return {
        "id": run.id,
        "name": run.name,
        "status": run.status,
        "started": terminal.timestamp(run.root.start_ns),
        "tags": run.tags,
        "error": run.root.error_text or None,
    }


def _tool_json(call: ToolCall) -> dict[str, Any]:
    return {
        "selector": call.node.selector,
        "name": call.name,
        "input": call.input,
        "output": call.output,
        "error": call.error or None,
    }


def lines(group: RunGroup) -> Iterator[Text]:
    heading = None
    for run in group.turns:
        if heading is not None:
            yield Text()
        if heading != (heading := _heading(run)):
            yield from (Text(printable(heading), "bold"), Text())
        yield _headline(run)
        for turn in turns_of(run):
            yield from _labelled("user", turn.said, "green")
            for call in turn.tools:
                yield from _labelled("tool", _tool_line(call), "cyan")
            yield from _labelled("agent", turn.answer, "magenta")
        yield from _labelled("error", run.root.error_text, "red")
        for each in group.caused_by(run):
            yield Text.assemble(_label("linked", "dim"), _headline(each))


def _heading(run: Recording) -> str:
    tags = values.plain(run.tags)
    named = [f"{name} {tags[name]}" for name in ("session", "user") if name in tags]
    facts = ["derived"] * bool(run.derived_from) + ["unsigned"] * (run.signer is None)
    return "  ".join([*(named or ["no session"]), *facts])


def _headline(run: Recording) -> Text:
    return Text.assemble(
        (f"run {run.id[:12]}", "bold"),
        f"  {datetime.fromtimestamp(run.root.start_ns / 1e9):%Y-%m-%d %H:%M:%S}  ",
        (run.status, terminal.STATUS_STYLES[run.status]),
        f"  {printable(run.name)}",
    )


def _tool_line(call: ToolCall) -> str:
    arrow, result = ("raised", call.error) if call.error else ("->", summaries.value(call.output))
    given = _shortened(summaries.arguments(call.input))
    return f"{call.name}({given}) {arrow} {_shortened(result)}"


def _shortened(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= _MAX_TOOL_TEXT else line[: _MAX_TOOL_TEXT - 1] + "…"


def _label(label: str, style: str) -> tuple[str, str]:
    return f"  {label:<{_LABEL_WIDTH}} ", style


def _labelled(label: str, text: str | None, style: str) -> Iterator[Text]:
    for place, line in enumerate((text or "").splitlines()):
        yield Text.assemble(_label("" if place else label, style), printable(line))
