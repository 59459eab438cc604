"""The events of a `process` node: what passed between a program and its child.

The node's output holds each stream whole, and the exit status. `stream["events"]` has their order.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple

from playhead.envelope import values
from playhead.envelope.values import Json

STREAMS = ("stdin", "stdout", "stderr")
CLOSED = -1
EventName = Literal["stdin", "stdout", "stderr", "signal", "timeout", "exit"]


class ProcessEvent(NamedTuple):
    name: EventName
    data: bytes = b""
    """For a stream, the bytes that passed."""
    number: int = 0
    """A signal's number, or the exit status, or `CLOSED` for the end of a stream."""
    tool: str = ""
    """The id of the stubbed node that was using the child, or "" if the program itself was."""


def events_of(output: Json, stream: Mapping[str, Any]) -> Iterator[ProcessEvent]:
    """Yield a process node's events. With no stored order, yield stdout, stderr and the exit."""
    if output is None:
        return
    left = {name: memoryview(_stream_bytes(output, name)) for name in STREAMS}
    if "events" not in stream:
        for name in "stdout", "stderr":
            if left[name]:
                yield ProcessEvent(name, bytes(left[name]))
        yield ProcessEvent("exit", number=output.get("status") or 0)
    for name, number, *tool in stream.get("events", ()):
        if name in STREAMS:
            # Redaction may have emptied a piece. Only a size of None is the end of a stream.
            data, left[name] = bytes(left[name][: number or 0]), left[name][number or 0 :]
            yield ProcessEvent(name, data, CLOSED if number is None else 0, *tool)
        else:
            yield ProcessEvent(name, b"", number, *tool)


def _stream_bytes(output: Json, name: str) -> bytes:
    content = values.decode(output.get(name, ""), imports=False, strict=False)
    return content if type(content) is bytes else str(content).encode("utf-8", "surrogateescape")
