"""What a dialect provides, and what reading a call with one returns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from playhead.dialects.fields import Object

AttributeValue: TypeAlias = str | bool | int | float | tuple[str, ...]

# Attribute names with the values that a body holds for them, of whatever type. The types are
# checked in one place afterwards, so that a dialect only has to say where each value is.
Stated: TypeAlias = dict[str, object]


@dataclass(frozen=True, slots=True)
class Request:
    """The model and settings that a call asks for."""

    operation: str
    model: str | None
    attributes: Mapping[str, AttributeValue]


@dataclass(frozen=True, slots=True)
class Reply:
    """What came back.

    `complete` says that a stream reached its own end, or that any other body is whole JSON.
    """

    attributes: Mapping[str, AttributeValue]
    messages: list[Object]
    streamed: bool = False
    complete: bool = True


@dataclass(frozen=True, slots=True)
class Prompt:
    """What the model was given. The lists may share objects with the body they were read from."""

    messages: list[Object] = field(default_factory=list)
    system_instructions: list[Object] = field(default_factory=list)
    tool_definitions: list[Object] = field(default_factory=list)


class Answer(NamedTuple):
    """One dialect's reading of a reply."""

    stated: Stated
    messages: list[Object]


class Assembled(NamedTuple):
    """A stream as the body that the same call would have returned without streaming."""

    body: Object
    complete: bool


def _no_stream(events: list[Object]) -> Assembled:
    return Assembled(events[-1] if events else {}, complete=False)


def _no_prompt(body: Object) -> Prompt:
    return Prompt()


@dataclass(frozen=True, slots=True)
class Dialect:
    """One wire format. A request body that is not a JSON object is passed as an empty one."""

    name: str
    operation: str
    # Assumed where neither the host nor the path names another.
    provider: str
    matches: Callable[[str, Object], bool] = field(repr=False)
    settings: Callable[[str, Object], Stated] = field(repr=False)
    answer: Callable[[Object], Answer] = field(repr=False)
    assemble: Callable[[list[Object]], Assembled] = field(default=_no_stream, repr=False)
    prompt: Callable[[Object], Prompt] = field(default=_no_prompt, repr=False)
