"""Whether a tool result in a prompt is what the tool returned."""

from __future__ import annotations

import re
from collections.abc import Iterator

import playhead_semconv as semconv
from playhead.analysis.links import normalize
from playhead.analysis.links.equivalence import Mismatch, best, compare
from playhead.analysis.links.normalize import Form, Record
from playhead.dialects.fields import as_list, as_object, as_text
from playhead.envelope.node import GENERATOR_SHAPES, Node

# Some providers take only an object, so a client puts any other result under one of these keys.
_WRAPPERS = ("result", "output", "return_value", "content", "response", "value", "data", "error")
_BLOCK_KEYS = {"type", "text", "json", "cache_control", "annotations", "citations", "meta", "id"}
# The field of each framework's own result type that goes to the model.
_CARRIERS = {
    "ToolMessage": ("content",),
    "ToolReturn": ("return_value",),
    "ToolOutput": ("blocks", "content"),
    "ToolOutputText": ("text",),
    "CallToolResult": ("content", "structured_content", "structuredContent"),
    "Response": ("response",),
}
_FAILURE = re.compile(
    r"error|exception|fail|invalid|unable|unavailable|cannot|can't|could ?n.t|not found|sorry"
    r"|wrong|try again|retry|timed? ?out|cancel|interrupt|denied|refused|reject",
    re.IGNORECASE,
)


def difference(told: Form, node: Node) -> Mismatch | None:
    """Compare what a prompt says with how the node ended."""
    if node.state == "open":
        return Mismatch((), told, None, "the tool had not ended when the recording did")
    if node.state in ("raised", "cancelled"):
        return _error(told, node)
    had = list(returned(node))
    if had[0] is None and told in ("", [], {}):
        return None
    if had[0] in ("", []) and told in (None, []):
        return None
    outcome = best(compare(said, each) for said in unwrapped(told) for each in had)
    if outcome is None and _is_called_an_error(told) and all(compare(told, each) for each in had):
        return Mismatch((), told, had[0], "the tool returned it, and the prompt calls it an error")
    if outcome and not outcome.doubt and _has_media(told):
        return Mismatch((), told, had[0], "it holds more than text")
    return outcome


def unwrapped(told: Form, depth: int = 3) -> Iterator[Form]:
    """What a prompt holds, innermost reading first: without its blocks or its wrapper."""
    if depth:
        parsed = normalize.of_text(told) if as_text(told).startswith(("{", "[")) else told
        if isinstance(parsed, dict) and len(parsed) == 1 and next(iter(parsed)) in _WRAPPERS:
            yield from unwrapped(next(iter(parsed.values())), depth - 1)
        elif (contents := _contents(parsed)) is not None:
            yield from unwrapped(contents[0] if len(contents) == 1 else contents, depth - 1)
    yield told


def _is_called_an_error(told: Form) -> bool:
    parsed = normalize.of_text(told) if as_text(told).startswith("{") else told
    return isinstance(parsed, dict) and list(parsed) == ["error"]


def returned(node: Node) -> Iterator[Form]:
    """What a tool returned, and each part of it that a framework passes on as the result."""
    output = normalize.of_stored(node.output_data)
    if isinstance(output, dict) and "playhead.effects" in output:
        output = output.get("result")
    yield from _carried(output)
    if node.shape in GENERATOR_SHAPES:
        yield from as_list(output)[-1:]
    # LangChain's content and artifact. A marked function's pair is all result.
    is_tuple = as_object(node.output_data).get("$type") == "tuple"
    if is_tuple and len(output) == 2 and semconv.TOOL_SIGNATURE not in node.attributes:
        yield output[0]
    if node.kind != "tool" or semconv.TOOL_SIGNATURE not in node.attributes:
        # A LangGraph command, or a tool's effects on its graph, hold the message somewhere.
        for each in normalize.within(output):
            if each is not output and isinstance(each, Record) and each.cls == "ToolMessage":
                yield from _carried(each)


def _carried(output: Form) -> Iterator[Form]:
    if isinstance(output, Record):
        for name in _CARRIERS.get(output.cls, ()):
            if output.get(name) is not None:
                yield from _carried(output[name])
    if (contents := _contents(output)) is not None:
        yield contents[0] if len(contents) == 1 else contents
    yield output


def _contents(blocks: Form) -> list[Form] | None:
    """What text and JSON blocks hold, or None if this is anything else."""
    found = []
    for block in [blocks] if as_object(blocks).get("type") else as_list(blocks):
        names = {name for name, value in as_object(block).items() if value is not None}
        kind = as_text(as_object(block).get("type", "text"))
        if not (names & {"text", "json"} and names - {"block_type"} <= _BLOCK_KEYS):
            return None
        if not kind.endswith("text") or ("id" in names and "type" not in names):
            return None
        found.append(block["text"] if "text" in names else block["json"])
    return found or None


def _has_media(told: Form) -> bool:
    for block in map(as_object, told if isinstance(told, list) else [told]):
        kinds = " ".join([as_text(block.get("type")), *(block if len(block) == 1 else ())])
        if re.search("image|audio|video|file|document|screenshot", kinds):
            return True
    return False


def _error(told: Form, node: Node) -> Mismatch | None:
    """Each program words a failure for the model in its own way, but it must tell of one."""
    error = as_object(node.error_data)
    name, message = as_text(error.get("type")).rpartition(".")[2], as_text(error.get("message"))
    exact = (message, f"{name}: {message}", f"Error: {message}", f"{name}({message!r})")
    if any(said in exact for said in unwrapped(told)) and message:
        return None
    text = normalize.as_written(told)
    if node.attributes.get(semconv.NODE_CONTROL_FLOW) or node.state == "cancelled":
        return Mismatch((), told, None, "the tool was interrupted, and returned nothing")
    quotes = any(message in as_text(each) for each in normalize.leaves(told)) and message
    if quotes or (name and name in text) or _FAILURE.search(text):
        return Mismatch((), told, None, f"the tool raised {name}, and the words are the program's")
    return Mismatch((), told, f"{name}: {message}")
