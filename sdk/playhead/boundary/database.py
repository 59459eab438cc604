"""Descriptions of database queries and their results that do not depend on the driver.

In a service, a query is stored only if its request later calls a model, a tool or an agent. So both
types put off their costly work, in a function that may be called much later, or never. It must
return what was true when the query was made, whatever the program has done since.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from playhead.boundary.http import TransportFailure

MAX_RESULT_BYTES = 8 << 20
"""The largest result that is stored. The program gets a larger one whole, but a replay cannot."""


class Query(NamedTuple):
    """A statement or command that is sent to a database, as the `input` of a `Call`."""

    system: str
    """OpenTelemetry's name for the database, such as "postgresql", "sqlite" or "redis"."""
    statement: str
    read_parameters: Callable[[], Any]
    """Returns the parameters, as a list or a dict of values that `envelope.values` can encode."""
    failure: Callable[[TransportFailure], Exception] | None = None
    """Returns the error that the driver raises on a timeout or a lost connection, for a fault."""
    timeout: float | None = None
    """The seconds after which the driver gives up, so that a longer `delay` fault is a timeout."""


class QueryResult(NamedTuple):
    """What a database answered. A `db` node ends with this, and its stub returns `read()`."""

    size: int
    """About how many bytes the result takes."""
    read: Callable[[], dict[str, Any]]
    """Returns the result in its stored form, which `docs/reference/databases.md` describes."""
    native: Any = None
    """The driver's own result, for the hook to pass on. It is not stored."""
