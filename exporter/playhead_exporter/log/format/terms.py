"""Computes a run's terms: the names and values under which the log's index finds it.

A run has a term for each value of each tag, and for each run that its root refers to.
"""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import playhead_semconv as semconv

_LINKS = (semconv.RUN_SENDER, semconv.RUN_LINK)
_PSEUDONYM = re.compile(r"(redacted-[a-z]{1,20}-)[a-z]{14}")
_BLANK = r"\1" + "a" * 14


class Term(NamedTuple):
    name: str
    value: str


def tag_term(name: str, value: str) -> Term:
    return Term(f"={name}", value)


def shapes_name(tag: str) -> str:
    """Return the name of the terms that give the *shapes* of a tag's pseudonymised values.

    A shape is such a value with its pseudonyms blanked. A tag has few, and from each a reader with
    the key can work out how a real value would be stored.
    """
    return f"~{tag}"


def of_tags(tags: Mapping[str, Any]) -> Iterator[Term]:
    for name, value in tags.items():
        for item in [value, *value] if isinstance(value, list) else [value]:
            yield tag_term(name, text := _spelling(item))
            if (shape := _PSEUDONYM.subn(_BLANK, text))[1]:
                yield Term(shapes_name(name), shape[0])


def of_root(texts: Mapping[str, str], startups: tuple[str, ...]) -> Iterator[Term]:
    """Yield the terms, other than those of its tags, that one entry of a run's root gives."""
    yield from (Term(name, texts[name]) for name in _LINKS if name in texts)
    yield from (Term(semconv.RUN_STARTUP, each) for each in startups)
    key_id = texts.get(semconv.RUN_PSEUDONYM_KEY_ID)
    if key_id and has_pseudonyms(texts.get(semconv.RUN_TAGS)):
        yield Term(semconv.RUN_PSEUDONYM_KEY_ID, key_id)


def has_pseudonyms(tags: str | None) -> bool:
    return bool(_PSEUDONYM.search(tags or ""))


def _spelling(value: object) -> str:
    """Return a scalar as text, and a list or object as just its opening bracket."""
    if isinstance(value, list | dict):
        return "[" if isinstance(value, list) else "{"
    return value if isinstance(value, str) else json.dumps(value)
