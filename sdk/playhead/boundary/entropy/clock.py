"""Hooks the clock functions of the `time` module."""

from __future__ import annotations

import functools
from collections.abc import Callable
from time import struct_time
from types import ModuleType
from typing import Any

from playhead.boundary.entropy import fakes, references
from playhead.boundary.entropy.builtin_hooks import StandIn, shutdown_safe
from playhead.boundary.entropy.readers import Reader, reader, switch_on
from playhead.boundary.patches import Patches

_WALL = ("time", "time_ns")
_MONOTONIC = ("monotonic", "monotonic_ns", "perf_counter", "perf_counter_ns")
_CALENDAR = ("localtime", "gmtime", "strftime", "asctime", "ctime")


def install(patches: Patches, time: ModuleType) -> None:
    wrappers = _wrappers(time)

    def unhook() -> Callable[[], None]:
        held = {name: each for name, each in wrappers.items() if vars(time)[name] is each}
        vars(time).update({name: each.__wrapped__ for name, each in held.items()})
        return lambda: vars(time).update(held)

    switch_on(patches, "clock")
    fakes.hide_from_time_machine(patches, unhook)
    fakes.register_with_freezegun([*wrappers.values(), *(v.__wrapped__ for v in wrappers.values())])
    references.substitute(patches, time, wrappers.values())


@functools.cache
def _wrappers(time: ModuleType) -> dict[str, StandIn]:
    real = fakes.real_functions(time, (*_WALL, *_MONOTONIC, *_CALENDAR))
    local, asctime, strftime = real["localtime"], real["asctime"], real["strftime"]
    hooks = {
        **{name: _number(real[name], wall=name in _WALL) for name in (*_WALL, *_MONOTONIC)},
        "localtime": _calendar(local, local, lambda now: now, takes_none=True),
        "gmtime": _calendar(real["gmtime"], real["gmtime"], lambda now: now, takes_none=True),
        "ctime": _calendar(real["ctime"], local, asctime, takes_none=True),
        "asctime": _calendar(asctime, local, asctime, takes_none=False),
        "strftime": _strftime(strftime, local),
    }
    return {name: StandIn(real[name], shutdown_safe(hook)) for name, hook in hooks.items()}


def _number(original: Callable[[], float], *, wall: bool) -> Callable[[], Any]:
    source = f"time.{original.__name__}"

    def hook() -> Any:
        if (found := reader("clock")) is None:
            return original()
        node, function = found
        if wall and node.offline and fakes.is_time_machine_active():
            return original()
        return node.read(source, function, original, clock=True)

    return hook


def _calendar(
    original: Callable[..., Any],
    read: Callable[[], struct_time],
    present: Callable[[struct_time], Any],
    *,
    takes_none: bool,
) -> Callable[..., Any]:
    def hook(*args: Any) -> Any:
        means_now = not args or (takes_none and len(args) == 1 and args[0] is None)
        if means_now and (found := reader("clock")) is not None:
            return present(_now(found, read))
        return original(*args)

    return hook


def _strftime(original: Callable[..., str], local: Callable[[], struct_time]) -> Callable[..., str]:
    def hook(*args: Any) -> str:
        if len(args) == 1 and (found := reader("clock")) is not None:
            return original(args[0], _now(found, local))
        return original(*args)

    return hook


def _now(found: Reader, read: Callable[[], struct_time]) -> struct_time:
    """Record or replay the current `struct_time`, including its time zone."""
    node, function = found
    now = read()
    if node.offline and fakes.is_time_machine_active():
        return now
    fields: Any = [*now, now.tm_zone, now.tm_gmtoff]
    served: Any = node.read(f"time.{read.__name__}", function, lambda: fields, clock=False)
    return now if served is fields else struct_time(served)
