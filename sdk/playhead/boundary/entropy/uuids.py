"""Hooks the functions of `uuid` that return a new value each time."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any
from uuid import UUID, SafeUUID

from playhead.boundary.entropy import fakes, in_place
from playhead.boundary.entropy.readers import reader, switch_on
from playhead.boundary.patches import Patches

_NAMES = ("uuid1", "uuid4", "uuid6", "uuid7", "uuid8")


def install(patches: Patches, uuid: ModuleType) -> None:
    switch_on(patches, "uuid")
    for name, function in fakes.real_functions(uuid, _NAMES).items():
        in_place.hook(patches, function, functools.partial(_hook, f"uuid.{name}"))


def _hook(source: str, original: Callable[..., UUID]) -> Callable[..., UUID]:
    def hook(*args: Any, **kwargs: Any) -> UUID:
        value = original(*args, **kwargs)
        if (found := reader("uuid", in_place.CALLER_DEPTH)) is None or type(value) is not UUID:
            return value
        node, function = found
        # Arguments become fields of the UUID, so they are part of the key for its recording.
        given = [*map(str, args), *(f"{name}={each}" for name, each in kwargs.items())]
        asked = f"{source}({', '.join(given)})" if given else source
        served = node.read(asked, function, lambda: [value.int, value.is_safe.value], clock=False)
        return UUID(int=served[0], is_safe=SafeUUID(served[1])) if node.offline else value

    return hook
