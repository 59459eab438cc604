"""Keeps a replay's divergence from also being reported as a crash of the program.

A replay reports its own divergence, and raises `Unwind` only to stop the program. Neither that nor
the errors that it causes may reach an exception hook, an event loop's handler or a log. These hooks
are installed only for a replay.
"""

from __future__ import annotations

import functools
import logging
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from playhead.boundary.patches import Patches
from playhead.boundary.scope import ProcessState, Scope, is_unwinding, local_scope


def is_caused_by_divergence(error: object) -> bool:
    """Return whether an error is an `Unwind`, or was raised while a replay stops the program."""
    return is_unwinding(error) or has_diverged()


def has_diverged() -> bool:
    """Return whether this code runs in a replay that has diverged and is stopping the program."""
    owners = (scope.owner for scope in (local_scope(), ProcessState.scope) if scope is not None)
    return any(isinstance(owner, Scope) and owner.unwinding for owner in owners)


def filter_interpreter_hooks() -> None:
    """Wrap the current exception hooks to ignore a divergence. Call it before raising `Unwind`."""
    for module, name in ((threading, "excepthook"), (sys, "unraisablehook")):
        if not isinstance(hook := getattr(module, name), _FilteredHook):
            setattr(module, name, _FilteredHook(hook))
    if ProcessState.scope is not None and ProcessState.scope.offline:
        _filter_excepthook()  # Otherwise a replay's `with` block catches the `Unwind`.


@dataclass(frozen=True)
class _FilteredHook:
    hook: Callable[[Any], object]

    def __call__(self, report: Any) -> None:
        if not is_caused_by_divergence(report.exc_value):
            self.hook(report)


@functools.cache
def _filter_excepthook() -> None:
    """Skip `sys.excepthook` after a divergence. An audit hook does it, so any excepthook obeys."""

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "sys.excepthook" and is_caused_by_divergence(arguments[2]):
            raise RuntimeError  # This tells the interpreter to skip the hook.

    sys.addaudithook(audit)


def install_for_logging(patches: Patches, module: ModuleType) -> None:
    @patches.around(module.Logger, "handle")
    def handle(original: Any, logger: logging.Logger, record: logging.LogRecord) -> None:
        is_warning = record.levelno >= logging.WARNING and not logger.name.startswith("playhead")
        if not (is_warning and is_caused_by_divergence(record.exc_info and record.exc_info[1])):
            original(logger, record)


def install_for_asyncio(patches: Patches, asyncio: ModuleType) -> None:
    patches.around(asyncio.BaseEventLoop, "call_exception_handler")(_call_exception_handler)

    # `gather(return_exceptions=True)` would hand an `Unwind` to its caller as a result.
    @patches.around(asyncio.tasks._GatheringFuture, "set_result")
    def set_result(original: Any, future: Any, results: Any) -> None:
        unwind = next(filter(is_unwinding, results), None)
        if unwind is not None and has_diverged():
            future.set_exception(unwind)
        else:
            original(future, results)


def install_for_uvloop(patches: Patches, uvloop: ModuleType) -> None:
    patches.around(uvloop.Loop, "call_exception_handler")(_call_exception_handler)


def _call_exception_handler(original: Any, loop: Any, context: dict[str, Any]) -> None:
    if not is_caused_by_divergence(context.get("exception")):
        original(loop, context)
