"""Regular expressions that cost nothing until they are used."""

import re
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


class Pattern:
    """Compiles on first use: most processes never meet most kinds of secret."""

    def __init__(self, source: str) -> None:
        self._source = source

    @Cached
    def re(self) -> re.Pattern[str]:
        return re.compile(self._source, re.ASCII)
