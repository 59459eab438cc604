"""Generators at the boundary: each item passes straight through, or comes from a stub."""

from __future__ import annotations

import sys
from collections.abc import AsyncGenerator, Awaitable, Generator
from types import GeneratorType
from typing import Any

from playhead.boundary.cancellation import cancelled
from playhead.boundary.scope import Event, Passage, Scope, Stub, Thrown, current, inside
from playhead.boundary.turns import advance, advance_async, await_turn, end, end_async, wait_turn


class Reader:
    """Ends a stream's node when the last reference to this goes.

    A generator that never starts runs no `finally`, but it does let go of its arguments.
    """

    __slots__ = ("crossing",)

    def __init__(self, crossing: Passage) -> None:
        self.crossing = crossing

    def __del__(self) -> None:
        if not sys.is_finalizing():
            self.crossing.closed()


def observed(crossing: Passage, inner: Any) -> Any:
    """A generator of the same kind as `inner` that reports what passes through it."""
    outer: Any
    if type(inner) is GeneratorType:
        crossing.reshape("generator")
        outer = _observe(Reader(crossing), inner)
    else:
        crossing.reshape("async_generator")
        outer = _observe_async(Reader(crossing), inner)
    outer.__name__, outer.__qualname__ = inner.__name__, inner.__qualname__
    return outer


def stubbed(crossing: Passage, stub: Stub, name: str) -> Any:
    serve: Any = _serve if stub.shape == "generator" else _serve_async
    outer = serve(Reader(crossing), stub)
    outer.__name__ = outer.__qualname__ = name
    return outer


def is_unstarted(generator: Any) -> bool:
    """Whether an async generator has yet to run. Python 3.11 has no public way to ask."""
    frame = generator.ag_frame
    if frame is None or generator.ag_running:
        return False
    if sys.version_info >= (3, 12):
        return not generator.ag_suspended
    import dis

    return bool(frame.f_code.co_code[frame.f_lasti] == dis.opmap["RETURN_GENERATOR"])


class _Body:
    """Keeps a generator's scope from leaking to its caller across a `yield`."""

    __slots__ = ("_inside", "_scope")

    def __init__(self, scope: Scope) -> None:
        self._scope: Scope | None = scope

    def __enter__(self) -> None:
        self._inside = inside(self._scope)
        self._inside.__enter__()

    def __exit__(self, *_: object) -> None:
        self._scope = current.get()
        self._inside.__exit__()


def _observe(reader: Reader, inner: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
    crossing, body = reader.crossing, _Body(reader.crossing)
    sent: Any = None
    while True:
        try:
            with body:
                item = inner.throw(sent.error) if type(sent) is Thrown else inner.send(sent)
        except StopIteration as stop:
            result = stop.value
            break
        except BaseException as error:
            end(crossing, error=error)
            raise
        wait_turn(crossing, crossing.turn(Event.CHUNK))
        crossing.chunk(item)
        try:
            sent = yield item
        except GeneratorExit:
            try:
                with body:
                    inner.close()
            finally:
                crossing.closed()
            raise
        except BaseException as error:
            sent = Thrown(error)
        if sent is not None:
            crossing.sent(sent)
    end(crossing, result)
    return result


async def _observe_async(
    reader: Reader, inner: AsyncGenerator[Any, Any]
) -> AsyncGenerator[Any, Any]:
    crossing, body = reader.crossing, _Body(reader.crossing)
    step = _first_step(inner)
    while True:
        try:
            with body:
                item = await step
            await await_turn(crossing, crossing.turn(Event.CHUNK))
        except StopAsyncIteration:
            break
        except BaseException as error:
            await end_async(crossing, error=error)
            raise
        crossing.chunk(item)
        try:
            sent = yield item
        except GeneratorExit:
            try:
                with body:
                    await inner.aclose()
            finally:
                crossing.closed()
            raise
        except BaseException as error:
            if isinstance(error, cancelled()):
                crossing.closed()  # A loop that shuts down may end a dropped generator this way.
            sent = Thrown(error)
        if sent is not None:
            crossing.sent(sent)
        step = inner.athrow(sent.error) if type(sent) is Thrown else inner.asend(sent)
    await end_async(crossing)


def _first_step(inner: AsyncGenerator[Any, Any]) -> Awaitable[Any]:
    # The loop closes each generator that it knows of when it shuts down. It must know only the
    # outer one, or the two would be closed at once.
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(None, lambda _: None)
    try:
        return inner.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)


def _serve(reader: Reader, stub: Stub) -> Generator[Any, Any, Any]:
    sent: Any = None
    while True:
        more, value = advance(reader.crossing, stub, sent)
        if not more:
            return value
        try:
            sent = yield value
        except GeneratorExit:
            reader.crossing.closed()
            raise
        except BaseException as error:
            sent = Thrown(error)


async def _serve_async(reader: Reader, stub: Stub) -> AsyncGenerator[Any, Any]:
    sent: Any = None
    while True:
        more, value = await advance_async(reader.crossing, stub, sent)
        if not more:
            return
        try:
            sent = yield value
        except (GeneratorExit, cancelled()):
            reader.crossing.closed()
            raise
        except BaseException as error:
            sent = Thrown(error)
