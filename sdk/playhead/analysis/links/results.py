"""Checks whether a tool result in a prompt is what the tool returned."""

import re
from collections.abc import Iterator

import playhead_semconv as semconv
from playhead.analysis.links import normalize
from playhead.analysis.links.equivalence import Mismatch, best, compare
from playhead.analysis.links.normalize import Instance, Value
from playhead.dialects.fields import as_list, as_object, as_text
from playhead.envelope.node import GENERATOR_SHAPES, Node

# Some providers take only an object, so a client puts any other result under one of these keys.
_WRAPPERS = ("result", "output", "return_value", "content", "response", "value", "data", "error")
_BLOCK_KEYS = {"type", "text", "json", "cache_control", "annotations", "citations", "meta", "id"}
# The field of each framework's own result type that goes to the model.
_RESULT_FIELDS = {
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


def mismatch(quoted: Value, node: Node) -> Mismatch | None:
    """Return how a prompt's tool result differs from the node's outcome, or None if it matches."""
    if node.state == "open":
        return Mismatch((), quoted, None, "the tool had not ended when the recording did")
    if node.state in ("raised", "cancelled"):
        return _compare_error(quoted, node)
    outputs = list(returned(node))
    if outputs[0] is None and quoted in ("", [], {}):
        return None
    if outputs[0] in ("", []) and quoted in (None, []):
        return None
    outcome = best(compare(claim, each) for claim in _unwrapped(quoted) for each in outputs)
    if outcome is None and _is_called_an_error(quoted):
        doubt = "the tool returned it, and the prompt calls it an error"
        is_exact = any(compare(quoted, each) is None for each in outputs)
        return None if is_exact else Mismatch((), quoted, outputs[0], doubt)
    if outcome and not outcome.doubt and _has_media(quoted):
        return Mismatch((), quoted, outputs[0], "it holds more than text")
    return outcome


def _unwrapped(quoted: Value, depth: int = 3) -> Iterator[Value]:
    """Yield a prompt's tool result without and with each wrapper, such as `{"result": ...}`."""
    if depth:
        parsed = normalize.from_text(quoted) if as_text(quoted).startswith(("{", "[")) else quoted
        if isinstance(parsed, dict) and len(parsed) == 1 and next(iter(parsed)) in _WRAPPERS:
            yield from _unwrapped(next(iter(parsed.values())), depth - 1)
        elif (contents := _contents(parsed)) is not None:
            yield from _unwrapped(contents[0] if len(contents) == 1 else contents, depth - 1)
    yield quoted


def _is_called_an_error(quoted: Value) -> bool:
    parsed = normalize.from_text(quoted) if as_text(quoted).startswith("{") else quoted
    return isinstance(parsed, dict) and list(parsed) == ["error"]


def returned(node: Node) -> Iterator[Value]:
    """Yield what a tool returned, and each part of it that a framework may send as the result."""
    output = normalize.from_stored(node.output_data)
    if isinstance(output, dict) and "playhead.effects" in output:
        output = output.get("result")
    yield from _result_parts(output)
    if node.shape in GENERATOR_SHAPES:
        yield from as_list(output)[-1:]
    # LangChain sends only the content of a (content, artifact) pair. `@tool` tuples are sent whole.
    is_tuple = as_object(node.output_data).get("$type") == "tuple"
    if is_tuple and len(output) == 2 and semconv.TOOL_SIGNATURE not in node.attributes:
        yield output[0]
    if node.kind != "tool" or semconv.TOOL_SIGNATURE not in node.attributes:
        # A LangGraph command, or a tool's effects on its graph, hold the message somewhere.
        for each in normalize.walk(output):
            if each is not output and isinstance(each, Instance) and each.cls == "ToolMessage":
                yield from _result_parts(each)


def _result_parts(output: Value) -> Iterator[Value]:
    if isinstance(output, Instance):
        for name in _RESULT_FIELDS.get(output.cls, ()):
            if output.get(name) is not None:
                yield from _result_parts(output[name])
    if (contents := _contents(output)) is not None:
        yield contents[0] if len(contents) == 1 else contents
    yield output


def _contents(blocks: Value) -> list[Value] | None:
    """Return the contents of a message's text and JSON blocks, or None for any other value."""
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


def _has_media(quoted: Value) -> bool:
    for block in map(as_object, quoted if isinstance(quoted, list) else [quoted]):
        kinds = " ".join([as_text(block.get("type")), *(block if len(block) == 1 else ())])
        if re.search("image|audio|video|file|document|screenshot", kinds):
            return True
    return False


def _compare_error(quoted: Value, node: Node) -> Mismatch | None:
    """Compare a prompt's tool result with the tool's error. Rewording is an uncertain mismatch."""
    error = as_object(node.error_data)
    name, message = as_text(error.get("type")).rpartition(".")[2], as_text(error.get("message"))
    exact = (message, f"{name}: {message}", f"Error: {message}", f"{name}({message!r})")
    if any(claim in exact for claim in _unwrapped(quoted)) and message:
        return None
    text = normalize.to_text(quoted)
    if node.attributes.get(semconv.NODE_CONTROL_FLOW) or node.state == "cancelled":
        return Mismatch((), quoted, None, "the tool was interrupted, and returned nothing")
    quotes = any(message in as_text(each) for each in normalize.leaves(quoted)) and message
    if quotes or (name and name in text) or _FAILURE.search(text):
        doubt = f"the tool raised {name}, and the words are the program's"
        return Mismatch((), quoted, None, doubt)
    return Mismatch((), quoted, f"{name}: {message}")
