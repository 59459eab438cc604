"""Formats a run as a tree of nodes, for `playhead show`."""

import os
import shlex
from collections.abc import Iterator, Sequence
from typing import Any

from rich.text import Text

import playhead_semconv as semconv
from playhead.analysis import summaries
from playhead.analysis.conversation import plain_output, reasoning
from playhead.cli import terminal
from playhead.dialects.fields import as_object, as_objects, at
from playhead.envelope import values
from playhead.envelope.difference import printable
from playhead.envelope.node import CONTEXT, Node
from playhead.envelope.recording import Recording
from playhead.envelope.statements import one_line, statement_of
from playhead.envelope.truncate import first_few
from playhead.recorder.spans.genai_content import content
from playhead_exporter.log import RunSummary

_MAX_DETAILS = 20
_SAMPLING = {
    "temperature": semconv.GEN_AI_REQUEST_TEMPERATURE,
    "top_p": semconv.GEN_AI_REQUEST_TOP_P,
    "top_k": semconv.GEN_AI_REQUEST_TOP_K,
    "seed": semconv.GEN_AI_REQUEST_SEED,
}
_KIND_STYLES = {
    "llm": "magenta",
    "tool": "cyan",
    "retrieval": "blue",
    "http": "yellow",
    "process": "yellow",
    "db": "green",
}
_MAX_LINKED = 10
_UNSEALED = "some of it is only in a journal, which is not signed and proves nothing"


def lines(recording: Recording, linked: Sequence[RunSummary] = ()) -> Iterator[Text]:
    status = recording.status
    yield Text.assemble(
        (f"run {recording.id}  ", "bold"),
        (status, terminal.STATUS_STYLES[status]),
        f"  {terminal.pluralize(len(recording.nodes), 'node')}",
        "" if recording.signer else "  unsigned",
    )
    if recording.derived_from:
        yield Text(printable(f"It is {terminal.derived_notice(recording.derived_from)}."), "yellow")
    facts = {
        "digest": recording.digest,
        "source signer": recording.root.attributes.get(semconv.RUN_SOURCE_SIGNER),
        "command": shlex.join(recording.root.attributes.get(semconv.RUN_COMMAND, ())),
        "application": recording.is_inbound
        and recording.root.attributes.get(semconv.RUN_ENTRY_POINT),
        "start-up": ", ".join(
            x[:12] for x in recording.root.attributes.get(semconv.RUN_STARTUP, ())
        ),
        "build": recording.root.attributes.get(semconv.RUN_BUILD_ID),
        "hash seed": recording.root.attributes.get(semconv.RUN_HASH_SEED),
        "tags": summaries.value(recording.tags) if recording.tags else None,
        "linked to": recording.link,
        "recovered": "from the journal of a process that died" * (recording.origin == "recovered"),
        "unsealed:": _UNSEALED * (recording.origin == "unsealed"),
        "gap": "; ".join(recording.gaps),
        "recorded by": "other instrumentation, so it has no digest" if recording.foreign else None,
        "redacted by playhead collect:": ", ".join(recording.redacted_on_receipt),
        "shipped without content:": _without_content(recording),
    }
    for name, value in facts.items():
        if value:
            yield Text(printable(f"{name} {value}"), "dim")
    for run in linked[:_MAX_LINKED]:
        yield Text(printable(f"linked run {run.id}  {run.status}  {run.name}"), "dim")
    if more := len(linked[_MAX_LINKED:]):
        yield Text(f"and {terminal.pluralize(more, 'more linked run')}", "dim")
    for what in recording.unsupported:
        yield Text(printable(f"unsupported: {what}"), "yellow")
    yield Text()
    pending = [(recording.root, "", "")]
    while pending:
        node, branch, indent = pending.pop()
        children = recording.children(node)
        yield Text.assemble((branch, "dim"), _headline(node))
        for mark, detail, style in _details(node, recording.foreign):
            gutter = indent + ("│ " if children else "  ")
            shown = printable(detail[: summaries.MAX_LENGTH])
            yield Text.assemble((f"{gutter}{mark} ", "dim"), (shown, style))
        for child in reversed(children):
            fork, stem = ("└─ ", "   ") if child is children[-1] else ("├─ ", "│  ")
            pending.append((child, indent + fork, indent + stem))


def _without_content(recording: Recording) -> str:
    reasons = {node.attributes[semconv.CONTENT_WITHHELD] for node in recording.withheld}
    remedy = "too large" if reasons == {"size"} else "PLAYHEAD_EXPORT_CONTENT=true sends it"
    return f"{terminal.pluralize(len(recording.withheld), 'node')} ({remedy})" if reasons else ""


def _headline(node: Node) -> Text:
    attributes = node.attributes
    tokens_in = attributes.get(semconv.GEN_AI_USAGE_INPUT_TOKENS)
    tokens_out = attributes.get(semconv.GEN_AI_USAGE_OUTPUT_TOKENS)
    remarks = [
        terminal.duration(node.start_ns, node.end_ns),
        f"{tokens_in}+{tokens_out or 0} tokens" if tokens_in is not None else "",
        *(f"{name} {attributes[key]}" for name, key in _SAMPLING.items() if key in attributes),
        node.site,
    ]
    flags = [
        node.source if node.source != "recorded" else "",
        {"open": "unfinished", "cancelled": "cancelled"}.get(node.state, ""),
        "partial" if node.partial else "",
        "late" if node.late else "",
        "inherited" if attributes.get(semconv.NODE_INHERITED) else "",
        *(f"cut: {name}" for name in node.cut),
    ]
    return Text.assemble(
        (printable(node.title), f"bold {_KIND_STYLES.get(node.kind, '')}".strip()),
        *((f"  {flag}", "yellow") for flag in flags if flag),
        *((printable(f"  {remark}"), "dim") for remark in remarks if remark),
    )


def _details(node: Node, foreign: bool) -> Iterator[tuple[str, str, str]]:
    """Yield (marker, text, style) for each line under a node's headline."""
    messages = content(node) if node.shape == "exchange" else {}
    if foreign and node.kind == "llm":
        messages = {
            semconv.GEN_AI_INPUT_MESSAGES: as_objects(at(node.input_data, "messages")),
            semconv.GEN_AI_OUTPUT_MESSAGES: as_objects(at(node.output_data, "messages")),
        }
    if prompt := messages.get(semconv.GEN_AI_INPUT_MESSAGES):
        yield "→", _message(prompt[-1]), ""
    elif node.shape == "exchange":
        sent = {name: node.input_data.get(name) for name in ("query", "body")}
        if sent := {name: part for name, part in sent.items() if part}:
            yield "→", summaries.arguments(values.plain(sent)), ""
    elif statement := statement_of(node):
        yield "→", one_line(statement), ""
        if parameters := node.input_data.get("parameters"):
            yield "→", summaries.arguments(values.plain(parameters)), ""
    elif node.arguments_data:
        yield "→", summaries.arguments(values.plain(node.arguments_data)), ""
    if context := as_object(node.input_data).get(CONTEXT):
        yield "→", summaries.arguments(values.plain(context)), "dim"
    yield from _reasoning_record(node)
    if answers := messages.get(semconv.GEN_AI_OUTPUT_MESSAGES):
        yield "←", _message(answers[0]), ""
    elif node.shape == "exchange" and node.output_data is not None:
        reply = plain_output(node)
        style = "red" if node.failed else ""
        yield "←", f"{reply['status']} {summaries.value(reply['body'])}", style
    elif node.kind == "db":
        if answer := summaries.query_result(as_object(plain_output(node))):
            yield "←", answer, ""
    elif node.output_data is not None:
        yield "←", summaries.value(plain_output(node)), ""
    if node.error_text:
        yield "✗", node.error_text, "red"


def _reasoning_record(node: Node) -> Iterator[tuple[str, str, str]]:
    for text in reasoning(node):
        yield "reasoning", " ".join(text[: 2 * summaries.MAX_LENGTH].split()), "italic"
    entropy = [draws for draws in node.entropy if any(each is not None for each in draws.values)]
    for draws in entropy[:_MAX_DETAILS]:
        read = ", ".join(map(summaries.value, draws.values[:_MAX_DETAILS]))
        yield "read", f"{draws.source} in {draws.function}: {read}", "dim"
    if names := [name for name in node.variables if not name.startswith("$(")]:
        yield "variables", first_few(names, _MAX_DETAILS), "dim"
    if files := [os.path.basename(x.path) for x in node.files if x.content is not None or x.sha256]:
        yield "files", first_few(list(dict.fromkeys(files)), _MAX_DETAILS), "dim"
    if printed := "".join(each.text[: summaries.MAX_LENGTH] for each in node.printed[:100]).strip():
        yield "printed", " ".join(printed.split()), "dim"
    # Always show failed checks, however many remarks there are.
    shown = [r for i, r in enumerate(node.remarks) if i < _MAX_DETAILS or r.data is False]
    for remark in shown:
        if remark.kind == "note":
            yield "note", f"{remark.name}: {summaries.value(values.plain(remark.data))}", ""
        else:
            outcome, style = ("passed", "green") if remark.data else ("FAILED", "red")
            yield "check", f"{remark.name}: {outcome}", style
    if more := len(node.remarks) - len(shown) + max(len(entropy) - _MAX_DETAILS, 0):
        yield "…", f"{more} more, in `playhead show RUN {node.selector}`", "dim"


def _message(message: dict[str, Any]) -> str:
    return f"{message.get('role')}: {summaries.message_line(message)}"
