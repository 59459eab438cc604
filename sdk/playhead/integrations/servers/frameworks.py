"""Hooks the method by which a server calls a FastAPI, Starlette, Flask or Django application."""

from __future__ import annotations

import functools
from types import ModuleType
from typing import Any

from playhead.boundary.patches import Patches
from playhead.boundary.scope import current
from playhead.integrations.servers import applications, asgi, wsgi

_CLASSES = {
    "fastapi.applications": ("FastAPI", asgi),
    "starlette.applications": ("Starlette", asgi),
    "django.core.handlers.asgi": ("ASGIHandler", asgi),
    "flask.app": ("Flask", wsgi),
    "django.core.handlers.wsgi": ("WSGIHandler", wsgi),
}


def install(patches: Patches, module: ModuleType) -> None:
    name, protocol = _CLASSES[module.__name__]
    cls = getattr(module, name)
    original, initialise = cls.__call__, cls.__init__

    @functools.wraps(initialise)
    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        initialise(self, *args, **kwargs)
        applications.note_creation(self)

    patches.replace(cls, "__init__", __init__)
    if name != "FastAPI":  # It hands each request on to Starlette's method.
        patches.replace(cls, "__call__", functools.wraps(original)(protocol.observed(original)))


def install_for_django_routes(patches: Patches, module: ModuleType) -> None:
    def resolve_request(handler: Any, request: Any, *, original: Any) -> Any:
        match, exchange = original(handler, request), getattr(current.get(), "inbound", None)
        if exchange is not None and exchange.form == "request":
            exchange.pattern = f"/{match.route}"
        return match

    patches.instead(module.BaseHandler, "resolve_request", resolve_request)
