"""Finds which of many passages a text holds, in one pass over its words."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Generic, TypeVar

T = TypeVar("T")

_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|[nrt])")
# Scripts that put no spaces between words are taken a character at a time.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(f"[{_UNSPACED}]|[^\\W{_UNSPACED}]+")
_SHORTEST = 12
_OPENING = 24


def words(text: str) -> list[str]:
    """The same whatever the layout, and whether or not the text was escaped as JSON."""
    return _WORD.findall(_ESCAPE.sub(lambda m: chr(int(m[1], 16)) if m[1] else " ", text))


def is_telling(passage: list[str]) -> bool:
    """Whether it is too long to turn up by chance."""
    return len(" ".join(passage)) >= _SHORTEST


@dataclass
class _Branch(Generic[T]):
    following: dict[str, _Branch[T]] = field(default_factory=dict)
    ending: dict[int, dict[tuple[str, ...], list[T]]] = field(default_factory=dict)
    """The owners of the passages that open with these words, by length and passage."""


class Passages(Generic[T]):
    def __init__(self) -> None:
        self._root: _Branch[T] = _Branch()

    def add(self, passage: list[str], owner: T) -> None:
        branch = self._root
        for word in passage[:_OPENING]:
            branch = branch.following.setdefault(word, _Branch())
        branch.ending.setdefault(len(passage), {}).setdefault(tuple(passage), []).append(owner)

    def found_in(self, text: list[str]) -> Iterator[tuple[list[T], bool]]:
        """The owners of each passage found, and whether all of it is there or only its opening."""
        for start in range(len(text)):
            branch = self._root
            for place in range(start, min(start + _OPENING, len(text))):
                if (following := branch.following.get(text[place])) is None:
                    break
                branch = following
                for length, passages in branch.ending.items():
                    if owners := passages.get(tuple(text[start : start + length])):
                        yield owners, True
                    elif len(passages) == len(branch.ending) == 1:
                        yield next(iter(passages.values())), False
