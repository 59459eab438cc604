"""Access to parsed JSON of unknown shape: a value of the wrong type reads as an absent one."""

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
    """Return a whole number that is not negative. Some gateways write 12 as 12.0."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, int) and not isinstance(value, bool) and value >= 0:
        return value
    return None


def at(value: object, *keys: str) -> object:
    """Return what lies at a path of keys, or None."""
    for key in keys:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def first(*values: object) -> object:
    """Return the first value that is present. Unlike with `or`, zero is present."""
    for value in values:
        if value is not None:
            return value
    return None


def total(*values: object) -> int | None:
    """Add the counts among the values, or return None if there are none."""
    counts = [count for count in map(as_count, values) if count is not None]
    return sum(counts) if counts else None


def present(source: object) -> Object:
    """Return an object without its nulls, so that merging it erases nothing."""
    return {key: value for key, value in as_object(source).items() if value is not None}
