"""Hooks methods that call each other, such as `run` and `_run`, so that a call makes one node."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from types import MethodType
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

from playhead.boundary.scope import Scope, active_scope
from playhead.boundary.seam import across, cross
from playhead.boundary.signatures import annotated_signature, signature_of, wraps
from playhead.envelope.node import Kind
from playhead.integrations import Call, Patches
from playhead.integrations.base.compatibility import try_describe
from playhead.integrations.base.user_code import user_function

Function = Callable[..., Any]
_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


@dataclass(frozen=True)
class Invocation:
    """One call of a hooked method."""

    owner: Any
    method: str
    function: Function
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def perform(self) -> Any:
        return self.function(self.owner, *self.args, **self.kwargs)

    def user_method(self) -> Any:
        """Return this method or its sync version, whichever is user code. None if neither is."""
        plain = getattr(self.owner, re.sub("^(_?)a", r"\1", self.method), None)
        return user_function(MethodType(self.function, self.owner), plain)

    def arguments(self) -> dict[str, Any]:
        """Return the arguments by name. Extra positional ones are listed under `args`."""
        parameters = list(signature_of(self.function).parameters.values())[1:]
        names = [each.name for each in parameters if each.kind in _POSITIONAL]
        named = dict(zip(names, self.args, strict=False))
        if rest := self.args[len(names) :]:
            named["args"] = list(rest)
        return named | self.kwargs


@dataclass
class CallPlan:
    """The `Call` to record for a hooked method. Nested method calls share its one node."""

    call: Call
    delegate: Any = None
    """Another object whose methods are part of this call, such as a retriever's vector store."""
    on_inner_result: Callable[[Any], None] | None = None
    performed: bool = False
    _owner: Any = None
    _running: set[Function] = field(default_factory=set)

    def cross(self, invocation: Invocation) -> Any:
        return cross(self.call, functools.partial(self.run, invocation, active_scope()))

    async def across(self, invocation: Invocation) -> Any:
        return await across(self.call, functools.partial(self.run, invocation, active_scope()))

    def run(self, invocation: Invocation, outer: Scope | None) -> Any:
        self.performed = True
        if (scope := active_scope()) is not None and scope is not outer:
            self._owner = invocation.owner
            self._running.add(invocation.function)
            _plans[scope] = self
        return invocation.perform()

    def includes(self, invocation: Invocation) -> bool:
        """Return whether a nested method call shares this call's node. A recursive one does not."""
        owner = invocation.owner
        return owner is self.delegate or (
            owner is self._owner and invocation.function not in self._running
        )

    def inner(self, result: Any) -> Any:
        if self.on_inner_result is not None:
            self.on_inner_result(result)
        return result


_plans: WeakKeyDictionary[Scope, CallPlan] = WeakKeyDictionary()
_wrappers: WeakSet[Function] = WeakSet()

Describe = Callable[[Invocation], CallPlan | None]
Handler = Callable[[Invocation], Any]


def enclosing_plan(invocation: Invocation) -> CallPlan | None:
    """Return the `CallPlan` of the running call whose node this invocation shares, or None."""
    scope = active_scope()
    plan = None if scope is None else _plans.get(scope)
    return plan if plan is not None and plan.includes(invocation) else None


def is_running(scope: Scope, kind: Kind) -> bool:
    """Return whether `scope` is an open node of this kind that a `CallPlan` started."""
    return scope in _plans and _plans[scope].call.kind == kind


def hook(patches: Patches, cls: type, names: Iterable[str], describe: Describe) -> None:
    """Hook the named methods of `cls`. `describe` returns a `CallPlan`, or None for no node."""

    def call(invocation: Invocation) -> Any:
        if (outer := enclosing_plan(invocation)) is not None:
            return outer.inner(invocation.perform())
        plan = try_describe(patches, describe, invocation)
        return invocation.perform() if plan is None else plan.cross(invocation)

    async def acall(invocation: Invocation) -> Any:
        if (outer := enclosing_plan(invocation)) is not None:
            return outer.inner(await invocation.perform())
        plan = try_describe(patches, describe, invocation)
        return await (invocation.perform() if plan is None else plan.across(invocation))

    for name in names:
        wrap(patches, cls, name, call, acall)


def wrap(patches: Patches, cls: type, name: str, call: Handler, acall: Handler) -> None:
    """Route a method's invocations to `call`, or to `acall` if it is a coroutine function."""
    found = inspect.getattr_static(cls, name)
    if isinstance(found, _OnInstances):
        found = found.original
    elif inspect.isfunction(found) and found in _wrappers:
        return
    function = found if inspect.isfunction(found) else _as_method(found)

    def wrapper(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        invocation = Invocation(self, name, function, args, kwargs)
        return call(invocation) if patches.active else invocation.perform()

    async def async_wrapper(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        invocation = Invocation(self, name, function, args, kwargs)
        return await (acall(invocation) if patches.active else invocation.perform())

    is_async = any(map(inspect.iscoroutinefunction, (function, getattr(found, "__func__", found))))
    chosen = wraps(function)(async_wrapper if is_async else wrapper)
    _wrappers.add(chosen)
    patches.on_undo(lambda: _wrappers.discard(chosen))
    patches.replace(cls, name, chosen if function is found else _OnInstances(chosen, found))


@dataclass(frozen=True)
class _OnInstances:
    """A static or class method that is hooked when called on an instance, but not on the class."""

    hooked: Function
    original: Any

    def __get__(self, instance: Any, cls: type | None = None) -> Any:
        if instance is not None:
            return MethodType(self.hooked, instance)
        original = self.original
        return original.__get__(None, cls) if hasattr(original, "__get__") else original


def _as_method(found: Any) -> Function:
    """Convert a static method or another callable into a function that takes `self`."""

    def bound(self: Any) -> Any:
        return found.__get__(self, type(self)) if hasattr(found, "__get__") else found

    @wraps(getattr(found, "__func__", found))
    def method(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return bound(self)(*args, **kwargs)

    if isinstance(found, staticmethod):
        signature = annotated_signature(found.__func__)
        first = inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)
        parameters = [first, *signature.parameters.values()]
        vars(method)["__signature__"] = signature.replace(parameters=parameters)
    return method


def overridden(cls: type, base: type, names: Iterable[str]) -> list[str]:
    lookup = inspect.getattr_static
    return [name for name in names if lookup(cls, name, None) is not lookup(base, name, None)]


def with_async(*names: str) -> tuple[str, ...]:
    """Return `names` and their async versions: `aget` for `get`, and `_arun` for `_run`."""
    return (*names, *(f"_a{name[1:]}" if name[0] == "_" else f"a{name}" for name in names))
