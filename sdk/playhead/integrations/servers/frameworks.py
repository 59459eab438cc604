"""Hooks the method by which a server calls a FastAPI, Starlette, Flask or Django application."""

from __future__ import annotations

import functools
from types import ModuleType
from typing import Any

from playhead.boundary.patches import Patches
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

    # Servers tell ASGI from WSGI by whether this is a coroutine function.
    async def call_asgi(self: Any, scope: Any, receive: Any, send: Any) -> None:
        await asgi.observe(self, original.__get__(self), scope, receive, send)

    def call_wsgi(self: Any, environ: Any, start_response: Any) -> Any:
        return wsgi.observe(self, original.__get__(self), environ, start_response)

    @functools.wraps(initialise)
    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        initialise(self, *args, **kwargs)
        applications.note_creation(self)

    call = call_asgi if protocol is asgi else call_wsgi
    patches.replace(cls, "__call__", functools.wraps(original)(call))
    patches.replace(cls, "__init__", __init__)
