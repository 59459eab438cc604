"""Finds the pseudonyms in a value, pairs those of two values by position, and replaces them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote

from playhead.envelope.node import Node, replace_fields
from playhead.envelope.values import Json, dumps
from playhead.envelope.values.form import ASIDE
from playhead_exporter.redact import PSEUDONYM


def stem(pseudonym: str) -> str:
    """Return a pseudonym without its email domain, which can be spelled in several ways."""
    return re.split("[@%]", pseudonym, maxsplit=1)[0]


def rule_of(pseudonym: str) -> str:
    return pseudonym.split("-")[1]


def pseudonyms_in(data: Any) -> Iterator[str]:
    # No pseudonym has a line break, and one search is quicker than many.
    return (stem(found[0]) for found in PSEUDONYM.finditer("\n".join(texts_in(data))))


def texts_in(data: Any) -> Iterator[str]:
    """Yield every string in nested lists, tuples and mappings, keys included."""
    pending = [data]
    while pending:
        item = pending.pop()
        if isinstance(item, str):
            yield item
        elif isinstance(item, (list, tuple)):
            pending += item
        elif isinstance(item, (dict, Mapping)):
            pending += [*item, *item.values()]


def stored_in(node: Node) -> list[Any]:
    """Return every part of a node that may hold pseudonyms, for searching."""
    data = node.input_data, node.output_data, node.error_data, node.stream
    return [node.name, data, node.attributes, node.remarks, node.entropy]


def pseudonyms_of(node: Node) -> Iterator[str]:
    # Inputs repeat the chat history, and one search of their text is quicker than a walk.
    if not PSEUDONYM.search(dumps(node.input_data)):
        node = replace_fields(node, input_data=None)
    return pseudonyms_in(stored_in(node))


def swap(data: Any, table: Mapping[str, str]) -> Any:
    """Replace each pseudonym whose stem is in `table`. Unchanged parts stay the same objects."""
    if not table:
        return data
    if isinstance(data, str):
        text = PSEUDONYM.sub(lambda found: _replacement(found[0], table), data)
        return data if text == data else text
    if isinstance(data, dict):
        keys, members = swap(old_keys := [*data], table), swap(old := [*data.values()], table)
        if keys is old_keys and members is old:
            return data
        # Two entries must not become one, which would hide the other from every comparison.
        return dict(zip(keys if len(set(keys)) == len(keys) else data, members, strict=True))
    if isinstance(data, list | tuple):
        items = [swap(item, table) for item in data]
        if all(new is item for new, item in zip(items, data, strict=True)):
            return data
        return getattr(type(data), "_make", type(data))(items)
    return data


def _replacement(found: str, table: Mapping[str, str]) -> str:
    old = stem(found)
    if (new := table.get(old)) is None:
        return found
    domain = found.removeprefix(old)
    if PSEUDONYM.fullmatch(new):
        return new + domain
    if rule_of(old) == "email" and not domain:
        return found  # The program has cut the address in two.
    for _ in range(domain.startswith("%") + domain.startswith("%25")):
        new = quote(new, safe="")
    return new


def without_pseudonyms(text: str) -> str:
    """Return a text with all its pseudonyms blanked, for comparing it with another."""
    return PSEUDONYM.sub("\0", text)


def paired_pseudonyms(recorded: Json, now: Json) -> Iterator[tuple[str, str]]:
    """Yield each recorded pseudonym with the different one that `now` has in its position.

    The two values need not agree otherwise: the caller compares them afterwards.
    """
    if isinstance(recorded, str) and isinstance(now, str):
        if recorded != now:
            old, new = list(pseudonyms_in(recorded)), list(pseudonyms_in(now))
            if len(old) == len(new):
                yield from (pair for pair in zip(old, new, strict=True) if pair[0] != pair[1])
    elif isinstance(recorded, list | tuple) and isinstance(now, list | tuple):
        for pair in zip(recorded, now, strict=False):
            yield from paired_pseudonyms(*pair)
    elif isinstance(recorded, dict) and isinstance(now, dict):
        gone = [key for key in recorded if key not in now]
        for key, member in now.items():
            old_key = key if key in recorded else _pop_similar(gone, key)
            if old_key is not None and key != ASIDE:
                yield from paired_pseudonyms([old_key, recorded[old_key]], [key, member])


def _pop_similar(keys: list[str], key: str) -> str | None:
    wanted = without_pseudonyms(key)
    similar = (keys.pop(at) for at, each in enumerate(keys) if without_pseudonyms(each) == wanted)
    return next(similar, None)
