"""The two ends of a link: what a model asked for, and the node that did it."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

from playhead import dialects
from playhead.analysis import conversation
from playhead.analysis.links import normalize
from playhead.analysis.links.normalize import Form
from playhead.dialects.fields import Object, as_object, as_text
from playhead.envelope.node import Node

_NOT_A_LETTER = re.compile(r"[\W_]+")
_NAMES = ("name", "tool", "tool_name", "function_name", "function", "fn", "action")
_ARGUMENTS = ("arguments", "args", "input", "parameters", "params", "kwargs", "tool_input")


def key(name: str) -> str:
    """Frameworks offer a tool called `Find order` as `find_order`."""
    return _NOT_A_LETTER.sub("", name).casefold() or name


def started(node: Node) -> int:
    """The node's place in the run's order of events."""
    return node.start.place if node.start else node.start_ns


def ended(node: Node) -> float:
    """A stream has handed something over with its first chunk. An open node has not ended."""
    if node.chunk_marks:
        return node.chunk_marks[0].place
    if node.start is None:
        return node.end_ns or float("inf")
    return node.end.place if node.end else float("inf")


@dataclass(frozen=True, eq=False)
class ModelTurn:
    """One model call."""

    node: Node
    prompt: dialects.Prompt
    reply: conversation.Answer

    @classmethod
    def of(cls, node: Node) -> ModelTurn:
        return cls(node, conversation.prompt(node), conversation.reply(node))

    @cached_property
    def offered(self) -> Mapping[str, Object]:
        """The schema of each tool's arguments, by the key of its name."""
        tools = self.prompt.tool_definitions
        return {key(tool["name"]): as_object(tool.get("parameters")) for tool in tools}

    @cached_property
    def text(self) -> str:
        said = conversation.parts(self.reply.messages, "text")
        return "".join(as_text(part.get("content")) for part in said)

    @cached_property
    def requests(self) -> list[Request]:
        return [
            Request(
                self,
                as_text(part.get("id")),
                as_text(part.get("name")),
                part.get("arguments", {}),
                bool(part.get("server")),
            )
            for part in conversation.parts(self.reply.messages, "tool_call")
        ]


@dataclass(frozen=True, eq=False)
class Request:
    """A tool call in a model's reply."""

    turn: ModelTurn
    id: str
    name: str
    arguments: Form
    by_provider: bool

    @cached_property
    def signature(self) -> tuple[str, str]:
        """Equal for identical calls."""
        return key(self.name), normalize.as_written(self.arguments)

    @property
    def schema(self) -> Object:
        return self.turn.offered.get(key(self.name), {})

    @property
    def title(self) -> str:
        return f"{self.name} ({self.id})" if self.id else self.name


@dataclass(frozen=True, eq=False)
class ToolUse:
    """A node that ran one of the model's tools."""

    node: Node
    tool: str
    """The key of the name by which the model knows it."""
    arguments: Form
    dispatched: bool = False
    """The node is a function that runs whichever tool it is told to."""


def use_of(node: Node, known: Collection[str]) -> ToolUse | None:
    """None unless the node is, or is told to run, a tool with one of these keys."""
    if key(node.name) in known:
        return ToolUse(node, key(node.name), normalize.of_stored(node.arguments_data))
    if node.kind != "tool":
        return None
    given = as_object(normalize.of_stored(node.arguments_data))
    # The name is an argument, or is in one that holds the model's whole call.
    for holder in [given, *(each for each in _objects(given) if each.keys() & _ARGUMENTS)]:
        for label, value in holder.items():
            is_name = label in _NAMES or label.endswith("_name")
            if is_name and isinstance(value, str) and key(value) in known:
                rest = {name: each for name, each in holder.items() if name != label}
                return ToolUse(node, key(value), _passed_on(rest, holder is given), True)
    return None


def _objects(given: Object) -> list[Object]:
    outer = [each for each in given.values() if isinstance(each, dict)]
    return outer + [each["function"] for each in outer if as_object(each.get("function"))]


def _passed_on(rest: Object, is_own: bool) -> Form:
    """A dispatcher takes the tool's arguments as one value, or as keywords of its own."""
    for label, value in rest.items():
        if label in _ARGUMENTS or label.endswith(("_args", "_arguments", "_json")):
            parsed = normalize.of_text(value or "{}") if isinstance(value, str) else value
            if isinstance(parsed, dict) or not is_own:
                return parsed
    return rest
