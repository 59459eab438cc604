"""Inspects the stack to tell whether the application or a library is making a call, and where."""

from __future__ import annotations

import enum
import os
import sys
import sysconfig
from functools import lru_cache
from types import FrameType

_PLAYHEAD = frozenset({"playhead", "playhead_exporter"})
# A module of Playhead's that is run as a program is called `__main__`.
_PLAYHEAD_FOLDER = os.path.join(os.path.dirname(os.path.dirname(__file__)), "")
_INSTALLED = ("site-packages", "dist-packages")
_STDLIB_FOLDER = os.path.join(sysconfig.get_paths()["stdlib"], "")

# A stack walk stops at these: frames above them started the thread or loop, not this task.
_STACK_ROOTS = frozenset(
    {"Handle._run", "BaseEventLoop.run_forever", "Runner.run", "Thread._bootstrap_inner"}
)

_MAX_FILES = 20_000
_DISPATCHERS = ("playhead.integrations.servers.", "playhead.integrations.jobs.")
IMPORTS_IN_PROGRESS = vars(sys.modules["_frozen_importlib"])["_module_locks"]
"""Empty unless some thread is importing a module."""

_application: set[str] = set()


class CodeOrigin(enum.Enum):
    """Whose code a module or stack frame is."""

    APPLICATION = enum.auto()
    LIBRARY = enum.auto()
    STANDARD = enum.auto()
    PLAYHEAD = enum.auto()


_APPLICATION, _LIBRARY, _STANDARD = CodeOrigin.APPLICATION, CodeOrigin.LIBRARY, CodeOrigin.STANDARD

known_origins: dict[str, CodeOrigin] = {}
"""What `origin_of` has found, by file name. Loops over a stack look here first, for speed."""
unrecorded_readers: set[str] = set()
"""The files of libraries whose clock and random reads have been found to be their own affair."""


def add_application(module: str | None) -> None:
    """Treat a module's top-level package as application code, even if it is in site-packages."""
    package = (module or "").partition(".")[0]
    if package and package not in _application and package not in _PLAYHEAD:
        _application.add(package)
        origin.cache_clear()
        known_origins.clear()
        unrecorded_readers.clear()


def application_packages() -> tuple[str, ...]:
    """Return the packages that were given to `add_application`."""
    return tuple(sorted(_application - {"__main__", "__mp_main__"}))


@lru_cache(maxsize=4096)
def origin(module: str, filename: str) -> CodeOrigin:
    package = module.partition(".")[0]
    if package in _PLAYHEAD or filename.startswith(_PLAYHEAD_FOLDER):
        return CodeOrigin.PLAYHEAD
    installed = any(folder in filename for folder in _INSTALLED)
    if not installed and filename.startswith((_STDLIB_FOLDER, "<frozen ")):
        return CodeOrigin.STANDARD
    if package in _application or package in ("__main__", "__mp_main__"):
        return CodeOrigin.APPLICATION
    if filename.startswith("<"):  # Generated code, such as a dataclass's `__init__`.
        file = getattr(sys.modules.get(module), "__dict__", {}).get("__file__") or ""
        installed = any(each in file for each in _INSTALLED) or package in sys.stdlib_module_names
    return CodeOrigin.LIBRARY if installed else CodeOrigin.APPLICATION


def origin_of(frame: FrameType) -> CodeOrigin:
    if (found := known_origins.get(file := frame.f_code.co_filename)) is None:
        found = origin(str(frame.f_globals.get("__name__")), file)
        if (file[:1] != "<" or file.startswith("<frozen ")) and len(known_origins) < _MAX_FILES:
            known_origins[file] = found
    return found


def function_name(frame: FrameType) -> str:
    """Return `file.py:qualname` for a frame: a key that does not change if lines or folders do."""
    code = frame.f_code
    # Comprehensions have frames of their own only up to Python 3.11.
    name = code.co_qualname
    while name.endswith(("<listcomp>", "<dictcomp>", "<setcomp>")):
        name = name.rpartition(".")[0].removesuffix(".<locals>") or "<module>"
    return f"{os.path.basename(code.co_filename)}:{name}"


def nearest_non_stdlib_function(frame: FrameType | None) -> str:
    """Return the name of the nearest application or library function, from `frame` upwards."""
    while frame is not None and origin_of(frame) in (CodeOrigin.STANDARD, CodeOrigin.PLAYHEAD):
        frame = frame.f_back
    return "" if frame is None else function_name(frame)


def is_called_by_the_application() -> bool:
    """Return whether the application made this call, directly or through the standard library."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and origin_of(frame) in (CodeOrigin.STANDARD, CodeOrigin.PLAYHEAD):
        if str(frame.f_globals.get("__name__")).startswith(("concurrent.", "multiprocessing.")):
            return False  # Pool jobs get their scope from the hooks on pools.
        frame = frame.f_back
    return frame is not None and origin_of(frame) is CodeOrigin.APPLICATION


def is_application_running() -> bool:
    """Return whether the stack has application code, other than the script that was started."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_back is not None:
        if origin_of(frame) is CodeOrigin.APPLICATION:
            return True
        frame = frame.f_back
    return False


def is_importing() -> bool:
    """Return whether the current request or job is importing a module, which makes this call."""
    frame: FrameType | None = sys._getframe(1) if IMPORTS_IN_PROGRESS else None
    while frame is not None and frame.f_code.co_qualname not in _STACK_ROOTS:
        if frame.f_code.co_name == "_find_and_load":
            return True
        if str(frame.f_globals.get("__name__")).startswith(_DISPATCHERS):
            break
        frame = frame.f_back
    return False


def is_started_by_the_application() -> bool:
    """Return whether the application's own code is starting a task or thread, and no library."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        where = known_origins.get(frame.f_code.co_filename) or origin_of(frame)
        if where is _APPLICATION or where is _LIBRARY:
            return where is _APPLICATION
        if where is _STANDARD and frame.f_code.co_qualname in _STACK_ROOTS:
            break
        frame = frame.f_back
    return False


def call_site(frames: int = 1 << 20) -> str:
    """Return `file:line` of the innermost application frame in this task or thread, or "".

    It searches at most that many `frames`.
    """
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frames:
        code = frame.f_code
        where = known_origins.get(code.co_filename) or origin_of(frame)
        if where is _APPLICATION:
            return f"{short_path(code.co_filename)}:{frame.f_lineno}"
        if where is _STANDARD and code.co_qualname in _STACK_ROOTS:
            break
        frame, frames = frame.f_back, frames - 1
    return ""


def timer_site() -> str:
    """Return the *site* of a wait, a key for the code that starts it: `app.py:fetch>sleep`."""
    frame: FrameType | None = sys._getframe(1)
    through = ""
    while frame is not None:
        where = origin_of(frame)
        if where is CodeOrigin.STANDARD:
            if frame.f_code.co_qualname in _STACK_ROOTS:
                break
            through = frame.f_code.co_name
        elif where is not CodeOrigin.PLAYHEAD:
            return f"{function_name(frame)}>{through}"
        frame = frame.f_back
    return ""


@lru_cache(maxsize=1024)
def short_path(filename: str) -> str:
    """Return a path relative to the current folder if the file is below it, else unchanged."""
    try:
        return filename.removeprefix(os.path.join(os.getcwd(), ""))
    except OSError:
        return filename
