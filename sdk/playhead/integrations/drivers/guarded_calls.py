"""Defines `GuardedCalls`, a row of the driver table, and installs the hooks for such rows."""

from __future__ import annotations

import fnmatch
from collections.abc import Iterable
from dataclasses import dataclass
from operator import attrgetter
from types import ModuleType
from typing import Any

from playhead.boundary.call_checks import (
    CallArguments,
    Check,
    OnResult,
    check_class,
    check_function,
    check_method,
)
from playhead.boundary.patches import Patches
from playhead.boundary.scope import Scope, active_scope
from playhead.integrations.drivers.targets import Locate, make_check

_recorded: set[str] = set()


@dataclass(frozen=True)
class GuardedCalls:
    """A group of a driver's functions or methods that reach a server or write a file."""

    owners: str
    """The classes or submodules that have `names`, space-separated. "" is the driver's module."""
    # A row that has a class among its `names` must follow the rows for that class's methods.
    names: str
    """The functions, methods or classes to guard: space-separated names or `*` patterns.

    A pattern may match nothing. But if a plain name is missing, no program that imports the driver
    can be replayed. So write `name*` for a method that some versions lack.
    """
    locate: Locate
    """Returns a call's hosts or files. `of_connection` and `of_cursor` need a `cache=True` row."""
    cache: bool = False
    """Whether to store the hosts, because the new connection cannot report its own address."""


def guard_calls(
    patches: Patches, module: ModuleType, client: str, exits: Iterable[GuardedCalls]
) -> None:
    """Make each call in `exits` report its hosts and files first. `client` names the driver."""
    for each in exits:
        check = make_check(client, each.locate, cache=each.cache)
        check = _unless_recorded(client, check)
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


def stand_down(patches: Patches, client: str) -> None:
    """Stop guarding a driver whose calls are nodes, except in the replay of a format 1 run."""
    _recorded.add(client)
    patches.on_undo(lambda: _recorded.discard(client))


def _unless_recorded(client: str, check: Check) -> Check:
    def if_needed(call: CallArguments) -> OnResult | None:
        is_recorded = client in _recorded and not is_format_1(active_scope())
        return None if is_recorded else check(call)

    return if_needed


def is_format_1(scope: Scope | None) -> bool:
    """Return whether a scope, even a muted one, replays a recording that has no `db` nodes."""
    return scope is not None and (replay := scope.replay) is not None and replay.format == 1


def _matching(owner: Any, names: str) -> Iterable[str]:
    matched: list[str] = []
    for name in names.split():
        if "*" in name:
            found = fnmatch.filter(dir(owner), name)
            matched += [each for each in found if callable(getattr(owner, each))]
        else:
            matched.append(name)
    return dict.fromkeys(matched)
