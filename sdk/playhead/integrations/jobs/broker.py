"""Records a request to a job queue as one `db` node, whatever the broker and its traffic."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeVar

from playhead.boundary import propagation, seam
from playhead.boundary.database import Query, QueryResult
from playhead.boundary.http import TransportFailure
from playhead.boundary.scope import NULL_SCOPE, MutedScope, Scope, active_scope, inside
from playhead.envelope import values
from playhead.integrations.databases.queries import call_for

T = TypeVar("T")


class BrokerScope(MutedScope):
    """The scope of a queue's own work for a run. A job that is sent in it takes `carrier` along."""

    def __init__(self) -> None:
        self.carrier = carrier()
        super().__init__(active_scope() or NULL_SCOPE)


def carrier() -> Mapping[str, str]:
    """Return the link and tags for a job that is sent now."""
    scope = active_scope()
    if isinstance(scope, BrokerScope):
        return scope.carrier
    return propagation.outgoing() or propagation.received.get() or {}


def run_scope() -> Scope | None:
    """Return the current scope if a request to a queue becomes a node in it, or is refused."""
    scope = active_scope()
    if scope is None or scope.format == 1 or not (scope.offline or scope.node is not None):
        return None
    return scope


def snapshot(value: object) -> Callable[[], Any]:
    """Return a function that gives a value as it is now, however the program then changes it."""
    return partial(values.decode, values.encode(value), imports=True, strict=False)


def given(**options: Any) -> dict[str, Any]:
    """Return the options that are set."""
    empty = (list, tuple, dict)
    return {
        name: value
        for name, value in options.items()
        if not (value is None or value is False or (isinstance(value, empty) and not value))
    }


def request(
    query: Query, send: Callable[[], T], reply_of: Callable[[T], Any], serve: Callable[[Any], T]
) -> T:
    """Return `send()` and record `reply_of` that, or return `serve` of the recorded reply."""

    def perform() -> QueryResult:
        with inside(BrokerScope()):
            native = send()
            data = values.encode({"reply": reply_of(native)})
        read: Any = partial(values.decode, data, imports=True, strict=False)
        return QueryResult(len(values.dumps(data)), read, native)

    answer = seam.cross(call_for(query), perform)
    if isinstance(answer, QueryResult):
        return answer.native  # type: ignore[no-any-return]
    with inside(BrokerScope()):
        return serve(answer["reply"])


def failure_of(
    timeout: type[Exception], lost: type[Exception]
) -> Callable[[TransportFailure], Exception]:
    """Return the `Query.failure` of a queue whose client raises these errors."""
    return lambda how: timeout("Timed out.") if how == "timeout" else lost("Connection lost.")
