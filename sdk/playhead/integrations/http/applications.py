"""Requests to a web application in the same process.

Such a request is no node. The application is code under test: it runs in a replay too, and the
calls that it makes are nodes of its caller's run.
"""

from __future__ import annotations

import gc
from functools import partial
from itertools import islice
from types import CellType, FunctionType, MethodType
from typing import Any

from playhead.boundary.scope import NOTHING, active

_HANDLERS = ("handle_request", "handle_async_request")
_STOCK = frozenset({"ASGITransport", "WSGITransport", "_TestClientTransport"})
_MAX_OBJECTS = 500
_LARGEST_CONTAINER = 64


def applications_run(request: str) -> bool:
    """False for a format 1 recording, which has the request as a node, and nothing below it."""
    scope = active() or NOTHING
    if scope.format < 2:
        scope.unchecked(
            f"the application behind {request}: this recording is older than format 2, and holds "
            "its response but not its calls. Record the run again"
        )
    return scope.format >= 2


def is_stock(transport: object) -> bool:
    """Whether this is one of the transports that do nothing but call an application."""
    return type(transport).__name__ in _STOCK


def holds_application(transport: object, ends: tuple[type, ...]) -> bool:
    """Whether an httpx transport, or one that it wraps, calls an ASGI or WSGI application.

    A replay has to know before it calls the transport, so this looks at what the transport holds.
    By custom the application is a transport's `app`. Transports of the types `ends` have none.
    """
    found: list[Any] = [transport]
    seen = {id(transport)}
    for item in islice(found, _MAX_OBJECTS):
        if issubclass(type(item), ends):
            continue
        if _is_client_part(item) and callable(getattr(item, "__dict__", {}).get("app")):
            return True
        if type(item) is FunctionType and not _STOCK.isdisjoint(item.__code__.co_names):
            return True  # It makes the transport when it needs one.
        held = {id(each): each for each in _held_by(item) if id(each) not in seen}
        seen.update(held)
        found.extend(held.values())
    return False


def _is_client_part(item: object) -> bool:
    """Whether it is a transport or a client."""
    return _defines(item, *_HANDLERS, "_transport_for_url")


def _defines(item: object, *names: str) -> bool:
    """Unlike `hasattr`, this runs none of the program's code."""
    return any(name in vars(cls) for cls in type(item).__mro__ for name in names)


def _held_by(item: Any) -> list[Any]:
    kind = type(item)
    if kind is FunctionType:
        named = [item.__globals__.get(name) for name in item.__code__.co_names]
        # Not the other functions of its module, which would lead everywhere.
        return [*(item.__closure__ or ()), *filter(_is_client_part, named)]
    if kind in (dict, list, tuple):
        return gc.get_referents(item) if len(item) <= _LARGEST_CONTAINER else []
    if kind in (CellType, MethodType, partial):
        return gc.get_referents(item)
    if _is_client_part(item):
        return [*gc.get_referents(item), *(getattr(kind, name, None) for name in _HANDLERS)]
    return gc.get_referents(item) if _defines(item, "__wrapped__") else []  # A proxy.
