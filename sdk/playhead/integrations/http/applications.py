"""Detects requests to an ASGI or WSGI application in the same process.

Such a request is not a node. The application is code under test: it runs in a replay too, and its
calls are nodes of the caller's run.
"""

from __future__ import annotations

import gc
from functools import partial
from itertools import islice
from types import CellType, FunctionType, MethodType
from typing import Any

from playhead.boundary.scope import NULL_SCOPE, active_scope

_HANDLERS = ("handle_request", "handle_async_request")
_APP_TRANSPORTS = frozenset({"ASGITransport", "WSGITransport", "_TestClientTransport"})
_MAX_OBJECTS = 500
_MAX_CONTAINER_SIZE = 64


def should_run_app(request: str) -> bool:
    """Return whether to run an in-process application. Format 1 recordings stub it instead."""
    # Format 1 recorded the request itself, and none of the application's calls.
    scope = active_scope() or NULL_SCOPE
    if scope.format < 2:
        scope.unchecked(
            f"the application behind {request}: this recording is older than format 2, and holds "
            "its response but not its calls. Record the run again"
        )
    return scope.format >= 2


def is_app_transport(transport: object) -> bool:
    """Return whether this is httpx's or Starlette's transport for an in-process application."""
    return type(transport).__name__ in _APP_TRANSPORTS


def holds_application(transport: object, leaf_types: tuple[type, ...]) -> bool:
    """Return whether an httpx transport, or one that it wraps, calls an ASGI or WSGI application.

    A replay must know before calling the transport, so this searches the objects that it refers to
    for the conventional `app` attribute. The search stops at instances of `leaf_types`.
    """
    found: list[Any] = [transport]
    seen = {id(transport)}
    for item in islice(found, _MAX_OBJECTS):
        if issubclass(type(item), leaf_types):
            continue
        if _is_client_part(item) and callable(getattr(item, "__dict__", {}).get("app")):
            return True
        if type(item) is FunctionType and not _APP_TRANSPORTS.isdisjoint(item.__code__.co_names):
            return True  # It makes the transport when it needs one.
        held = {id(each): each for each in _referents(item) if id(each) not in seen}
        seen.update(held)
        found.extend(held.values())
    return False


def _is_client_part(item: object) -> bool:
    """Return whether the object is an httpx transport or client."""
    return _defines(item, *_HANDLERS, "_transport_for_url")


def _defines(item: object, *names: str) -> bool:
    """Return whether the object's class defines any of `names`, without running any user code."""
    return any(name in vars(cls) for cls in type(item).__mro__ for name in names)


def _referents(item: Any) -> list[Any]:
    kind = type(item)
    if kind is FunctionType:
        named = [item.__globals__.get(name) for name in item.__code__.co_names]
        # Skip the other functions of its module, or the search would reach everything.
        return [*(item.__closure__ or ()), *filter(_is_client_part, named)]
    if kind in (dict, list, tuple):
        return gc.get_referents(item) if len(item) <= _MAX_CONTAINER_SIZE else []
    if kind in (CellType, MethodType, partial):
        return gc.get_referents(item)
    if _is_client_part(item):
        return [*gc.get_referents(item), *(getattr(kind, name, None) for name in _HANDLERS)]
    return gc.get_referents(item) if _defines(item, "__wrapped__") else []  # A proxy.
