"""Reads a model node's prompt, tools and reply as GenAI messages, whatever its dialect."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import playhead_semconv as semconv
from playhead import dialects
from playhead.boundary.http import header
from playhead.dialects.fields import Object, as_object, as_objects, as_text
from playhead.envelope import values
from playhead.envelope.node import GENERATOR_SHAPES, Node
from playhead.envelope.recording import Recording


@dataclass(frozen=True)
class ModelAnswer:
    """A model's reply, with one message for each choice."""

    messages: list[Object]
    complete: bool
    """False if the call failed or broke off, or if what it returned cannot be read."""


def prompt(node: Node) -> dialects.Prompt:
    """Return the messages, instructions and tools that a model was given. Empty for other nodes."""
    if node.kind != "llm":
        return dialects.Prompt()
    given = values.plain(node.input_data)
    if dialect := _dialect(node):
        return dialects.read_prompt(dialect, as_object(given).get("body"))
    return dialects.Prompt() if node.shape == "exchange" else dialects.guess_prompt(given)


def reply(node: Node) -> ModelAnswer:
    """Return what a model answered, or as much of it as arrived. Empty for other nodes."""
    if node.kind != "llm" or node.output_data is None:
        return ModelAnswer([], complete=False)
    if node.shape == "exchange":
        return _http_reply(node)
    returned = values.plain(node.output_data)
    if node.shape in GENERATOR_SHAPES and isinstance(returned, list):
        messages = dialects.guess_stream(returned)
    else:
        messages = dialects.guess_reply(returned)
    is_opaque = as_object(node.output_data).get("$type") == "opaque"
    messages = [] if is_opaque else messages
    return ModelAnswer(messages, bool(messages) and node.state == "returned")


def plain_output(node: Node) -> values.Json:
    """Return a node's output as plain JSON. An HTTP body is decoded, which imports nothing."""
    data = values.encode(node.output) if node.shape == "exchange" else node.output_data
    return values.plain(data)


def reasoning(node: Node) -> list[str]:
    """Return the text of a model's reasoning blocks. Encrypted ones have none, and are omitted."""
    return [as_text(part.get("content")) for part in parts(reply(node).messages, "reasoning")]


def parts(messages: Iterable[Object], kind: str) -> Iterator[Object]:
    """Yield the parts of the messages whose type is `kind`, such as `tool_call`."""
    for message in messages:
        yield from (part for part in as_objects(message.get("parts")) if part.get("type") == kind)


def text(messages: Iterable[Object]) -> str:
    return "".join(as_text(part.get("content")) for part in parts(messages, "text"))


def model_calls(recording: Recording) -> list[Node]:
    """Return a run's `llm` nodes. Of nested ones, only the innermost is the real request."""
    parents = {node.id: node.parent_id for node in recording.nodes}
    calls = [node for node in recording.nodes if node.kind == "llm"]
    above: set[str] = set()
    for call in calls:
        parent = call.parent_id
        while parent is not None and parent not in above:
            above.add(parent)
            parent = parents.get(parent)
    return [call for call in calls if call.id not in above]


def _dialect(node: Node) -> dialects.Dialect | None:
    return dialects.by_name(as_text(node.attributes.get(semconv.DIALECT)))


def _http_reply(node: Node) -> ModelAnswer:
    if (dialect := _dialect(node)) is None:
        return ModelAnswer([], complete=False)
    head = values.loads(node.attributes.get(semconv.HTTP_RESPONSE_HEAD, "{}"))
    content_type = header(head.get("headers", ()), "content-type")
    read = dialects.read_reply(dialect, node.output_data["status"], content_type, node.body)
    return ModelAnswer(read.messages, read.complete and semconv.ERROR_TYPE not in read.attributes)
