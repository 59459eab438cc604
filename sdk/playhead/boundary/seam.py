"""The one seam: every recorded or replayed call goes through `cross` or `across`."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Awaitable, Callable
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Any

from playhead.boundary import generators
from playhead.boundary.cancellation import cancelled
from playhead.boundary.opt_out import Off
from playhead.boundary.scope import Call, CallScope, Event, Process, carried, inside
from playhead.boundary.waits import advance, advance_async, await_turn, end, end_async, wait_turn
from playhead.envelope.node import GENERATOR_SHAPES


def is_wanted() -> bool:
    """Whether anything is listening. If not, an integration should stay out of the way."""
    scope = carried()
    if scope is None:
        return Process.scope is not None or bool(Process.watchers)
    return scope.listening


def enter(call: Call) -> CallScope | None:
    """Hand a call to whatever is active. None means that it simply passes."""
    scope = carried()
    if Process.watchers and (
        scope is None or (scope.listening and not (scope.offline or scope.node or scope.private))
    ):
        for watcher in Process.watchers:
            if (adopted := watcher(call)) is not None:
                return adopted
    scope = scope or Process.scope
    return None if scope is None else scope.enter(call)


def cross(call: Call, perform: Callable[[], Any]) -> Any:
    """Make a call, or get its recorded result."""
    call_scope = enter(call)
    if call_scope is None:
        return _passed(perform())
    start(call_scope)
    if (stub := call_scope.stub) is not None:
        if stub.shape in GENERATOR_SHAPES:
            return generators.stubbed(call_scope, stub, call.name)
        if stub.shape == "coroutine":
            return _stubbed_coroutine(_Unawaited(call_scope, None))
        return advance(call_scope, stub)[1]
    try:
        with inside(call_scope):
            result = perform()
    except BaseException as error:
        end(call_scope, error=error)
        raise
    if _is_fresh_generator(result):
        return generators.observed(call_scope, result)
    if type(result) is CoroutineType:
        # A plain function in front of an `async def`, as many decorators leave.
        call_scope.reshape("coroutine")
        return _named_like(result, _perform_async(call_scope, _Unawaited(call_scope, result)))
    end(call_scope, result)
    return result


async def across(call: Call, perform: Callable[[], Awaitable[Any]]) -> Any:
    """`cross`, for a call that is awaited."""
    call_scope = enter(call)
    if call_scope is None:
        return _passed(await perform())
    await start_async(call_scope)
    if (stub := call_scope.stub) is None:
        return await _perform_async(call_scope, perform)
    if stub.shape in GENERATOR_SHAPES:
        return generators.stubbed(call_scope, stub, call.name)
    return (await advance_async(call_scope, stub))[1]


def _passed(result: Any) -> Any:
    """A generator's body runs in its reader's scope, which may record what `off()` keeps out."""
    if _is_fresh_generator(result) and isinstance(scope := carried(), Off):
        return generators.observed(scope, result)
    return result


def start(call_scope: CallScope) -> None:
    wait_turn(call_scope, call_scope.turn(Event.START))
    call_scope.begin()


async def start_async(call_scope: CallScope) -> None:
    try:
        await await_turn(call_scope, call_scope.turn(Event.START))
    except cancelled() as error:
        call_scope.raised(error)
        raise
    call_scope.begin()


async def _perform_async(call_scope: CallScope, perform: Callable[[], Awaitable[Any]]) -> Any:
    try:
        with inside(call_scope):
            result = await perform()
    except BaseException as error:
        await end_async(call_scope, error=error)
        raise
    if _is_fresh_generator(result):
        return generators.observed(call_scope, result)
    await end_async(call_scope, result)
    return result


class _Unawaited:
    """Ends the node of a coroutine that is cancelled or dropped before its first step."""

    def __init__(self, call_scope: CallScope, coroutine: Any) -> None:
        self.call_scope, self._coroutine, self._started = call_scope, coroutine, False

    def __call__(self) -> Any:
        self._started = True
        return self._coroutine

    def __del__(self) -> None:
        if not (self._started or sys.is_finalizing()):
            self.call_scope.raised(GeneratorExit())
            if self._coroutine is not None:
                self._coroutine.close()  # The outer one has given any warning that is due.


async def _stubbed_coroutine(waiting: _Unawaited) -> Any:
    waiting()
    call_scope = waiting.call_scope
    assert call_scope.stub is not None
    return (await advance_async(call_scope, call_scope.stub))[1]


def _named_like(original: Any, wrapper: Any) -> Any:
    wrapper.__name__, wrapper.__qualname__ = original.__name__, original.__qualname__
    return wrapper


def _is_fresh_generator(value: Any) -> bool:
    if type(value) is GeneratorType:
        return inspect.getgeneratorstate(value) == inspect.GEN_CREATED
    return type(value) is AsyncGeneratorType and generators.is_unstarted(value)
