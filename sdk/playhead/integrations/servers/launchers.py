"""Keeps a script that ends in `uvicorn.run(app)` from serving when a replay imports it."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from functools import partial
from types import ModuleType

from playhead.boundary.patches import Patches

_LAUNCHERS = {"uvicorn": "run", "werkzeug.serving": "run_simple", "waitress": "serve"}


@contextlib.contextmanager
def switched_off() -> Iterator[None]:
    """Make the functions that start a server return at once."""
    patches = Patches()

    def install(name: str, module: ModuleType) -> None:
        patches.around(module, name)(lambda *args, **kwargs: None)

    try:
        for module, name in _LAUNCHERS.items():
            patches.when_imported(module, partial(install, name))
        yield
    finally:
        patches.undo()
