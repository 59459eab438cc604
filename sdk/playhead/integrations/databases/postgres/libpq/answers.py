"""A server's answer to one statement, and how its results or its error are stored."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from playhead.boundary.http import TransportFailure
from playhead.integrations.databases.postgres import results
from playhead.integrations.databases.postgres.messages import ERROR_FIELDS
from playhead.integrations.databases.postgres.results import Result

PARSING_SETTINGS = ("TimeZone", "DateStyle", "IntervalStyle", "client_encoding")
"""The server's settings by which a driver parses values."""

_DATE_TYPES = frozenset(
    {1082, 1114, 1115, 1182, 1184, 1185, 1186, 1187, *range(3908, 3914), 4533, 4534, 4535}
)
_CHANGES_SETTINGS = re.compile(r"\s*(RE)?SET\b|\s*SELECT\s+(pg_catalog\.)?set_config\b", re.I)
_LOST = "server closed the connection unexpectedly"
_TIMEOUT = "canceling statement due to statement timeout"


class Answer(NamedTuple):
    """The results of a statement, or its error. Several statements in a string have one each."""

    results: Sequence[Result] = ()
    encoding: str = "utf-8"
    settings: Mapping[str, str] = {}
    notices: Sequence[Mapping[str, str]] = ()
    is_partial: bool = False
    """Whether these are the rows of a stream that was not read to its end."""
    error: Exception | None = None


def changes_settings(statement: str) -> bool:
    return bool(_CHANGES_SETTINGS.match(statement))


def to_stored(answer: Answer, statement: str) -> dict[str, Any]:
    first, *more = (results.to_stored(each, answer.encoding) for each in answer.results)
    types = (column.oid for each in answer.results for column in each.columns or ())
    needs_settings = changes_settings(statement) or not _DATE_TYPES.isdisjoint(types)
    extra = {
        "more": more,
        "settings": needs_settings and dict(answer.settings),
        "notices": list(answer.notices),
        "partial": answer.is_partial,
    }
    return first | {key: value for key, value in extra.items() if value}


def from_stored(stored: Mapping[str, Any], statement: str, encoding: str) -> Answer:
    return Answer(
        [results.to_wire(each, statement, encoding) for each in (stored, *stored.get("more", ()))],
        encoding,
        stored.get("settings", {}),
        stored.get("notices", ()),
        stored.get("partial", False),
    )


def diagnostics_of(diag: Any) -> dict[str, str]:
    """Return the fields of either driver's `Diagnostic`."""
    fields = {name: getattr(diag, name, None) for name in ERROR_FIELDS.values()}
    return {name: value for name, value in fields.items() if value is not None}


def storable_error(error: BaseException, **facts: bool) -> BaseException:
    """Return a copy of a driver's error that has plain `diagnostics` in place of libpq's objects.

    Those of `facts` that hold, such as `connection_lost`, become attributes too.
    """
    if (diag := getattr(error, "diag", None)) is None:
        return error
    try:
        copy = type(error)(*error.args)
    except Exception:
        return error
    vars(copy)["diagnostics"] = diagnostics_of(diag)
    vars(copy).update({name: True for name, holds in facts.items() if holds})
    return copy.with_traceback(error.__traceback__)


def failure(errors: Any, how: TransportFailure) -> Exception:
    """Return the error for a fault. `errors` is the driver's module of that name."""
    is_timeout = how == "timeout"
    error: Exception = (
        errors.QueryCanceled(_TIMEOUT) if is_timeout else errors.OperationalError(_LOST)
    )
    if is_timeout:
        fields = {"severity": "ERROR", "sqlstate": "57014", "message_primary": _TIMEOUT}
        vars(error)["diagnostics"] = fields
    else:
        vars(error)["connection_lost"] = True
    return error


def as_recorded(built: Exception, recorded: Exception | None) -> Exception:
    """Return the error to raise, given the one that the driver built from the responder's."""
    if recorded is None:
        return built
    if type(built) is not type(recorded) or not getattr(recorded, "diagnostics", None):
        return recorded
    built.args = recorded.args  # libpq quotes the statement only if it was not prepared.
    return built
