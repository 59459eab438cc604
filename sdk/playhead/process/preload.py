"""Lists the libraries that a program imports (a survey), and preloads them in a fork server.

The application's own modules are never preloaded: what they do on import is part of each replay.
"""

import atexit
import contextlib
import hashlib
import importlib
import os
import shutil
import sys
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from playhead.boundary import callers
from playhead.boundary.scope import inside
from playhead.recorder import run_metadata
from playhead.runtime import children, placeholder_env
from playhead.runtime.ipc import IpcDirectory
from playhead.runtime.record_session import current_settings, prepare

# These have to be the first import, and patch the standard library for all that follow.
_MUST_COME_FIRST = frozenset({"gevent", "eventlet"})
# These read the application's settings as they are imported, so each replay imports them itself.
_NEED_THE_APPLICATION = frozenset({"django"})


class PreloadError(Exception):
    """A forked copy would not behave like a fresh process. The message says why."""


def survey_at_exit(folder: str) -> None:
    """At exit, report the libraries that this process imported and the variables that it set."""
    ipc_dir, pid, before = IpcDirectory(Path(folder)), os.getpid(), dict(os.environ)

    def write_survey() -> None:
        if os.getpid() != pid:
            return
        names = [name for name in {*before, *os.environ} if before.get(name) != os.getenv(name)]
        variables = {name: _fingerprint(name) for name in names}
        ipc_dir.put("survey", {"modules": list(_library_modules()), "variables": variables})

    if ipc_dir.claim():
        atexit.register(write_survey)


def preload(survey: Mapping[str, Any]) -> None:
    """Import the libraries listed by `survey_at_exit`. Raise `PreloadError` on any side effect."""
    if patching := _MUST_COME_FIRST.intersection(name for name, _ in survey["modules"]):
        raise PreloadError(f"it uses {min(patching)}")
    prepare(current_settings(), replaying=True)
    run_metadata.git_build_id()
    child_context = children.ReplayChildContext(children.new_scratch_path())
    placeholder_env.hold(child_context, placeholder_env.placeholder_keys(None))
    try:
        with inside(child_context.scope()), _variables_read() as read:
            # Playhead's modules come last: a hook cannot be installed while its own module is
            # importing the library.
            for name, file in sorted(survey["modules"], key=lambda x: x[0].startswith("playhead")):
                _import(name, file)
    finally:
        placeholder_env.release(child_context)
        is_clean = not os.path.exists(child_context.folder)
        shutil.rmtree(child_context.folder, ignore_errors=True)
    if not is_clean:
        raise PreloadError("a library writes a file or makes a call as it is imported")
    if threading.active_count() > 1:
        raise PreloadError("a library starts a thread as it is imported")
    for name, fingerprint in survey["variables"].items():
        if name in read and _fingerprint(name) != fingerprint:
            raise PreloadError(f"it sets {name}, which a library reads as it is imported")


def _library_modules() -> Iterator[tuple[str, str]]:
    for name, module in list(sys.modules.items()):
        namespace = getattr(module, "__dict__", {})
        file, spec = namespace.get("__file__"), namespace.get("__spec__")
        if not isinstance(file, str) or name in ("__main__", "__mp_main__", "sitecustomize"):
            continue
        # A package under another's name is listed, so that `_import` notices the substitution.
        is_alias = getattr(spec, "name", None) != name and "." in name
        if is_alias or name.partition(".")[0] in _NEED_THE_APPLICATION:
            continue
        if callers.origin(name, file) is not callers.CodeOrigin.APPLICATION:
            yield name, file


def _import(name: str, file: str) -> None:
    try:
        module = importlib.import_module(name)
    except BaseException as error:
        raise PreloadError(f"{name} cannot be imported before the program ({error!r})") from None
    if getattr(module, "__dict__", {}).get("__file__") != file:
        raise PreloadError(f"it replaces the module {name}")


@contextlib.contextmanager
def _variables_read() -> Iterator[set[str]]:
    read: set[str] = set()
    kind: Any = type(os.environ)
    original = kind.__getitem__

    def record_read(self: Any, name: Any) -> Any:
        read.add(os.fsdecode(name))
        return original(self, name)

    kind.__getitem__ = record_read
    try:
        yield read
    finally:
        kind.__getitem__ = original


def _fingerprint(name: str) -> str:
    """Return a hash of an environment variable. The value may be a secret, so it is not stored."""
    return hashlib.sha256(ascii(os.getenv(name)).encode()).hexdigest()
