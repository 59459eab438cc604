"""The one seam: every recorded or replayed call goes through `cross` or `across`."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Any

from playhead.boundary import generators
from playhead.boundary.scope import Call, Crossing, Event, Process, current, inside
from playhead.boundary.turns import advance, advance_async, await_turn, end, end_async, wait_turn
from playhead.envelope.node import GENERATOR_SHAPES


def is_wanted() -> bool:
    """Whether anything is listening. If not, an integration should stay out of the way."""
    scope = current.get()
    if scope is None:
        return Process.scope is not None or bool(Process.watchers)
    return scope.listening


def enter(call: Call) -> Crossing | None:
    """Hand a call to whatever is active. None means that it simply passes."""
    scope = current.get()
    if scope is None:
        for watcher in Process.watchers:
            watcher(call)
        scope = Process.scope
    return None if scope is None else scope.enter(call)


def cross(call: Call, perform: Callable[[], Any]) -> Any:
    """Make a call, or get its recorded result."""
    crossing = enter(call)
    if crossing is None:
        return perform()
    start(crossing)
    if (stub := crossing.stub) is not None:
        if stub.shape in GENERATOR_SHAPES:
            return generators.stubbed(crossing, stub, call.name)
        if stub.shape == "coroutine":
            return _stubbed_coroutine(crossing)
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
        return _named_like(result, _perform_async(crossing, lambda: result))
    end(crossing, result)
    return result


async def across(call: Call, perform: Callable[[], Awaitable[Any]]) -> Any:
    """`cross`, for a call that is awaited."""
    crossing = enter(call)
    if crossing is None:
        return await perform()
    await start_async(crossing)
    if (stub := crossing.stub) is None:
        return await _perform_async(crossing, perform)
    if stub.shape in GENERATOR_SHAPES:
        return generators.stubbed(crossing, stub, call.name)
    return (await advance_async(crossing, stub))[1]


def start(crossing: Crossing) -> None:
    wait_turn(crossing, crossing.turn(Event.START))
    crossing.begin()


async def start_async(crossing: Crossing) -> None:
    try:
        await await_turn(crossing, crossing.turn(Event.START))
    except asyncio.CancelledError as error:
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


async def _stubbed_coroutine(crossing: Crossing) -> Any:
    assert crossing.stub is not None
    return (await advance_async(crossing, crossing.stub))[1]


def _named_like(original: Any, wrapper: Any) -> Any:
    wrapper.__name__, wrapper.__qualname__ = original.__name__, original.__qualname__
    return wrapper


def _is_fresh_generator(value: Any) -> bool:
    if type(value) is GeneratorType:
        return inspect.getgeneratorstate(value) == inspect.GEN_CREATED
    return type(value) is AsyncGeneratorType and generators.is_unstarted(value)
