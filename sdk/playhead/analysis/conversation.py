"""A model call's prompt, tools and reply as GenAI messages, whatever its dialect."""

from __future__ import annotations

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
class Answer:
    messages: list[Object]
    """One for each choice."""
    whole: bool
    """False if the call failed or broke off, or if what it returned cannot be read."""


def prompt(node: Node) -> dialects.Prompt:
    """The messages, instructions and tools that a model was given. Other nodes have none."""
    if node.kind != "llm":
        return dialects.Prompt()
    given = values.plain(node.input_data)
    if dialect := _dialect(node):
        return dialects.read_prompt(dialect, as_object(given).get("body"))
    return dialects.Prompt() if node.shape == "exchange" else dialects.guess_prompt(given)


def reply(node: Node) -> Answer:
    """What a model said, or as much of it as arrived."""
    if node.kind != "llm" or node.output_data is None:
        return Answer([], whole=False)
    if node.shape == "exchange":
        return _exchanged(node)
    returned = values.plain(node.output_data)
    if node.shape in GENERATOR_SHAPES and isinstance(returned, list):
        messages = dialects.guess_stream(returned)
    else:
        messages = dialects.guess_reply(returned)
    is_opaque = as_object(node.output_data).get("$type") == "opaque"
    messages = [] if is_opaque else messages
    return Answer(messages, bool(messages) and node.state == "returned")


def reasoning(node: Node) -> list[str]:
    """A model's reasoning blocks, in order. Encrypted ones hold no text, and are left out."""
    return [as_text(part.get("content")) for part in parts(reply(node).messages, "reasoning")]


def parts(messages: Iterable[Object], kind: str) -> Iterator[Object]:
    """The parts of one type, such as `tool_call`."""
    for message in messages:
        yield from (part for part in as_objects(message.get("parts")) if part.get("type") == kind)


def model_calls(recording: Recording) -> list[Node]:
    """The `llm` nodes, without those that only wrap another: the inner one is what was sent."""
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


def _exchanged(node: Node) -> Answer:
    if (dialect := _dialect(node)) is None:
        return Answer([], whole=False)
    head = values.loads(node.attributes.get(semconv.HTTP_RESPONSE_HEAD, "{}"))
    content_type = header(head.get("headers", ()), "content-type")
    read = dialects.read_reply(dialect, node.output_data["status"], content_type, node.body)
    return Answer(read.messages, read.complete and semconv.ERROR_TYPE not in read.attributes)
