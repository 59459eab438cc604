"""The wrapper of a decorated generator function."""

from __future__ import annotations

from typing import Any

import wrapt


class GeneratorFunction(wrapt.FunctionWrapper):  # type: ignore[type-arg]
    """Still a generator function to `inspect`, yet able to act when it is called.

    A real generator function would run nothing before its first item is asked for, and by then
    the run that called it may have ended.
    """

    def __reduce_ex__(self, protocol: Any) -> Any:
        # Like any function, it is pickled and copied by name.
        return self.__qualname__

    def __copy__(self) -> Any:
        return self

    def __deepcopy__(self, memo: Any) -> Any:
        return self
