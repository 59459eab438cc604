"""The one seam: every recorded or replayed call goes through `cross` or `across`."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Awaitable, Callable
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Any

from playhead.boundary import generators
from playhead.boundary.cancellation import cancelled
from playhead.boundary.opting_out import Off
from playhead.boundary.scope import Call, Crossing, Event, Process, carried, inside
from playhead.boundary.turns import advance, advance_async, await_turn, end, end_async, wait_turn
from playhead.envelope.node import GENERATOR_SHAPES


def is_wanted() -> bool:
    """Whether anything is listening. If not, an integration should stay out of the way."""
    scope = carried()
    if scope is None:
        return Process.scope is not None or bool(Process.watchers)
    return scope.listening


def enter(call: Call) -> Crossing | None:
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
    crossing = enter(call)
    if crossing is None:
        return _passed(perform())
    start(crossing)
    if (stub := crossing.stub) is not None:
        if stub.shape in GENERATOR_SHAPES:
            return generators.stubbed(crossing, stub, call.name)
        if stub.shape == "coroutine":
            return _stubbed_coroutine(_Unawaited(crossing, None))
        return advance(crossing, stub)[1]
    try:
        with inside(crossing):
            result = perform()
    except BaseException as error:
        end(crossing, error=error)
        raise
    if _is_fresh_generator(result):
        return generators.observed(crossing, result)
    if type(result) is CoroutineType:
        # A plain function in front of an `async def`, as many decorators leave.
        crossing.reshape("coroutine")
        return _named_like(result, _perform_async(crossing, _Unawaited(crossing, result)))
    end(crossing, result)
    return result


async def across(call: Call, perform: Callable[[], Awaitable[Any]]) -> Any:
    """`cross`, for a call that is awaited."""
    crossing = enter(call)
    if crossing is None:
        return _passed(await perform())
    await start_async(crossing)
    if (stub := crossing.stub) is None:
        return await _perform_async(crossing, perform)
    if stub.shape in GENERATOR_SHAPES:
        return generators.stubbed(crossing, stub, call.name)
    return (await advance_async(crossing, stub))[1]


def _passed(result: Any) -> Any:
    """A generator's body runs in its reader's scope, which may record what `off()` keeps out."""
    if _is_fresh_generator(result) and isinstance(scope := carried(), Off):
        return generators.observed(scope, result)
    return result


def start(crossing: Crossing) -> None:
    wait_turn(crossing, crossing.turn(Event.START))
    crossing.begin()


async def start_async(crossing: Crossing) -> None:
    try:
        await await_turn(crossing, crossing.turn(Event.START))
    except cancelled() as error:
        crossing.raised(error)
        raise
    crossing.begin()


async def _perform_async(crossing: Crossing, perform: Callable[[], Awaitable[Any]]) -> Any:
    try:
        with inside(crossing):
            result = await perform()
    except BaseException as error:
        await end_async(crossing, error=error)
        raise
    if _is_fresh_generator(result):
        return generators.observed(crossing, result)
    await end_async(crossing, result)
    return result


class _Unawaited:
    """Ends the node of a coroutine that is cancelled or dropped before its first step."""

    def __init__(self, crossing: Crossing, coroutine: Any) -> None:
        self.crossing, self._coroutine, self._started = crossing, coroutine, False

    def __call__(self) -> Any:
        self._started = True
        return self._coroutine

    def __del__(self) -> None:
        if not (self._started or sys.is_finalizing()):
            self.crossing.raised(GeneratorExit())
            if self._coroutine is not None:
                self._coroutine.close()  # The outer one has given any warning that is due.


async def _stubbed_coroutine(waiting: _Unawaited) -> Any:
    waiting()
    crossing = waiting.crossing
    assert crossing.stub is not None
    return (await advance_async(crossing, crossing.stub))[1]


def _named_like(original: Any, wrapper: Any) -> Any:
    wrapper.__name__, wrapper.__qualname__ = original.__name__, original.__qualname__
    return wrapper


def _is_fresh_generator(value: Any) -> bool:
    if type(value) is GeneratorType:
        return inspect.getgeneratorstate(value) == inspect.GEN_CREATED
    return type(value) is AsyncGeneratorType and generators.is_unstarted(value)
