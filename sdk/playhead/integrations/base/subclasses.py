"""Hooks methods in a whole family of classes, since any subclass may override them."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Collection
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from typing import Any

import wrapt

from playhead.boundary.patches import Patches
from playhead.boundary.scope import NOTHING, Call
from playhead.boundary.seam import across, cross
from playhead.integrations.base.compatibility import if_wanted
from playhead.integrations.base.user_code import own_function

Describe = Callable[[Any, tuple[Any, ...], dict[str, Any]], Call | None]
"""Is given the object, and the arguments of its method."""

_WRAPT = (wrapt.FunctionWrapper, wrapt.BoundFunctionWrapper)

_within: ContextVar[object] = ContextVar("playhead.within", default=NOTHING)


def described(patches: Patches, owner: object, describe: Callable[[], Call | None]) -> Call | None:
    """None inside the object's own node: `super()`, or one method calling another, is one call."""
    return None if _within.get() is owner else if_wanted(patches, describe)


def cross_once(owner: object, call: Call, perform: Callable[[], Any]) -> Any:
    token = _within.set(owner)
    try:
        return cross(call, perform)
    finally:
        _within.reset(token)


async def across_once(owner: object, call: Call, perform: Callable[[], Awaitable[Any]]) -> Any:
    token = _within.set(owner)
    try:
        return await across(call, perform)
    finally:
        try:
            _within.reset(token)
        except ValueError:
            pass  # A coroutine that is collected unfinished is closed in another context.


class Family:
    """Sends the named methods of `base` and of its subclasses, now and later, across the boundary.

    The wrappers are proxies, because frameworks read a method's code and source.
    """

    def __init__(
        self,
        patches: Patches,
        base: Any,
        names: Collection[str],
        describe: Describe,
        *,
        passing: Callable[[type, str], bool] = lambda owner, name: False,
        tracer: str | None = None,
    ) -> None:
        """`passing` picks methods that only hand the call on.

        The hook goes below any wrapper from the package `tracer`, which so still sees a stub.
        """
        self._patches, self._names, self._describe = patches, names, describe
        self._passing, self._tracer = passing, tracer
        self.cover(base)
        for_each_subclass(patches, base, self.cover)

    def cover(self, cls: type) -> None:
        """Hook what is not yet hooked in this class."""
        try:
            if self._patches.active:
                for name in self._names:
                    self._cover(cls, name)
        except Exception as error:
            self._patches.incompatible(error)

    def _cover(self, cls: type, name: str) -> None:
        owner = next((each for each in cls.__mro__ if name in vars(each)), None)
        if owner is None or self._passing(owner, name):
            return
        method = vars(owner)[name]
        if getattr(method, "__isabstractmethod__", False) or self._is_hooked(method):
            return
        hook = self._call_async if inspect.iscoroutinefunction(method) else self._call
        if isinstance(method, _WRAPT) and self._is_traced(method):
            hooked = wrapt.FunctionWrapper(method.__wrapped__, hook)
            self._patches.replace(cls, name, wrapt.FunctionWrapper(hooked, method._self_wrapper))
        else:
            self._patches.replace(cls, name, wrapt.FunctionWrapper(method, hook))

    def _is_traced(self, method: Any) -> bool:
        module = getattr(method._self_wrapper, "__module__", None) or ""
        return module.partition(".")[0] == self._tracer

    def _is_hooked(self, method: Any) -> bool:
        while isinstance(method, _WRAPT):
            if getattr(method._self_wrapper, "__self__", None) is self:
                return True
            method = method.__wrapped__
        return False

    def _as_call(self, method: Any, instance: Any, args: Any, kwargs: Any) -> Call | None:
        """Unless the description names a tool's or a retriever's body, it is this method."""
        call = self._describe(instance, args, kwargs)
        if call is None or call.body is not None or call.kind not in ("tool", "retrieval"):
            return call
        return replace(call, body=own_function(method))

    def _call(self, method: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        call = described(
            self._patches, instance, partial(self._as_call, method, instance, args, kwargs)
        )
        if call is None:
            return method(*args, **kwargs)
        return cross_once(instance, call, partial(method, *args, **kwargs))

    async def _call_async(self, method: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        call = described(
            self._patches, instance, partial(self._as_call, method, instance, args, kwargs)
        )
        if call is None:
            return await method(*args, **kwargs)
        return await across_once(instance, call, partial(method, *args, **kwargs))


def subclasses(base: type) -> list[type]:
    """Those that there are now, at any depth, the nearest first."""
    found: list[type] = type.__subclasses__(base)
    for cls in found:
        found.extend(type.__subclasses__(cls))
    return found


def for_each_subclass(patches: Patches, base: Any, visit: Callable[[type], None]) -> None:
    """Visit the subclasses that there are, and each one that is defined later."""
    own = vars(base).get("__init_subclass__")

    def __init_subclass__(cls: Any, /, **kwargs: Any) -> None:
        if own is None:
            super(base, cls).__init_subclass__(**kwargs)
        else:
            own.__get__(None, cls)(**kwargs)
        try:
            if patches.active:
                visit(cls)
        except Exception as error:
            patches.incompatible(error)

    patches.replace(base, "__init_subclass__", classmethod(__init_subclass__))
    for cls in subclasses(base):
        visit(cls)
