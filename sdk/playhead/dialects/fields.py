"""Safe access to parsed JSON of unknown shape. A value of the wrong type is treated as missing."""

from typing import Any, TypeAlias

Object: TypeAlias = dict[str, Any]


def as_object(value: object) -> Object:
    return value if isinstance(value, dict) else {}


def as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def as_objects(value: object) -> list[Object]:
    return [item for item in as_list(value) if isinstance(item, dict)]


def as_text(value: object) -> str:
    return value if isinstance(value, str) else ""


def as_count(value: object) -> int | None:
    """Return a non-negative whole number as an int, else None. Some gateways write 12 as 12.0."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, int) and not isinstance(value, bool) and value >= 0:
        return value
    return None


def at(value: object, *keys: str) -> object:
    """Return `value[key1][key2]...`, or None if a key is missing or a level is not a dict."""
    for key in keys:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def first(*values: object) -> object:
    """Return the first value that is not None. Unlike `or`, this accepts zero."""
    for value in values:
        if value is not None:
            return value
    return None


def total(*values: object) -> int | None:
    """Return the sum of the values that are non-negative whole numbers, or None if none is."""
    counts = [count for count in map(as_count, values) if count is not None]
    return sum(counts) if counts else None


def without_nulls(source: object) -> Object:
    """Return a copy of a dict without its None values, so that merging it erases nothing."""
    return {key: value for key, value in as_object(source).items() if value is not None}
