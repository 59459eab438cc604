"""Runs recursive functions safely, however deep the caller's stack already is."""

import _thread
from collections.abc import Callable
from typing import TypeVar

A = TypeVar("A")
R = TypeVar("R")


def with_headroom(walk: Callable[[A], R], argument: A) -> R:
    """Return `walk(argument)`, retrying on a new thread's empty stack after a `RecursionError`.

    Truncating the value instead would make a digest depend on the caller's stack depth.
    """
    try:
        return walk(argument)
    except RecursionError:
        return on_empty_stack(walk, argument)


def on_empty_stack(walk: Callable[[A], R], argument: A) -> R:
    results: list[R] = []
    errors: list[BaseException] = []
    done = _thread.allocate_lock()

    def run() -> None:
        try:
            results.append(walk(argument))
        except BaseException as error:
            errors.append(error)
        finally:
            done.release()

    # Not `threading`, which needs several frames. The recursion limit is the program's to set.
    done.acquire()
    _thread.start_new_thread(run, ())
    done.acquire()
    if errors:
        raise errors.pop()
    return results[0]
