"""Hooks a method in a base class and in all its subclasses, any of which may override it."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Collection
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from typing import Any

import wrapt

from playhead.boundary.patches import Patches
from playhead.boundary.scope import NULL_SCOPE, Call
from playhead.boundary.seam import across, cross
from playhead.integrations.base.compatibility import T, try_describe
from playhead.integrations.base.context_vars import set_within
from playhead.integrations.base.user_code import WRAPT_PROXIES, user_function

Describe = Callable[[Any, tuple[Any, ...], dict[str, Any]], Call | None]
"""Builds the `Call` for a method's `(self, args, kwargs)`, or returns None for no node."""


_within: ContextVar[object] = ContextVar("playhead.within", default=NULL_SCOPE)


def describe_outermost(
    patches: Patches, owner: object, describe: Callable[..., T], *args: Any
) -> T | None:
    """Return `try_describe(...)`, or None if nested in a recorded call on the same `owner`."""
    # So `super()`, or one hooked method calling another, does not make a second node.
    return None if _within.get() is owner else try_describe(patches, describe, *args)


def cross_once(owner: object, call: Call, perform: Callable[[], Any]) -> Any:
    """Record or replay a method call on `owner`. Its nested calls on `owner` make no nodes."""
    with set_within(_within, owner):
        return cross(call, perform)


async def across_once(owner: object, call: Call, perform: Callable[[], Awaitable[Any]]) -> Any:
    with set_within(_within, owner):
        return await across(call, perform)


class Family:
    """Hooks the named methods in `base` and in its subclasses, including those defined later.

    Methods for which `skip(cls, name)` is true are left alone. `tracer` names a tracing package
    that wraps the same methods. The hook goes inside its wrappers, so that it still traces stubbed
    calls. The hooks are `wrapt` proxies, because frameworks inspect a method's code and source.
    """

    def __init__(
        self,
        patches: Patches,
        base: Any,
        names: Collection[str],
        describe: Describe,
        *,
        skip: Callable[[type, str], bool] = lambda owner, name: False,
        tracer: str | None = None,
    ) -> None:
        self._patches, self._names, self._describe = patches, names, describe
        self._skip, self._tracer = skip, tracer
        self.hook_class(base)
        for_each_subclass(patches, base, self.hook_class)

    def hook_class(self, cls: type) -> None:
        """Hook the methods of `cls` that are not hooked yet."""
        try:
            if self._patches.active:
                for name in self._names:
                    self._hook_method(cls, name)
        except Exception as error:
            self._patches.incompatible(error)

    def _hook_method(self, cls: type, name: str) -> None:
        owner = next((each for each in cls.__mro__ if name in vars(each)), None)
        if owner is None or self._skip(owner, name):
            return
        method = vars(owner)[name]
        if getattr(method, "__isabstractmethod__", False) or self._is_hooked(method):
            return
        hook = self._call_async if inspect.iscoroutinefunction(method) else self._call
        if isinstance(method, WRAPT_PROXIES) and self._is_traced(method):
            hooked = wrapt.FunctionWrapper(method.__wrapped__, hook)
            self._patches.replace(cls, name, wrapt.FunctionWrapper(hooked, method._self_wrapper))
        else:
            self._patches.replace(cls, name, wrapt.FunctionWrapper(method, hook))

    def _is_traced(self, method: Any) -> bool:
        module = getattr(method._self_wrapper, "__module__", None) or ""
        return module.partition(".")[0] == self._tracer

    def _is_hooked(self, method: Any) -> bool:
        while isinstance(method, WRAPT_PROXIES):
            if getattr(method._self_wrapper, "__self__", None) is self:
                return True
            method = method.__wrapped__
        return False

    def _as_call(self, method: Any, owner: Any, args: Any, kwargs: Any) -> Call | None:
        """Build the `Call`. A tool's or retrieval's `body` defaults to `method`, if user code."""
        call = self._describe(owner, args, kwargs)
        if call is None or call.body is not None or call.kind not in ("tool", "retrieval"):
            return call
        return replace(call, body=user_function(method))

    def _call(self, method: Any, owner: Any, args: Any, kwargs: Any) -> Any:
        call = describe_outermost(self._patches, owner, self._as_call, method, owner, args, kwargs)
        perform = partial(method, *args, **kwargs)
        return perform() if call is None else cross_once(owner, call, perform)

    async def _call_async(self, method: Any, owner: Any, args: Any, kwargs: Any) -> Any:
        call = describe_outermost(self._patches, owner, self._as_call, method, owner, args, kwargs)
        perform = partial(method, *args, **kwargs)
        return await (perform() if call is None else across_once(owner, call, perform))


def subclasses(base: type) -> list[type]:
    """Return the existing subclasses of `base`, at any depth, in breadth-first order."""
    found: list[type] = type.__subclasses__(base)
    for cls in found:
        found.extend(type.__subclasses__(cls))
    return found


def for_each_subclass(patches: Patches, base: Any, visit: Callable[[type], None]) -> None:
    """Call `visit` with each existing subclass of `base`, and with each one defined later."""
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
