"""The two ends of a causal link: a model's request for a tool, and the node that ran it."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

from playhead import dialects
from playhead.analysis import conversation
from playhead.analysis.links import normalize
from playhead.analysis.links.normalize import Value
from playhead.dialects.fields import Object, as_object, as_text
from playhead.envelope.node import Node

_NOT_A_LETTER = re.compile(r"[\W_]+")
_NAMES = ("name", "tool", "tool_name", "function_name", "function", "fn", "action")
_ARGUMENTS = ("arguments", "args", "input", "parameters", "params", "kwargs", "tool_input")


def tool_key(name: str) -> str:
    """Normalise a tool's name for comparison. Frameworks offer `Find order` as `find_order`."""
    return _NOT_A_LETTER.sub("", name).casefold() or name


def started(node: Node) -> int:
    """Return the position of a node's start in the run's event order, or failing that its time."""
    return node.start.place if node.start else node.start_ns


def ended(node: Node) -> float:
    """Return when a node first delivered output: its first chunk, or its end. Infinity if never."""
    if node.chunk_marks:
        return node.chunk_marks[0].place
    if node.start is None:
        return node.end_ns or float("inf")
    return node.end.place if node.end else float("inf")


@dataclass(frozen=True, eq=False)
class ModelTurn:
    """One model call, with its prompt and reply parsed."""

    node: Node
    prompt: dialects.Prompt
    reply: conversation.ModelAnswer

    @classmethod
    def of(cls, node: Node) -> ModelTurn:
        return cls(node, conversation.prompt(node), conversation.reply(node))

    @cached_property
    def offered(self) -> Mapping[str, Object]:
        """The argument schema of each tool that the model was offered, by normalised name."""
        tools = self.prompt.tool_definitions
        return {tool_key(tool["name"]): as_object(tool.get("parameters")) for tool in tools}

    @cached_property
    def text(self) -> str:
        return conversation.text(self.reply.messages)

    @cached_property
    def requests(self) -> list[ToolRequest]:
        return [
            ToolRequest(
                self,
                as_text(part.get("id")),
                as_text(part.get("name")),
                part.get("arguments", {}),
                bool(part.get("server")),
            )
            for part in conversation.parts(self.reply.messages, "tool_call")
        ]


@dataclass(frozen=True, eq=False)
class ToolRequest:
    """A tool call in a model's reply. `by_provider` marks one that the provider runs itself."""

    turn: ModelTurn
    id: str
    name: str
    arguments: Value
    by_provider: bool

    @cached_property
    def signature(self) -> tuple[str, str]:
        """The normalised name and the arguments as text, which are equal for identical calls."""
        return tool_key(self.name), normalize.to_text(self.arguments)

    @property
    def schema(self) -> Object:
        return self.turn.offered.get(tool_key(self.name), {})

    @property
    def title(self) -> str:
        return f"{self.name} ({self.id})" if self.id else self.name


@dataclass(frozen=True, eq=False)
class ToolUse:
    """A node that ran a tool which a model was offered or asked for."""

    node: Node
    tool: str
    """The normalised name by which the model knows the tool."""
    arguments: Value
    dispatched: bool = False
    """Whether the node is a dispatcher: a function that runs whichever tool it is told to."""


def use_of(node: Node, known: Collection[str]) -> ToolUse | None:
    """Return a node as a call of a `known` tool, or of a dispatcher for one. Else return None."""
    if tool_key(node.name) in known:
        return ToolUse(node, tool_key(node.name), normalize.from_stored(node.arguments_data))
    if node.kind != "tool":
        return None
    given = as_object(normalize.from_stored(node.arguments_data))
    # The name is an argument, or is in one that holds the model's whole call.
    for holder in [given, *(each for each in _objects(given) if each.keys() & _ARGUMENTS)]:
        for label, value in holder.items():
            is_name = label in _NAMES or label.endswith("_name")
            if is_name and isinstance(value, str) and tool_key(value) in known:
                rest = {name: each for name, each in holder.items() if name != label}
                return ToolUse(node, tool_key(value), _forwarded(rest, holder is given), True)
    return None


def _objects(given: Object) -> list[Object]:
    outer = [each for each in given.values() if isinstance(each, dict)]
    return outer + [each["function"] for each in outer if as_object(each.get("function"))]


def _forwarded(rest: Object, is_own: bool) -> Value:
    """Return the arguments that a dispatcher passes to its tool: one of `rest`, or all of them."""
    for label, value in rest.items():
        if label in _ARGUMENTS or label.endswith(("_args", "_arguments", "_json")):
            parsed = normalize.from_text(value or "{}") if isinstance(value, str) else value
            if isinstance(parsed, dict) or not is_own:
                return parsed
    return rest
