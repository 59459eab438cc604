"""Regular expressions that are compiled on first use."""

import re
from collections.abc import Callable
from typing import Any, Generic, TypeVar

_T = TypeVar("_T")


class CachedProperty(Generic[_T]):
    """A lock-free `cached_property`. That of Python 3.11 has a lock that a fork can leave held."""

    def __init__(self, make: Callable[[Any], _T]) -> None:
        self._make = make

    def __get__(self, instance: object, owner: type | None = None) -> _T:
        if instance is None:
            raise AttributeError(self._make.__name__)
        made = vars(instance)[self._make.__name__] = self._make(instance)
        return made


class Pattern:
    """An ASCII regular expression that compiles when `.re` is first read. Most are never needed."""

    def __init__(self, source: str) -> None:
        self._source = source

    @CachedProperty
    def re(self) -> re.Pattern[str]:
        return re.compile(self._source, re.ASCII)
