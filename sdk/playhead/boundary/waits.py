"""Waiting at the boundary. These are the few lines that sync and async code do not share."""

from __future__ import annotations

import contextlib
from typing import Any

from playhead.boundary.cancellation import cancelled
from playhead.boundary.scope import CallObserver, Event, Stub, Unwind, Waitable

_MAX_CANCELLATIONS = 8


def _is_abrupt(error: BaseException) -> bool:
    """After these there is nothing to wait for, and in a generator or coroutine no way to."""
    return isinstance(error, (cancelled(), GeneratorExit, KeyboardInterrupt, Unwind))


def wait_turn(call_scope: CallObserver, turn: Waitable | None) -> None:
    if turn is None:
        return
    try:
        turn.wait()
    except BaseException as error:
        call_scope.raised(error)
        raise


async def await_turn(call_scope: CallObserver, turn: Waitable | None) -> None:
    """Wait in a task. What a cancellation means for the node is left to the caller."""
    if turn is None:
        return
    try:
        await turn.await_()
    except cancelled():
        raise
    except BaseException as error:
        call_scope.raised(error)
        raise


def end(
    call_scope: CallObserver, result: object = None, error: BaseException | None = None
) -> None:
    """End a node that was performed."""
    abrupt = error is not None and _is_abrupt(error)
    if not abrupt:
        wait_turn(call_scope, call_scope.turn(Event.END))
    afterwards = call_scope.returned(result) if error is None else call_scope.raised(error)
    if afterwards is not None and not abrupt:
        afterwards.wait()


async def end_async(
    call_scope: CallObserver, result: object = None, error: BaseException | None = None
) -> None:
    if error is not None and _is_abrupt(error):
        call_scope.raised(error)
        return
    try:
        await await_turn(call_scope, call_scope.turn(Event.END))
    except cancelled() as cancellation:
        call_scope.raised(cancellation)
        raise
    afterwards = call_scope.returned(result) if error is None else call_scope.raised(error)
    if afterwards is not None:
        try:
            await afterwards.await_()
        except cancelled() as cancellation:
            # Without Playhead the result would have been in the caller's hands by now.
            _postpone(cancellation)


def advance(call_scope: CallObserver, stub: Stub, sent: object = None) -> tuple[bool, Any]:
    """Take a stub's next event when its turn comes."""
    wait_turn(call_scope, stub.turn())
    return stub.advance(sent)


async def advance_async(
    call_scope: CallObserver, stub: Stub, sent: object = None, *, resumable: bool = False
) -> tuple[bool, Any]:
    """A `resumable` stream can be read again after a cancelled read."""
    early: BaseException | None = None
    while True:
        try:
            await await_turn(call_scope, stub.turn())
        except cancelled() as error:
            if resumable:
                raise
            if stub.absorbs_cancel():
                continue
            # In the recording the answer won a close race with this cancellation.
            if not stub.is_about_to_end():
                await _unwind(stub)
                call_scope.raised(error)
                raise
            early = error
        else:
            if early is not None:
                _postpone(early)
            return stub.advance(sent)


async def _unwind(stub: Stub) -> None:
    for _ in range(_MAX_CANCELLATIONS):  # A cancel scope asks again on every turn.
        with contextlib.suppress(cancelled()):
            if (turn := stub.unwinding()) is not None:
                await turn.await_()
            return


def _postpone(cancellation: BaseException) -> None:
    """Cancel this task again at its next wait, unless the request has been withdrawn by then."""
    import asyncio

    task = asyncio.current_task()
    assert task is not None
    requests = task.cancelling()

    def again() -> None:
        if not task.done() and task.cancelling() >= max(requests, 1):
            task.uncancel()
            task.cancel(*cancellation.args[:1])

    task.get_loop().call_soon(again)
