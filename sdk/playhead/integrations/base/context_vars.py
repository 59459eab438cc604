"""Sets a context variable for the length of a `with` block."""

from contextvars import ContextVar
from typing import Any


class set_within:
    """A context manager that sets `variable` to `value`, and restores it on exit."""

    def __init__(self, variable: ContextVar[Any], value: object) -> None:
        self._variable, self._value = variable, value

    def __enter__(self) -> None:
        self._token = self._variable.set(self._value)

    def __exit__(self, *_: object) -> None:
        try:
            self._variable.reset(self._token)
        except ValueError:
            pass  # The garbage collector closes an unfinished coroutine in another context.
