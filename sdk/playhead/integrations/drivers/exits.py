"""Puts a driver's row of the table into effect."""

from __future__ import annotations

import fnmatch
from collections.abc import Iterable
from dataclasses import dataclass
from operator import attrgetter
from types import ModuleType
from typing import Any

from playhead.boundary.call_checks import check_class, check_function, check_method
from playhead.boundary.patches import Patches
from playhead.integrations.drivers.targets import Locate, checking


@dataclass(frozen=True)
class Exit:
    """Calls through which a driver leaves the process."""

    owners: str
    """The classes that have them, as paths from the module, or "" for the module itself.
    A class that is itself among the `names` has to come after the exits for its methods."""
    names: str
    """Each must exist, or the hook does not fit. A pattern with `*` may match nothing."""
    locate: Locate
    remember: bool = False
    """The call makes a connection which cannot be asked for its address later."""


def watch(patches: Patches, module: ModuleType, client: str, exits: Iterable[Exit]) -> None:
    for each in exits:
        check = checking(client, each.locate, keep=each.remember)
        for owner in [attrgetter(path)(module) for path in each.owners.split()] or [module]:
            if isinstance(owner, type):
                for name in _matching(owner, each.names):
                    check_method(patches, owner, name, check)
                continue
            found = (getattr(owner, name) for name in _matching(owner, each.names))
            for value in {id(value): value for value in found}.values():
                if isinstance(value, type):
                    check_class(patches, module, value, check)
                else:
                    check_function(patches, value, check)


def _matching(owner: Any, names: str) -> Iterable[str]:
    matched: dict[str, None] = {}
    for name in names.split():
        if "*" not in name:
            matched[name] = None
            continue
        for each in fnmatch.filter(dir(owner), name):
            if callable(getattr(owner, each)):
                matched[each] = None
    return matched
