"""Imports the modules that register the user's own faults, in whichever process needs them."""

from __future__ import annotations

import importlib
import sys

from playhead.replay.faults import BadFault
from playhead.runtime import settings


def load() -> None:
    """Import `fault_modules`, which may be in the current folder or beside `pyproject.toml`."""
    for name in settings.resolve().fault_modules:
        if name not in sys.modules:
            _import(name)


def _import(name: str) -> None:
    here = settings.current_folder()
    projects = [each for each in (here, *here.parents) if (each / "pyproject.toml").is_file()]
    added = [
        path for path in dict.fromkeys(map(str, [here, *projects[:1]])) if path not in sys.path
    ]
    sys.path[:0] = added
    try:
        importlib.invalidate_caches()
        importlib.import_module(name)
    except BadFault:
        raise
    except Exception as error:
        raise BadFault(
            f"{name}, which fault_modules lists, cannot be imported: {type(error).__name__}: "
            f"{error}. Correct the module, or its name: that is dotted, as in tests.faults."
        ) from error
    finally:
        sys.path[:] = [path for path in sys.path if path not in added]
