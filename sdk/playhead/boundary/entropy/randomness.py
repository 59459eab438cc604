"""Hooks `random`'s generators at `random()` and `getrandbits()`, which all their methods use.

A replay also draws from the real generator and discards the value. The generator is never reseeded,
and a seeded one stays in step for the libraries that share it.
"""

from __future__ import annotations

import _random
import functools
from collections.abc import Callable
from random import Random, SystemRandom
from types import BuiltinFunctionType, MethodType, ModuleType
from typing import Any

from playhead.boundary.entropy import bulk, in_place, references
from playhead.boundary.entropy.builtin_hooks import StandIn, shutdown_safe
from playhead.boundary.entropy.readers import Reader, reader, switch_on
from playhead.boundary.patches import Patches

_MAX_BITS_IN_A_NUMBER = 256

_real_random = _random.Random.random
_real_getrandbits = _random.Random.getrandbits


@functools.wraps(_real_random)
def _random_float(self: Random, /) -> Any:
    value = _real_random(self)
    if (found := reader("random")) is None:
        return value
    return found[0].read("random.random", found[1], lambda: value, clock=False)


@functools.wraps(_real_getrandbits)
def _getrandbits(self: Random, count: int, /) -> int:
    value = _real_getrandbits(self, count)
    if (found := reader("random")) is None:
        return value
    count = count.__index__()
    if count > _MAX_BITS_IN_A_NUMBER:
        return _many_bits(found, count, value)
    # A leading bit marks the width. A value recorded for another width would be out of range.
    mark = 1 << count
    served: Any = found[0].read("random.getrandbits", found[1], lambda: mark | value, clock=False)
    return served ^ mark if served >> count == 1 else value


def _many_bits(found: Reader, count: int, value: int) -> int:
    node, function = found
    source, size = f"random.getrandbits({count})", (count + 7) // 8
    if node.offline:
        served: Any = node.read(source, function, lambda: None, clock=False)
        return value if served is None else int.from_bytes(bulk.unpack(served, size), "little")
    if bulk.charge(node, function, size):
        words: Any = bulk.pack(value.to_bytes(size, "little"))
        node.read(source, function, lambda: words, clock=False)
    return value


def _gauss(original: Callable[..., float]) -> Callable[..., Any]:
    """Return a hook that records `gauss`'s result: it may use a value cached before the run."""

    def hook(self: Random, mu: Any = 0.0, sigma: Any = 1.0) -> Any:
        found = reader("random", in_place.CALLER_DEPTH)
        if found is None or isinstance(self, SystemRandom):
            return original(self, mu, sigma)
        standard = original(self, 0.0, 1.0)
        return mu + found[0].read("random.gauss", found[1], lambda: standard, clock=False) * sigma

    return hook


_PRIMITIVES = {"random": shutdown_safe(_random_float), "getrandbits": shutdown_safe(_getrandbits)}


def install(patches: Patches, random: ModuleType) -> None:
    switch_on(patches, "random")
    # A subclass picks its `_randbelow` by the first class that defines it or a primitive. For
    # `Random` that is `_randbelow` as before, so these change no subclass's sequence.
    for name, hook in _PRIMITIVES.items():
        patches.replace(Random, name, hook)
    in_place.hook(patches, vars(Random)["gauss"], _gauss)
    references.substitute(patches, random, _wrappers(random), _hooked)


@functools.cache
def _wrappers(random: ModuleType) -> list[StandIn]:
    return [references.bound_stand_in(random, hook, random._inst) for hook in _PRIMITIVES.values()]


def _hooked(method: Any) -> Any:
    generator = method.__self__
    if type(method) is BuiltinFunctionType and issubclass(type(generator), Random):
        hook = _PRIMITIVES.get(method.__name__)
        return method if hook is None else MethodType(hook, generator)
    return method
