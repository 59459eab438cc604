"""Captures the output of a function: one value, or a generator's items."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Protocol

from playhead.boundary.scope import Thrown
from playhead.envelope import values
from playhead.envelope.node import State
from playhead.envelope.values import Json
from playhead_exporter.redact import Redactor


@dataclass(frozen=True, slots=True)
class Output:
    """The redacted output of a call, as the fields of its `Node`."""

    data: Json = None
    stream: dict[str, Json] = field(default_factory=dict)
    partial: bool = False
    attributes: dict[str, Any] = field(default_factory=dict)


class OutputCollector(Protocol):
    """Collects the output of one call: `add` takes each chunk, and `output` returns the whole."""

    @property
    def unread(self) -> bool:
        """Whether this is a stream of which nothing has been read yet."""

    @property
    def streaming(self) -> bool:
        """Whether the caller holds a stream, rather than waiting for the call to return."""

    def add(self, chunk: Any) -> None: ...

    def output(self, state: State, result: object, redactor: Redactor) -> Output: ...


class ValueCollector:
    unread = streaming = False

    def add(self, chunk: Any) -> None:
        raise TypeError("a call that returns one value has no chunks")

    def output(self, state: State, result: object, redactor: Redactor) -> Output:
        return Output(values.set_incidentals_aside(redactor.data(values.encode(result))))


class ItemCollector:
    streaming = True

    def __init__(self) -> None:
        self._items: list[Json] = []
        self._sent: dict[str, Json] = {}

    @property
    def unread(self) -> bool:
        return not self._items

    def add(self, chunk: Any) -> None:
        self._items.append(values.encode(chunk))

    def add_sent(self, value: object) -> None:
        self._sent[str(len(self._items))] = encode_sent(value)

    def output(self, state: State, result: object, redactor: Redactor) -> Output:
        stream = {"returned": values.encode(result), "sent": self._sent or None}
        stream = {key: redactor.data(data) for key, data in stream.items() if data is not None}
        return Output(
            values.set_incidentals_aside(redactor.events(self._items)),
            stream,
            partial=state != "returned",
        )


def encode_sent(value: object) -> Json:
    """Encode what the caller passed into a generator with `send` or `throw`."""
    if type(value) is Thrown:
        return {"throw": type(value.error).__qualname__}
    return {"send": values.encode(value)}
