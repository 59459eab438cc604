"""Keeps what an ORM does once for each process or connection out of the run that triggers it."""

from __future__ import annotations

import contextlib
import hashlib
import weakref
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

from playhead.boundary.entropy import holders
from playhead.boundary.scope import (
    MutedScope,
    Scope,
    active_node,
    active_scope,
    inside,
    run_in,
)
from playhead.envelope import values
from playhead.integrations.base.context_vars import set_within
from playhead.integrations.databases.scopes import current_scope

_REPLAY = "_playhead_replay"
_caller: ContextVar[Scope | None] = ContextVar("playhead.caller", default=None)


@contextlib.contextmanager
def setting_up() -> Iterator[None]:
    """Treat the block's calls as set-up, which a replay serves any number of times."""
    if (scope := active_scope()) is None or scope.format == 1 or _caller.get() is not None:
        yield
        return
    with set_within(_caller, scope), inside(scope.setup_scope()):
        yield


def as_setup(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    with setting_up():
        return original(*args, **kwargs)


def as_part_of_the_run(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Leave `setting_up` to call the driver's `connect`. If that fails, it is the run's failure."""
    with inside(_caller.get() or active_scope()):
        return original(*args, **kwargs)


def muted(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    scope = active_scope()
    return run_in(scope and MutedScope(scope), original, *args, **kwargs)


def note_connected(holder: object) -> None:
    """Remember which replay, if any, opened the connection that `holder` has just been given."""
    scope = current_scope()
    if scope.offline and scope.format > 1:
        vars(holder)[_REPLAY] = weakref.ref(_replay_of(scope))
    else:
        vars(holder).pop(_REPLAY, None)


def has_outlived_its_replay(holder: object) -> bool:
    """Whether `holder` has a connection from another replay, which reaches no server."""
    if (replay := vars(holder).get(_REPLAY)) is None:
        return False
    scope = active_scope()
    return scope is None or not (isinstance(scope, MutedScope) or replay() is _replay_of(scope))


def _replay_of(scope: Scope) -> object:
    """Return the same object for the scopes of a replay's run and for those of its set-up."""
    return scope.setup_scope().owner


def store_fact(subject: str, key: object, fact: values.Json) -> None:
    """Store in the run something that the process knew already, as a system query's output is."""
    if (node := active_node()) is not None:
        node.store_variable(_fact_name(subject, key), values.dumps(fact))


def recorded_fact(subject: str, key: object) -> values.Json:
    """In a replay, return what `store_fact` stored. Otherwise, or if it stored nothing, None."""
    node = active_node()
    text = node.recorded_variable(_fact_name(subject, key)) if node and node.offline else None
    try:
        return values.loads(text) if text else None
    except (values.DecodeError, ValueError):
        return None  # It was redacted.


def _fact_name(subject: str, key: object) -> str:
    # A key such as `authtoken.token` would have its value redacted.
    return f"$({subject} {hashlib.sha256(repr(key).encode()).hexdigest()[:12]})"


def hooked(function: Any) -> Any:
    """Return the hook for a clock or random function that was taken before the hooks existed."""
    if not holders.is_source(function):
        return function
    return getattr(function.__self__, function.__name__, function)
