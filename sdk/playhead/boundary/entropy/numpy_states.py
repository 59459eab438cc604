"""Stores the state of a NumPy generator as a list of numbers, and restores it in a replay."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Any

from playhead.boundary.entropy import bulk
from playhead.boundary.entropy.readers import Reader
from playhead.boundary.lanes import Lane, current_lane
from playhead.boundary.scope import CallScope
from playhead.boundary.warning_log import warn_once

_SMALL_ARRAY = 64


@dataclass
class _Tables:
    """A node's Mersenne Twister tables. Each is 2.5 kB, so it is stored once, then by its hash."""

    stored: set[tuple[str, str, Lane, int]] = field(default_factory=set)
    served: dict[int, list[int]] = field(default_factory=dict)


_tables: weakref.WeakKeyDictionary[CallScope, _Tables] = weakref.WeakKeyDictionary()


def generator_for_draw(found: Reader, owner: Any, generator: Any) -> Any:
    """Record `generator`'s state and return `generator`. In replay, return one in that state."""
    node, function = found
    legacy = owner.__name__ == "RandomState"
    try:
        bits = generator._bit_generator if legacy else generator.bit_generator
        source = f"numpy.{owner.__name__}({type(bits).__name__})"
        tables = _tables.get(node) or _tables.setdefault(node, _Tables())
        served = node.read(source, function, lambda: None, clock=False) if node.offline else []
        if served is None:
            return generator
        state = owner.get_state(generator, legacy=False) if legacy else bits.state
        if not node.offline:
            _record(found, source, tables, state)
            return generator
        assert isinstance(served, list)
        recorded = _rebuilt(state, iter(served), tables)
        if list(map(_comparable, _leaves(recorded))) == list(map(_comparable, _leaves(state))):
            return generator  # It is seeded, and must stay in step for libraries that share it.
        scratch = owner(type(bits)(0))
        scratch.set_state(recorded) if legacy else setattr(scratch.bit_generator, "state", recorded)
    except Exception as error:
        warn_once(f"a NumPy generator that {function} uses is neither recorded nor served", error)
        return generator
    return scratch


def _leaves(state: Any) -> Iterator[Any]:
    for _, value in sorted(state.items()):
        if isinstance(value, dict):
            yield from _leaves(value)
        elif not isinstance(value, str):
            yield value


def _comparable(leaf: Any) -> Any:
    return leaf if isinstance(leaf, int | float) else leaf.tobytes()


def _record(found: Reader, source: str, tables: _Tables, state: Any) -> None:
    node, function = found
    numbers: list[Any] = []
    for leaf in map(_comparable, _leaves(state)):
        if not isinstance(leaf, bytes):
            numbers.append(leaf)
        elif len(leaf) <= _SMALL_ARRAY:
            numbers.append(bulk.pack(leaf))
        else:
            name = int.from_bytes(blake2b(leaf, digest_size=8).digest())
            # Values are replayed for each function and lane separately, so each needs a copy.
            key = source, function, current_lane(), name
            if key in tables.stored:
                numbers.append([name])
            elif bulk.charge(node, function, len(leaf)):
                tables.stored.add(key)
                numbers.append([name, *bulk.pack(leaf)])
            else:
                return
    node.read(source, function, lambda: numbers, clock=False)


def _rebuilt(like: Any, numbers: Iterator[Any], tables: _Tables) -> Any:
    """Return the state that `numbers` encode. `like` is a state with the same structure."""
    if isinstance(like, dict):
        return {name: _rebuilt(value, numbers, tables) for name, value in sorted(like.items())}
    if isinstance(like, str):
        return like
    stored = next(numbers)
    if isinstance(like, int | float):
        return stored
    if like.nbytes > _SMALL_ARRAY:
        name, *words = stored
        stored = tables.served.setdefault(name, words) if words else tables.served[name]
    array = like.copy()
    array.data.cast("B")[:] = bulk.unpack(stored, like.nbytes)
    return array
