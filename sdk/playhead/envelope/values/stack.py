"""Room to recurse, however deep the caller already is."""

import _thread
from collections.abc import Callable
from typing import TypeVar

A = TypeVar("A")
R = TypeVar("R")


def with_headroom(walk: Callable[[A], R], argument: A) -> R:
    """Call `walk`, and call it again on an empty stack if this one runs out.

    Cutting the walk short instead would make a digest depend on who asked for it.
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

    # `threading` needs several frames of its own, and the recursion limit is not ours to raise.
    done.acquire()
    _thread.start_new_thread(run, ())
    done.acquire()
    if errors:
        raise errors.pop()
    return results[0]
