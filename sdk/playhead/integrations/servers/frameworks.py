"""Hooks the method by which a server calls a FastAPI, Starlette, Flask or Django application."""

from __future__ import annotations

import functools
from types import ModuleType
from typing import Any

from playhead.boundary.patches import Patches
from playhead.boundary.scope import active_node
from playhead.integrations.servers import applications, asgi, wsgi
from playhead.integrations.servers.exchange import Exchange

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

    patches.replace(cls, "__call__", functools.wraps(original)(protocol.observed(original)))
    patches.replace(cls, "__init__", __init__)


def install_for_django_routes(patches: Patches, module: ModuleType) -> None:
    @patches.around(module.BaseHandler, "resolve_request")
    def resolve_request(original: Any, handler: Any, request: Any) -> Any:
        match, node = original(handler, request), active_node()
        if node is not None and isinstance(node.inbound, Exchange):
            node.inbound.pattern = f"/{match.route}"
        return match
