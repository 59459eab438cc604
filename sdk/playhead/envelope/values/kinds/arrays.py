"""NumPy arrays and scalars."""

from __future__ import annotations

import sys
from functools import partial
from math import prod
from typing import Any

from ..form import MAX_DIMENSIONS, Json, Tagged, escape, expect
from ..introspection import Class, declared_module, inherits, loaded
from .kind import Decoder, Encoder, ValueKind, is_one_of
from .scalars import from_base64, to_base64

# Arrays up to this size are stored as lists, so that a divergence can show which number changed.
_MAX_LISTED = 256

# A few characters of a dtype can ask for any amount of memory, so the total is limited.
_MAX_BYTES = 1 << 32

# The size of NumPy's widest number, and of a character.
_ITEM_BYTES = 32
_CHARACTER_BYTES = 4


def _is_scalar(cls: Class) -> bool:
    return inherits(cls, loaded("numpy:generic")) and declared_module(cls) == "numpy"


def _write_dtype(dtype: Any) -> Json:
    if dtype.subdtype is not None:
        return [_write_dtype(dtype.base), list(dtype.shape)]
    if dtype.names is not None:
        return {
            "names": list(dtype.names),
            "formats": [_write_dtype(dtype.fields[name][0]) for name in dtype.names],
            "offsets": [dtype.fields[name][1] for name in dtype.names],
            "itemsize": dtype.itemsize,
        }
    spelling = "T" if dtype.kind == "T" else dtype.str
    if sys.modules["numpy"].dtype(spelling) != dtype:
        raise TypeError("not one of NumPy's plain dtypes")
    return spelling


def _read_dtype(numpy: Any, data: Json) -> Any:
    if type(data) is list:
        return numpy.dtype((_read_dtype(numpy, data[0]), tuple(data[1])))
    if type(data) is dict:
        return numpy.dtype({**data, "formats": [_read_dtype(numpy, f) for f in data["formats"]]})
    return numpy.dtype(expect(data, str))


def _reals(flat: Any) -> Any:
    """Return a view of a contiguous array in which each complex number is two real ones."""
    return flat.view(flat.real.dtype)


def _is_extended(dtype: Any) -> bool:
    return dtype.char in ("g", "G")


def _write(encoder: Encoder, value: Any) -> Tagged:
    numpy = sys.modules["numpy"]
    array = numpy.asarray(value)
    dtype = array.dtype
    node = {"dtype": _write_dtype(dtype), "shape": list(array.shape)}
    encoder.charge(array.nbytes)
    if dtype.names is not None:
        # Column by column, which leaves out padding and shows the redactor names and text.
        return {**node, "fields": {escape(n): _write(encoder, array[n]) for n in dtype.names}}
    flat = array.flatten()
    if _is_extended(dtype):  # Their bytes include padding, and no Python float holds them.
        return {**node, "items": [numpy.format_float_scientific(n) for n in _reals(flat)]}
    if dtype.kind in "OSTU" or (dtype.kind in "biufc" and flat.size <= _MAX_LISTED):
        return {**node, "items": encoder.items(flat.tolist())}
    if dtype.kind in "fc":  # Processors disagree on the bits of a NaN.
        reals = _reals(flat)
        reals[numpy.isnan(reals)] = numpy.nan
    return {**node, "base64": to_base64(flat.tobytes())}


def _build(decoder: Decoder, node: Tagged, *, outermost: bool = False) -> Any:
    decoder.library("numpy:ndarray")
    numpy = sys.modules["numpy"]
    dtype = _read_dtype(numpy, node["dtype"])
    shape = tuple(expect(size, int) for size in expect(node["shape"], list))
    if len(shape) > MAX_DIMENSIONS or min(shape, default=0) < 0 or dtype.subdtype is not None:
        raise ValueError("no array has this shape and dtype")
    if dtype.itemsize * prod(shape) > _MAX_BYTES:
        raise ValueError("the array would take more than 4 GiB")
    if dtype.names is not None:
        columns = {name: _build(decoder, node["fields"][escape(name)]) for name in dtype.names}
        if any(column.shape[: len(shape)] != shape for column in columns.values()):
            raise ValueError("a column does not fit the shape")
        filled = sum(column.nbytes for column in columns.values())
        decoder.budget.pad(dtype.itemsize * prod(shape) - filled)
        array = numpy.zeros(shape, dtype)
        for name, column in columns.items():
            array[name] = column
        return array
    if "base64" in node:
        return numpy.frombuffer(from_base64(node["base64"]), dtype).reshape(shape).copy()
    if _is_extended(dtype):
        numbers = [numpy.longdouble(expect(text, str)) for text in node["items"]]
        return numpy.array(numbers, numpy.empty(0, dtype).real.dtype).view(dtype).reshape(shape)
    if len(expect(node["items"], list)) != prod(shape):
        raise ValueError("the items do not fit the shape")
    if dtype.kind == "O":
        array = numpy.empty(shape, dtype)
        if outermost:
            array = decoder.shell(array)
        flat = array.reshape(-1)
        for index, item in enumerate(decoder.items(node["items"])):
            flat[index] = item
        return array
    items = decoder.items(node["items"])
    if not all(type(item) in (bool, int, float, complex, str, bytes) for item in items):
        raise TypeError("an item is not a scalar")
    # A redaction marker may be longer than the text that it replaced.
    lengths = [len(item) for item in items if type(item) in (str, bytes)]
    if dtype.kind in "SU" and lengths:
        needed = numpy.dtype((dtype.kind, max(lengths)))
        dtype = max(dtype, needed, key=lambda each: each.itemsize)
    taken = dtype.itemsize * len(items) + (sum(lengths) if dtype.kind == "T" else 0)
    # A string that occurs again by reference adds nothing to the data's size, so count it once.
    texts = {id(item): len(item) for item in items if type(item) in (str, bytes)}
    decoder.budget.pad(taken - _ITEM_BYTES * len(items) - _CHARACTER_BYTES * sum(texts.values()))
    return numpy.array(items, dtype).reshape(shape)


KINDS = (
    ValueKind("ndarray", is_one_of("numpy:ndarray"), _write, partial(_build, outermost=True)),
    ValueKind("numpy_scalar", _is_scalar, _write, lambda decoder, node: _build(decoder, node)[()]),
)
