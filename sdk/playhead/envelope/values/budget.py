"""Limits the time and memory that decoding untrusted data can take, relative to its size."""

import gc
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from enum import Enum
from itertools import chain
from types import MappingProxyType
from typing import Any

from .form import MAX_NESTING, DecodeError
from .introspection import FROZENDICT, class_attribute, get_state, inherits, is_class, loaded
from .opaque import Opaque

MAX_STEPS = 2_000_000
MAX_PADDING = 128 << 20
MAX_SAME_HASH = 256

_STEPS_PER_VALUE = 32
_BYTES_PER_STEP = 256
_COLLECTIONS = (tuple, list, set, frozenset, deque)


class DecodeBudget:
    """The budget for decoding one value. Untrusted data that exceeds it raises `DecodeError`."""

    def __init__(self, *, trusted: bool) -> None:
        self._trusted = trusted
        self._steps = MAX_STEPS
        self._padding = MAX_PADDING

    def spend(self, steps: int, on: str) -> None:
        self._steps -= steps
        if self._steps < 0 and not self._trusted:
            raise _limit_error(on)

    def pad(self, size: int) -> None:
        """Charge for `size` bytes that an array allocates beyond what its stored items fill."""
        self._padding -= max(size, 0)
        if self._padding < 0 and not self._trusted:
            raise _limit_error(f"arrays that take {MAX_PADDING >> 20} MiB more than their items")

    def check_division(self, *numbers: int) -> None:
        """Charge for a division, whose time is quadratic in the length of the numbers."""
        words = max(number.bit_length() for number in numbers) // 1024
        self.spend(words * words, "integers too long to divide")

    def check_keys(self, keys: Sequence[object]) -> None:
        """Charge for hashing these keys. Hashing recurses through tuples with no depth limit."""
        if self._trusted:
            return
        others = [key for key in keys if type(key) is not str]
        self._walk(others, hashing=True)
        if len(others) > MAX_SAME_HASH and max(Counter(map(hash, others)).values()) > MAX_SAME_HASH:
            raise _limit_error(f"more than {MAX_SAME_HASH} keys with the same hash")

    def check_whole(self, values: Iterable[object]) -> None:
        """Charge for the expanded size of values, before a library may copy or print them."""
        if not self._trusted:
            self._walk(values, hashing=False)

    def _walk(self, values: Iterable[object], *, hashing: bool) -> None:
        # By id: the size with all references expanded, the depth, and the value, to keep it alive.
        known: dict[int, tuple[int, int, object]] = {}

        def measure(value: object) -> tuple[int, int, object]:
            if id(value) not in known:
                known[id(value)] = 1, 0, value  # The size of a cycle back to this value.
                size, depth = _own_size(value, hashing), 0
                for member in _members(value, hashing):
                    member_size, member_depth, _ = measure(member)
                    size, depth = size + member_size, max(depth, member_depth + 1)
                if depth > MAX_NESTING:
                    raise _limit_error(f"references that nest more than {MAX_NESTING} levels deep")
                known[id(value)] = size, depth, value
            return known[id(value)]

        for value in values:
            self.spend(measure(value)[0] - _STEPS_PER_VALUE, "references that expand too far")


def _limit_error(what: str) -> DecodeError:
    return DecodeError(
        f"A recorded value has {what}, which is past the limit for a recording that is not "
        "trusted. If you trust its signer, add the key to playhead.keys."
    )


def _own_size(value: Any, hashing: bool) -> int:
    cls = type(value)
    if inherits(cls, int):
        return 1 + int.bit_length(value) // _BYTES_PER_STEP
    if cls is range and not hashing:
        return 1 + abs(int(value.stop) - int(value.start))
    for base in str, bytes:
        if inherits(cls, base):
            return 1 + base.__len__(value) // _BYTES_PER_STEP
    return 1


def _members(value: Any, hashing: bool) -> Iterable[object]:
    cls = type(value)
    if cls is str or cls is int or cls is float or cls is Opaque:
        return ()
    if cls is slice or cls is range:
        return value.start, value.stop, value.step
    if cls is MappingProxyType:
        return gc.get_referents(value)
    if hashing and class_attribute(cls, "__hash__") is object.__hash__:
        return ()
    if inherits(cls, Enum):
        return (get_state(value).get("_value_"),)
    parts: list[Iterable[object]] = [get_state(value).values()]
    parts += [base.__iter__(value) for base in _COLLECTIONS if inherits(cls, base)]
    if inherits(cls, dict):
        parts += [dict.keys(value), dict.values(value)]
    elif (frozen := loaded(FROZENDICT)) and inherits(cls, frozen):
        parts += [vars(frozen)["keys"](value), vars(frozen)["values"](value)]
    elif inherits(cls, BaseException):
        # Its arguments and fields, wherever the interpreter keeps them.
        parts.append(each for each in gc.get_referents(value) if not is_class(each))
    elif cls is loaded("numpy:ndarray") and value.dtype.kind == "O":
        parts.append(value.flat)
    return chain.from_iterable(parts)
