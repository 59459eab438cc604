"""Runs one call through the current scope, which records it or serves its recorded answer.

Decorators and integrations call `cross`, or `across` for a call that is awaited. The steps are:

1. `enter` asks the scope for a node. If there is none, the call just runs.
2. `start` waits for the call's turn in a replay, and records its start.
3. If the node has a stub, `waits.advance` serves the answer. Otherwise the call runs with the node
   as the current scope, and `waits.end` reports its result or error.

Code that cannot wrap a call in one function, such as `Block`, takes these steps itself.
"""

from __future__ import annotations

import inspect
import sys
from collections.abc import Awaitable, Callable
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Any

from playhead.boundary import generators, waits
from playhead.boundary.opt_out import OffScope
from playhead.boundary.scope import Call, CallEvent, CallScope, ProcessState, inside, local_scope
from playhead.boundary.waits import await_turn, end, end_async, wait_turn
from playhead.envelope.node import GENERATOR_SHAPES


def is_listening() -> bool:
    """Return whether calls are being recorded or replayed. If not, skip building a `Call`."""
    scope = local_scope()
    if scope is None:
        return ProcessState.scope is not None or bool(ProcessState.watchers)
    return scope.listening


def enter(call: Call) -> CallScope | None:
    """Open a node for a call in the current scope. Return None if the call gets no node."""
    scope = local_scope()
    if ProcessState.watchers and (
        scope is None or (scope.listening and not (scope.offline or scope.node or scope.private))
    ):
        for watcher in ProcessState.watchers:
            if (adopted := watcher(call)) is not None:
                return adopted
    scope = scope or ProcessState.scope
    return None if scope is None else scope.enter(call)


def cross(call: Call, perform: Callable[[], Any]) -> Any:
    """Record `perform()` as a node and return its result, or return a stub's answer instead.

    If the result is a generator or a coroutine, it is wrapped, and the node ends when it does.
    """
    call_scope = enter(call)
    if call_scope is None:
        return _unrecorded(perform())
    start(call_scope)
    if (stub := call_scope.stub) is not None:
        if stub.shape in GENERATOR_SHAPES:
            return generators.from_stub(call_scope, stub, call.name)
        if stub.shape == "coroutine":
            return _stubbed_coroutine(_Unawaited(call_scope, None))
        return waits.advance(call_scope, stub)[1]
    try:
        with inside(call_scope):
            result = perform()
    except BaseException as error:
        end(call_scope, error=error)
        raise
    if _is_fresh_generator(result):
        return generators.observe(call_scope, result)
    if type(result) is CoroutineType:
        # A plain function in front of an `async def`, as many decorators leave.
        call_scope.reshape("coroutine")
        outer: Any = _perform_async(call_scope, _Unawaited(call_scope, result))
        outer.__name__, outer.__qualname__ = result.__name__, result.__qualname__
        return outer
    end(call_scope, result)
    return result


async def across(call: Call, perform: Callable[[], Awaitable[Any]]) -> Any:
    """Like `cross`, for an awaited call. Do not rename it: it appears in recorded lane names."""
    call_scope = enter(call)
    if call_scope is None:
        return _unrecorded(await perform())
    await start_async(call_scope)
    if (stub := call_scope.stub) is None:
        return await _perform_async(call_scope, perform)
    if stub.shape in GENERATOR_SHAPES:
        return generators.from_stub(call_scope, stub, call.name)
    return (await waits.advance_async(call_scope, stub))[1]


def _unrecorded(result: Any) -> Any:
    """Return an unrecorded call's result. Inside `off()`, wrap a generator to stay unrecorded.

    The generator's body would otherwise run in the scope of whoever iterates it, and be recorded.
    """
    if _is_fresh_generator(result) and isinstance(scope := local_scope(), OffScope):
        return generators.observe(scope, result)
    return result


def start(call_scope: CallScope) -> None:
    """Wait for the call's turn, then record its start."""
    if call_scope.offline:
        wait_turn(call_scope, call_scope.turn(CallEvent.START))
    call_scope.begin()


async def start_async(call_scope: CallScope) -> None:
    try:
        await await_turn(call_scope, call_scope.turn(CallEvent.START))
    except waits.cancelled() as error:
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
        return generators.observe(call_scope, result)
    await end_async(call_scope, result)
    return result


class _Unawaited:
    """Ends the node of a coroutine that is cancelled or dropped before it begins to run."""

    def __init__(self, call_scope: CallScope, coroutine: Any) -> None:
        self.call_scope, self._coroutine, self._started = call_scope, coroutine, False

    def __call__(self) -> Any:
        self._started = True
        return self._coroutine

    def __del__(self) -> None:
        if not (self._started or sys.is_finalizing()):
            self.call_scope.raised(GeneratorExit())
            if self._coroutine is not None:
                self._coroutine.close()  # The outer one has given any "never awaited" warning.


async def _stubbed_coroutine(waiting: _Unawaited) -> Any:
    waiting()
    call_scope = waiting.call_scope
    assert call_scope.stub is not None
    return (await waits.advance_async(call_scope, call_scope.stub))[1]


def _is_fresh_generator(value: Any) -> bool:
    if type(value) is GeneratorType:
        return inspect.getgeneratorstate(value) == inspect.GEN_CREATED
    return type(value) is AsyncGeneratorType and generators.is_unstarted(value)
