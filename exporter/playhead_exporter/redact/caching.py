"""A cached property that takes no lock."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

_T = TypeVar("_T")


class Cached(Generic[_T]):
    """Python 3.11's has one lock for all instances, which a forked child can inherit held."""

    def __init__(self, make: Callable[[Any], _T]) -> None:
        self._make = make

    def __get__(self, instance: object, owner: type | None = None) -> _T:
        if instance is None:
            raise AttributeError(self._make.__name__)
        made = vars(instance)[self._make.__name__] = self._make(instance)
        return made
