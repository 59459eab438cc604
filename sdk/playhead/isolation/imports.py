"""Makes `import` see the overlay, for a program that writes a module and then imports it."""

from __future__ import annotations

import errno
import io
import os
from collections.abc import Callable
from types import ModuleType
from typing import Any

from playhead.boundary.native import posix
from playhead.boundary.patches import Patches
from playhead.boundary.scope import active_scope
from playhead.recorder.files import file_rules


class _InReplay:
    """A copy of a module for `importlib`. In a replay, it uses the functions given as `others`."""

    def __init__(self, module: ModuleType, **others: Callable[..., Any]) -> None:
        vars(self).update(vars(module))
        for name, other in others.items():
            setattr(self, name, _switch_in_replay(getattr(module, name), other))


def _switch_in_replay(real: Callable[..., Any], other: Callable[..., Any]) -> Callable[..., Any]:
    get_scope, is_installed = active_scope, file_rules.is_installed

    def function(path: Any, *args: Any) -> Any:
        scope = get_scope()
        if scope is None or not scope.diverts("/") or (not args and is_installed(os.fspath(path))):
            return real(path, *args)
        return other(path, *args)

    return function


def _no_bytecode(path: Any, *_: Any) -> None:
    raise PermissionError(errno.EACCES, "a replay writes no bytecode", path)


def _stat(path: Any) -> os.stat_result:
    """Stat a path's overlay copy, if any: `importlib` rereads a folder only on a new mtime."""
    status, scope = os.stat(path), active_scope()
    copy = scope and scope.files and scope.files.scratch_copy_of(os.path.abspath(path))
    return posix.stat(copy) if copy else status


def install(patches: Patches, importer: ModuleType) -> None:
    """Make `importlib` read through the file hooks, which must already be installed."""
    system = _InReplay(posix, stat=_stat, listdir=os.listdir, open=_no_bytecode)
    system.mkdir = lambda path: _switch_in_replay(posix.mkdir, _no_bytecode)(path, 0o777)  # type: ignore[attr-defined]
    patches.replace(importer, "_os", system)
    patches.replace(importer, "_io", _InReplay(importer._io, open_code=io.open_code))
