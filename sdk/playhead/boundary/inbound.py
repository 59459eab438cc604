"""Work that reaches a service from outside: a request or a queued job.

With `per_request` set, each is a run. The hook on a framework describes it as an `Inbound`, and
calls `begin`. See `integrations/servers/`.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from playhead.boundary.http import Headers
from playhead.boundary.scope import CallScope, Inbound, Waitable, active_scope
from playhead.envelope.node import Node
from playhead.envelope.values import Json
from playhead_exporter.errors import PlayheadError

MAX_REQUEST_BYTES = 16 << 20
"""The size of the largest request body that is stored."""


class CannotHandOverError(PlayheadError):
    """The application that a replay has imported cannot be given the recorded job."""


class InboundRequest(NamedTuple):
    """A request to the program's own server, as the `input` of a `Call`."""

    method: str
    path: str
    """The path with its percent-encoding, as it was sent."""
    query: str
    headers: Headers
    body: bytes
    """As much of the body as the application has read."""
    connection: Mapping[str, Any]
    """What the server says of the connection, such as the `scheme` and the `client`'s address."""


class InboundJob(NamedTuple):
    """A job's function and arguments, already encoded, as the `input` of a `Call`."""

    data: Json


class AsRecorded(NamedTuple):
    """The `input` of a `Call` that a replay has itself made from the recording."""

    data: Json


class InboundReplay(NamedTuple):
    """What is needed to hand a recorded request or job to the application again."""

    nodes: tuple[Node, ...]
    """The recorded nodes. The first is the root, with placeholders in its input."""
    begin: Callable[[], CallScope]
    """Opens the run's root, and returns it. Call it after the application's start-up."""
    run_end: Waitable
    """Lasts until the root has ended, which it does once its background work has."""


def begin(inbound: Inbound) -> CallScope | None:
    """Start the run of a request or job, and return its root. None means that it gets no run."""
    scope = active_scope()
    return None if scope is None else scope.enter_request(inbound)


def start_serving() -> None:
    """End the process's start-up. A worker calls this before it fetches its first job."""
    if (scope := active_scope()) is not None:
        scope.start_serving()


def stop_serving() -> None:
    """Store and send all that is recorded, in a worker that will exit without `atexit`."""
    if (scope := active_scope()) is not None:
        scope.stop_serving()
