"""Hooks `open`, the functions of `os` that take a path, and `sqlite3.connect`.

`shutil`, `pathlib` and `tempfile` use these too. Each call goes to the current scope's
`FileHandler`, if any: a recorder stores what is read, and a replay diverts what is written.
"""

from __future__ import annotations

import builtins
import io
import os
import sys
from collections.abc import Callable, Mapping
from threading import get_ident
from types import ModuleType
from typing import Any

from playhead.boundary import callers
from playhead.boundary.entropy.builtin_hooks import StandIn, keep_originals_picklable
from playhead.boundary.patches import Patches
from playhead.boundary.scope import NULL_SCOPE, ProcessState, active_scope, current, inside

READS = ("stat", "lstat", "access", "readlink", "chdir", "statvfs", "listxattr", "getxattr")
LISTS = ("listdir", "scandir")
CHANGES = ("chmod", "chown", "lchown", "utime", "truncate", "setxattr", "removexattr")
CHANGES_BY_DESCRIPTOR = ("fchmod", "fchown")
CREATES = ("mkdir", "mkfifo", "mknod")
REMOVES = ("remove", "unlink", "rmdir")
TWO_PATHS = ("rename", "replace", "link", "symlink")
_OTHERS = ("open", "getcwd", "getcwdb")

WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND

TEMPORARY_NAMES = "tempfile"
"""The entropy source under which the names of temporary files are recorded."""

# These modules keep the real functions.
_UNPATCHED = frozenset({"posix", "_io", "_sqlite3"})

_hooks: list[tuple[StandIn, Callable[..., Any]]] = []
_users: set[object] = set()


def switch_on(user: object) -> None:
    """Enable the file hooks until `switch_off(user)`. The caller must hold the recorder's lock.

    `user` is any object that needs them. With no users, calls go straight to the real functions.
    """
    _users.add(user)
    if len(_users) == 1:
        for wrapper, hook in _hooks:
            wrapper.__call__ = hook


def switch_off(user: object) -> None:
    _users.discard(user)
    if not _users:
        for wrapper, _ in _hooks:
            wrapper.__call__ = wrapper.__wrapped__


def install(patches: Patches, _: ModuleType) -> None:
    names = *READS, *LISTS, *CHANGES, *CHANGES_BY_DESCRIPTOR, *CREATES, *REMOVES, *TWO_PATHS
    functions = {name: getattr(os, name) for name in (*names, *_OTHERS) if hasattr(os, name)}
    functions |= {"io_open": builtins.open, "open_code": io.open_code}
    _replace_everywhere(patches, functions)


def records_statements() -> bool:
    """Whether the caller's SQLite statements are nodes. The hook that makes them replaces this."""
    return False


def install_for_sqlite(patches: Patches, dbapi2: ModuleType) -> None:
    _replace_everywhere(patches, {"connect": dbapi2.connect})


def install_for_tempfile(patches: Patches, tempfile: ModuleType) -> None:
    """Hook `tempfile`, so that a replay's temporary files get their recorded names."""

    @patches.around(tempfile._RandomNameSequence, "__next__")
    def next_name(original: Any, names: Any) -> Any:
        if (node := (active_scope() or NULL_SCOPE).node) is None or not node.executes:
            return original(names)
        maker = callers.nearest_non_stdlib_function(sys._getframe(2))
        return node.read(TEMPORARY_NAMES, maker, lambda: original(names), clock=False)

    @patches.around(tempfile, "_get_default_tempdir")
    def find_folder(original: Any, *args: Any) -> Any:
        with inside(NULL_SCOPE):  # It writes a probe file, once in each process.
            return original(*args)

    @patches.around(tempfile, "_sanitize_params")
    def parameters(original: Any, prefix: Any, suffix: Any, dir: Any) -> Any:
        prefix, suffix, folder, kind = original(prefix, suffix, dir)
        if (scope := active_scope()) is not None and (files := scope.files) is not None:
            folder = files.temporary_folder(os.fsdecode(folder)) or folder
        return prefix, suffix, os.fsencode(folder) if kind is bytes else folder, kind


def install_for_django_storage(patches: Patches, module: ModuleType) -> None:
    """Hook the random suffix that a storage gives an upload whose name is taken."""

    @patches.around(module, "get_random_string")
    def suffix(original: Any, *args: Any) -> Any:
        if (node := (active_scope() or NULL_SCOPE).node) is None or not node.executes:
            return original(*args)
        return node.read(TEMPORARY_NAMES, "django", lambda: original(*args), clock=False)


def _replace_everywhere(patches: Patches, functions: Mapping[str, Callable[..., Any]]) -> None:
    keep_originals_picklable()
    wrappers = {id(real): StandIn(real, _hook(name, real)) for name, real in functions.items()}
    _hooks.extend((each, each.__call__) for each in wrappers.values())
    patches.rebind(wrappers, lambda module: module not in _UNPATCHED)
    # The standard library also holds some of them in a default argument, or in a class.
    closer = getattr(sys.modules.get("tempfile"), "_TemporaryFileCloser", object)
    for method in vars(closer).values():
        if defaults := getattr(method, "__defaults__", None):
            method.__defaults__ = tuple(wrappers.get(id(each), each) for each in defaults)
    globber = getattr(sys.modules.get("glob"), "_StringGlobber", object)
    for name, member in list(vars(globber).items()):
        if type(member) is staticmethod and id(member.__func__) in wrappers:
            patches.replace(globber, name, wrappers[id(member.__func__)])


def _hook(name: str, real: Callable[..., Any]) -> Callable[..., Any]:
    # Bind globals to locals: the hook runs on every `open` and `stat`, even during shutdown.
    in_context, process, blocks, thread = current.get, ProcessState, ProcessState.blocks, get_ident

    def hook(*args: Any, **kwargs: Any) -> Any:
        scope = in_context() or (blocks and blocks.get(thread())) or process.scope
        if not scope or (files := scope.files) is None:
            return real(*args, **kwargs)
        return files.call(name, real, args, kwargs)

    return hook
