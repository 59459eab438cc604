"""Waits for a call's turn in a replay's recorded order, then ends the call or advances its stub.

Each function has a sync and an async form. Only the async one has to handle cancellation.
"""

from __future__ import annotations

import contextlib
import sys
from typing import Any

from playhead.boundary.scope import CallEvent, CallObserver, Stub, Unwind, Waitable

_MAX_CANCELLATIONS = 8


class _NeverRaised(BaseException):
    pass


def cancelled() -> type[BaseException]:
    """Return `asyncio.CancelledError`, or a class that is never raised if asyncio is not loaded."""
    return getattr(sys.modules.get("asyncio.exceptions"), "CancelledError", _NeverRaised)


def _is_abrupt(error: BaseException) -> bool:
    """Return whether an error, such as a cancellation, ends a call without waiting for its turn."""
    return isinstance(error, (cancelled(), GeneratorExit, KeyboardInterrupt, Unwind))


def wait_turn(call_scope: CallObserver, turn: Waitable | None) -> None:
    """Block until `turn` comes. If the wait raises, end the node with that error."""
    if turn is None:
        return
    try:
        turn.wait()
    except BaseException as error:
        call_scope.raised(error)
        raise


async def await_turn(call_scope: CallObserver, turn: Waitable | None) -> None:
    """Like `wait_turn`, in a task. A cancellation is re-raised without ending the node."""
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
    """End the node of a call that really ran, with its result or error, when its turn comes."""
    abrupt = error is not None and _is_abrupt(error)
    if call_scope.offline and not abrupt:
        wait_turn(call_scope, call_scope.turn(CallEvent.END))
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
        if call_scope.offline:
            await await_turn(call_scope, call_scope.turn(CallEvent.END))
    except cancelled() as cancellation:
        call_scope.raised(cancellation)
        raise
    afterwards = call_scope.returned(result) if error is None else call_scope.raised(error)
    if afterwards is not None:
        try:
            await afterwards.await_()
        except cancelled() as cancellation:
            # Without Playhead the caller would already have its result, so deliver that first.
            _postpone_cancellation(cancellation)


def advance(call_scope: CallObserver, stub: Stub, sent: object = None) -> tuple[bool, Any]:
    """Wait for the stub's turn, then return `(True, chunk)` or `(False, result)`."""
    wait_turn(call_scope, stub.turn())
    return stub.advance(sent)


async def advance_async(
    call_scope: CallObserver, stub: Stub, sent: object = None, *, resumable: bool = False
) -> tuple[bool, Any]:
    """Like `advance`, in a task. With `resumable`, a cancelled read leaves the node open."""
    early: BaseException | None = None
    while True:
        try:
            await await_turn(call_scope, stub.turn())
        except cancelled() as error:
            if resumable:
                raise
            if stub.absorbs_cancel():
                continue
            # If the stub is about to end, its answer narrowly beat this cancellation when recorded.
            if not stub.is_about_to_end():
                await _unwind(stub)
                call_scope.raised(error)
                raise
            early = error
        else:
            if early is not None:
                _postpone_cancellation(early)
            return stub.advance(sent)


async def _unwind(stub: Stub) -> None:
    for _ in range(_MAX_CANCELLATIONS):  # An anyio cancel scope cancels again on each iteration.
        with contextlib.suppress(cancelled()):
            if (turn := stub.unwinding()) is not None:
                await turn.await_()
            return


def _postpone_cancellation(cancellation: BaseException) -> None:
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
