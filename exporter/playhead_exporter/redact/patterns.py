"""Text search tools: lazily compiled regular expressions, and whole-word matching."""

import re
from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

_T = TypeVar("_T")


class CachedProperty(Generic[_T]):
    """A `cached_property` without the lock of Python 3.11's, which a fork can leave held."""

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


def whole_words(value: str, text: str) -> Iterator[tuple[int, int]]:
    """Yield (start, end) for each occurrence of `value` that is not part of a longer word."""
    end = 0
    while (start := text.find(value, end)) >= 0:
        end = start + len(value)
        if not _joins(text[start - 1 : start]) and not _joins(text[end : end + 1]):
            yield start, end


def _joins(character: str) -> bool:
    return character.isalnum() and character < "\u0530"
