"""`Node`, the record of one call, and the types of its fields."""

from __future__ import annotations

import base64
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, get_args

import playhead_semconv as semconv
from playhead.envelope import values
from playhead.envelope.files import FileState
from playhead.envelope.process import events_of
from playhead.envelope.remarks import Remark
from playhead.envelope.values import Json

Kind = Literal["agent", "step", "llm", "tool", "retrieval", "http", "state", "process", "db"]
State = Literal["open", "returned", "raised", "cancelled", "closed"]
Shape = Literal["value", "coroutine", "generator", "async_generator", "exchange", "process"]
Source = Literal["recorded", "live", "stale", "override", "fault"]

KINDS: tuple[Kind, ...] = get_args(Kind)
EXECUTING_KINDS = frozenset({"agent", "step"})
"""The kinds of node that a replay runs again. It stubs the others."""
SINCE_FORMAT_2 = frozenset({"process", "db"})
"""The kinds of node that a recording of format 1 cannot hold."""
GENERATOR_SHAPES = frozenset({"generator", "async_generator"})

FORMAT = 2
"""The version of a recording's content and digest. See `docs/reference/format.md`."""

CONTEXT = "$context"
"""The key under which a stored input holds implicit inputs, such as a method's `self` fields."""

UNFINISHED_UPLOAD = "[upload not finished]"
"""Stored in place of a streamed request body that the client did not finish sending."""

VERDICT = "the verdict of "
"""Begins the `source` of `Draws` that hold the outcomes of a signature's or password's check."""

CLIENT_LEFT = "client_left"
"""The name of the `state` node for the moment at which a request's client was found to be gone."""

WOKE = ":woke"
"""A suffix for `Moment.site`. It marks when a task resumed, just after its sleep's timer fired."""


class Mark(NamedTuple):
    """When an event happened. `place` is its index in the run's order of events."""

    place: int
    micros: int
    """Microseconds since the run began."""
    turns: int
    """Event loop iterations since the previous event."""


class Moment(NamedTuple):
    """An event other than a call: a timer, a thread job's start or end, or a queue operation."""

    kind: Literal["timer", "enter", "exit", "point", "left"]
    """`enter` and `exit` bound a job. `left` is a job that was still running when its run ended."""
    owner: str
    """The id of the node it happened in, or "" if that is the node that stores this moment."""
    lane: str
    site: str
    delay: float
    mark: Mark


class Draws(NamedTuple):
    """The values that one function read from one clock or random source, in order."""

    source: str
    function: str
    owner: str
    lane: str
    values: tuple[Json, ...]


class Printed(NamedTuple):
    """Text that a node wrote to the standard output of a recorded command."""

    order: int
    """Its index among everything that the run printed."""
    place: int
    """How many of the run's events had happened by then."""
    lane: str
    text: str
    how: Literal["buffered", "flushed", "direct"]
    """How it was written. `direct` is to the file descriptor, bypassing Python's buffer."""


@dataclass(frozen=True, kw_only=True, repr=False)
class Node:
    """One call in a run.

    `input`, `output` and `error` are decoded afresh on each use. The `*_data` fields hold the same
    values in their stored JSON form.
    """

    id: str
    parent_id: str | None
    kind: Kind
    name: str
    state: State
    selector: str = ""
    source: Source = "recorded"
    shape: Shape = "value"
    input_data: Json = None
    output_data: Json = None
    error_data: Json = None
    stream: Mapping[str, Json] = field(default_factory=dict)
    """Details of a stream: HTTP chunk `sizes`, or what a generator `returned` and was `sent`."""
    late: bool = False
    partial: bool = False
    absorbed_cancel: bool = False
    site: str = ""
    lane: str = ""
    start: Mark | None = None
    chunk_marks: tuple[Mark, ...] = ()
    end: Mark | None = None
    moments: tuple[Moment, ...] = ()
    entropy: tuple[Draws, ...] = ()
    remarks: tuple[Remark, ...] = ()
    files: tuple[FileState, ...] = ()
    variables: Mapping[str, str | None] = field(default_factory=dict)
    """The environment variables that the application read here. An unset one is None."""
    printed: tuple[Printed, ...] = ()
    attributes: Mapping[str, Any] = field(default_factory=dict)
    trace_id: str = ""
    span_parent_id: str | None = None
    """The id of the parent span, which may be another tracer's, unlike the node `parent_id`."""
    start_ns: int = 0
    end_ns: int | None = None
    trusted: bool = False
    """Whether decoding may import the modules that stored values name."""

    @property
    def input(self) -> Any:
        """A function's arguments by name; an exchange's method, path or URL, query and body."""
        return self._decode(self.arguments_data)

    @property
    def arguments_data(self) -> Json:
        """`input_data` without its `CONTEXT` key."""
        return without_context(self.input_data)

    @property
    def output(self) -> Any:
        """What the call returned; a generator's items; an exchange's status and body."""
        if self.shape == "exchange" and self.output_data is not None:
            return self._reply()
        if self.shape in GENERATOR_SHAPES:
            return [self._decode(item) for item in self.output_data or ()]
        return self._decode(self.output_data)

    @property
    def error(self) -> BaseException | None:
        """The exception that the call raised, or a `RecordedError` if it cannot be rebuilt."""
        if self.error_data is None:
            return None
        try:
            return values.decode_error(self.error_data, imports=self.trusted)
        except values.DecodeError:
            return RecordedError(self.error_text)

    @property
    def error_text(self) -> str:
        """The error's class and message, or an empty string."""
        if self.error_data is None:
            return ""
        name, message = self.error_data.get("type"), self.error_data.get("message")
        return f"{name}: {message}" if message else str(name)

    @property
    def notes(self) -> list[tuple[str, Any]]:
        """The name and value of each `playhead.note` made in this node, in order."""
        return [(r.name, self._decode(r.data)) for r in self.remarks if r.kind == "note"]

    @property
    def checks(self) -> list[tuple[str, bool]]:
        """The name and outcome of each `playhead.check` made in this node, in order."""
        return [(r.name, bool(r.data)) for r in self.remarks if r.kind == "check"]

    @property
    def chunks(self) -> list[Any]:
        """The pieces of a stream as the caller got them: a generator's items, or bytes."""
        if self.shape == "process":
            return list(events_of(self.output_data, self.stream))
        if self.shape in GENERATOR_SHAPES:
            return list(self.output)
        if self.shape != "exchange" or self.output_data is None:
            return []
        body, pieces, offset = self.body, [], 0
        for size in self.stream.get("sizes", [len(body)]):
            pieces.append(body[offset : offset + size])
            offset += size
        return pieces

    @property
    def body(self) -> bytes:
        """The body of an exchange's response, decompressed."""
        if self.shape != "exchange" or self.output_data is None:
            return b""
        if "base64" in self.output_data:
            return base64.b64decode(self.output_data["base64"])
        return str(self.output_data["body"]).encode("utf-8", "surrogatepass")

    @property
    def failed(self) -> bool:
        """Whether the call raised, was cancelled, or had an HTTP error or non-zero exit status."""
        if self.shape == "process" and self.output_data and self.output_data.get("status"):
            return True
        status = self.attributes.get(semconv.HTTP_RESPONSE_STATUS_CODE, 0)
        if self.attributes.get(semconv.NODE_CONTROL_FLOW):
            return False
        # The program's own server has not failed if it refuses a request.
        is_error = status >= (500 if self.kind == "agent" else 400)
        return self.state in ("raised", "cancelled") or is_error

    @property
    def cut(self) -> tuple[str, ...]:
        """The names of the attributes that another tracer truncated, if this span is foreign."""
        stated = self.attributes.get(semconv.FOREIGN_CUT)
        return tuple(map(str, stated)) if isinstance(stated, list | tuple) else ()

    @property
    def title(self) -> str:
        """The selector, with the name and model if it lacks them: `llm#2 (chat gpt-4o)`."""
        if ":" in self.selector:
            return self.selector
        model = self.attributes.get(semconv.GEN_AI_REQUEST_MODEL)
        return f"{self.selector} ({self.name}{f' {model}' if model else ''})"

    def __repr__(self) -> str:
        return f"<Node {self.title} {self.state}>"

    def _decode(self, data: Json) -> Any:
        return values.decode(data, imports=self.trusted, strict=False)

    def _reply(self) -> dict[str, Any]:
        reply = {"status": self.output_data["status"], "body": self.output_data.get("body")}
        if reply["body"] is None:
            reply["body"] = self.body
        elif reply["body"].lstrip().startswith(("{", "[")):
            with suppress(ValueError, RecursionError):
                reply["body"] = json.loads(reply["body"])
        if "headers" in self.output_data:
            reply["headers"] = self._decode(self.output_data["headers"])
        if messages := self.attributes.get(semconv.GEN_AI_OUTPUT_MESSAGES):
            reply["messages"] = values.loads(messages)
        return reply


def without_context(data: Json) -> Json:
    """Return a stored input without its implicit part: `self` fields, closures and headers."""
    if type(data) is dict and CONTEXT in data:
        return {key: value for key, value in data.items() if key != CONTEXT}
    return data


def replace_fields(node: Node, **changes: Any) -> Node:
    """Like `dataclasses.replace`, in a tenth of the time. It runs for every recorded call."""
    copy = object.__new__(Node)
    vars(copy).update(vars(node), **changes)
    return copy


class RecordedError(Exception):
    """Takes the place of a recorded exception that cannot be rebuilt."""
