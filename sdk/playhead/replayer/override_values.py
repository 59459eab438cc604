"""Serializes the value of an override, for a command line or for another process."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any

from playhead.envelope import values


@dataclass(frozen=True)
class NamedError:
    """An exception given by name. Its class is looked up late, since the program may define it."""

    name: str
    message: str = ""


def as_flag(value: Any) -> str:
    """Return a value as `--override` takes it. The value must be JSON data or an exception."""
    if isinstance(value, BaseException):
        value = NamedError(_full_name(type(value)), str(value))
    elif is_error_class(value):
        value = NamedError(_full_name(value))
    if isinstance(value, NamedError):
        return f"raise:{value.name}" + (f":{value.message}" if value.message else "")
    return json.dumps(value, ensure_ascii=False, default=str)


def as_text(value: Any) -> str:
    """Encode a value for another process, which decodes it with `from_text`."""
    if is_error_class(value):
        value = NamedError(_full_name(value))
    if isinstance(value, NamedError):
        return json.dumps({"raise": [value.name, value.message]})
    return json.dumps({"value": values.encode(value)})


def from_text(text: str) -> Any:
    data = json.loads(text)
    if "raise" in data:
        return NamedError(*data["raise"])
    return values.decode(data["value"], imports=True)


def _full_name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}".removeprefix("builtins.")


def is_error_class(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, BaseException)
