"""Keeps Playhead from swallowing an exception that the program's signal handler raised."""

from __future__ import annotations

import signal
from typing import Any


def reraise_if_from_a_handler(error: BaseException) -> None:
    """Re-raise `error` if a signal handler raised it. Call this before swallowing an exception.

    A handler runs wherever the main thread happens to be. What it raises, such as a job's timeout,
    belongs to the program even if it interrupted Playhead's code.
    """
    if isinstance(error, RecursionError):
        return  # There is no stack left for the check.
    handlers = {_code_of(signal.getsignal(number)) for number in signal.valid_signals()}
    trace = error.__traceback__
    while trace is not None:
        if trace.tb_frame.f_code in handlers:
            raise error
        trace = trace.tb_next


def _code_of(handler: Any) -> object:
    handler = getattr(handler, "func", handler)  # A partial.
    is_an_object = callable(handler) and not hasattr(handler, "__code__")
    return getattr(handler.__call__ if is_an_object else handler, "__code__", None)
