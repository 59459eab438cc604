"""Wraps generators, to report each item to the call's scope or to serve it from a stub."""

from __future__ import annotations

import sys
from collections.abc import AsyncGenerator, Awaitable, Generator
from types import GeneratorType
from typing import Any

from playhead.boundary import waits
from playhead.boundary.scope import CallEvent, CallObserver, Stub, Thrown, current, inside
from playhead.boundary.waits import await_turn, end, end_async, wait_turn


class _NodeCloser:
    """Ends a generator's node when the generator is garbage-collected.

    The wrapping generator takes this object as an argument: a generator that never starts runs no
    `finally` block, but it does release its arguments.
    """

    __slots__ = ("call_scope",)

    def __init__(self, call_scope: CallObserver) -> None:
        self.call_scope = call_scope

    def __del__(self) -> None:
        if not sys.is_finalizing():
            self.call_scope.closed()


def observe(call_scope: CallObserver, inner: Any) -> Any:
    """Wrap a sync or async generator, so that its items and its end go to `call_scope`."""
    is_sync = type(inner) is GeneratorType
    call_scope.reshape("generator" if is_sync else "async_generator")
    outer: Any = (_observe if is_sync else _observe_async)(_NodeCloser(call_scope), inner)
    outer.__name__, outer.__qualname__ = inner.__name__, inner.__qualname__
    return outer


def from_stub(call_scope: CallObserver, stub: Stub, name: str) -> Any:
    """Return a sync or async generator that yields the stub's recorded items."""
    serve: Any = _serve if stub.shape == "generator" else _serve_async
    outer = serve(_NodeCloser(call_scope), stub)
    outer.__name__ = outer.__qualname__ = name
    return outer


def is_unstarted(generator: Any) -> bool:
    """Return whether an async generator has yet to start. Python 3.11 has no public API for it."""
    frame = generator.ag_frame
    if frame is None or generator.ag_running:
        return False
    if sys.version_info >= (3, 12):
        return not generator.ag_suspended
    import dis

    return bool(frame.f_code.co_code[frame.f_lasti] == dis.opmap["RETURN_GENERATOR"])


class _BodyScope(inside):
    """Makes a generator's scope current only while its body runs, and not between its items."""

    __slots__ = ()

    def __exit__(self, *_: object) -> None:
        self._scope = current.get()  # The body resumes in the scope in which it paused.
        super().__exit__()


def _observe(closer: _NodeCloser, inner: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
    call_scope, body = closer.call_scope, _BodyScope(closer.call_scope)
    sent: Any = None
    while True:
        try:
            with body:
                item = inner.throw(sent.error) if type(sent) is Thrown else inner.send(sent)
        except StopIteration as stop:
            result = stop.value
            break
        except BaseException as error:
            end(call_scope, error=error)
            raise
        wait_turn(call_scope, call_scope.turn(CallEvent.CHUNK))
        call_scope.chunk(item)
        try:
            sent = yield item
        except GeneratorExit:
            try:
                with body:
                    inner.close()
            finally:
                call_scope.closed()
            raise
        except BaseException as error:
            sent = Thrown(error)
        if sent is not None:
            call_scope.sent(sent)
    end(call_scope, result)
    return result


async def _observe_async(
    closer: _NodeCloser, inner: AsyncGenerator[Any, Any]
) -> AsyncGenerator[Any, Any]:
    call_scope, body = closer.call_scope, _BodyScope(closer.call_scope)
    step = _first_step(inner)
    while True:
        try:
            with body:
                item = await step
            await await_turn(call_scope, call_scope.turn(CallEvent.CHUNK))
        except StopAsyncIteration:
            break
        except BaseException as error:
            await end_async(call_scope, error=error)
            raise
        call_scope.chunk(item)
        try:
            sent = yield item
        except GeneratorExit:
            try:
                with body:
                    await inner.aclose()
            finally:
                call_scope.closed()
            raise
        except BaseException as error:
            if isinstance(error, waits.cancelled()):
                call_scope.closed()  # A loop that shuts down may end a dropped generator this way.
            sent = Thrown(error)
        if sent is not None:
            call_scope.sent(sent)
        step = inner.athrow(sent.error) if type(sent) is Thrown else inner.asend(sent)
    await end_async(call_scope)


def _first_step(inner: AsyncGenerator[Any, Any]) -> Awaitable[Any]:
    # At shutdown the event loop closes every async generator that its hooks have seen. Hide the
    # inner one from them, or both generators would be closed concurrently.
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(None, lambda _: None)
    try:
        return inner.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)


def _serve(closer: _NodeCloser, stub: Stub) -> Generator[Any, Any, Any]:
    sent: Any = None
    while True:
        more, value = waits.advance(closer.call_scope, stub, sent)
        if not more:
            return value
        try:
            sent = yield value
        except GeneratorExit:
            closer.call_scope.closed()
            raise
        except BaseException as error:
            sent = Thrown(error)


async def _serve_async(closer: _NodeCloser, stub: Stub) -> AsyncGenerator[Any, Any]:
    sent: Any = None
    while True:
        more, value = await waits.advance_async(closer.call_scope, stub, sent)
        if not more:
            return
        try:
            sent = yield value
        except (GeneratorExit, waits.cancelled()):
            closer.call_scope.closed()
            raise
        except BaseException as error:
            sent = Thrown(error)
