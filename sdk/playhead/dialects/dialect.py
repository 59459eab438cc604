"""`Dialect`, which describes one wire format, and the results of reading a call with it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from playhead.dialects.fields import Object

AttributeValue: TypeAlias = str | bool | int | float | tuple[str, ...]

# Span attributes as a body holds them, of any type. `attributes.well_typed` checks the types
# afterwards, so that a dialect only has to say where each value is.
RawAttributes: TypeAlias = dict[str, object]


@dataclass(frozen=True, slots=True)
class RequestSettings:
    """A model request's operation, model and settings, as span attributes."""

    operation: str
    model: str | None
    attributes: Mapping[str, AttributeValue]


@dataclass(frozen=True, slots=True)
class Reply:
    """A model's reply: its span attributes, and one GenAI message for each choice.

    `complete` is true if a stream reached its end marker, or an unstreamed body is whole JSON.
    """

    attributes: Mapping[str, AttributeValue]
    messages: list[Object]
    streamed: bool = False
    complete: bool = True


@dataclass(frozen=True, slots=True)
class Prompt:
    """A model's messages, instructions and tools. They may share objects with the request body."""

    messages: list[Object] = field(default_factory=list)
    system_instructions: list[Object] = field(default_factory=list)
    tool_definitions: list[Object] = field(default_factory=list)


class RawReply(NamedTuple):
    """The attributes, not yet type-checked, and the messages that a dialect finds in a reply."""

    raw: RawAttributes
    messages: list[Object]


class Assembled(NamedTuple):
    """A stream's events, merged into the body that the call would return without streaming."""

    body: Object
    complete: bool


def _no_stream(events: list[Object]) -> Assembled:
    return Assembled(events[-1] if events else {}, complete=False)


@dataclass(frozen=True, slots=True)
class Dialect:
    """One provider's wire format, as the functions that recognise and read it.

    - `matches(path, body)` returns whether a request is in this format.
    - `settings(path, body)` returns the request's model and sampling settings.
    - `answer(body)` reads an unstreamed reply.
    - `prompt(body)` returns the request's messages, instructions and tools.
    - `assemble(events)` merges a stream into a body that `answer` can read.

    A body that is not a JSON object is passed as an empty dict.
    """

    name: str
    operation: str
    # Used unless the host or the path names another provider.
    provider: str
    matches: Callable[[str, Object], bool] = field(repr=False)
    settings: Callable[[str, Object], RawAttributes] = field(repr=False)
    answer: Callable[[Object], RawReply] = field(repr=False)
    prompt: Callable[[Object], Prompt] = field(repr=False)
    assemble: Callable[[list[Object]], Assembled] = field(default=_no_stream, repr=False)
