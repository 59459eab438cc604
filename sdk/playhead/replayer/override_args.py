"""What an override gives, as it is typed on a command line and as it crosses to another process."""

from __future__ import annotations

import builtins
import contextlib
import json
import pkgutil
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from playhead.envelope import values
from playhead_exporter.errors import PlayheadError

_RAISE = re.compile(r"raise:\s*(?P<name>[^\W\d]\w*(?:\.\w+)*)(?::\s*(?P<message>.*))?", re.S)


class InvalidOptionError(PlayheadError, ValueError):
    """An option of a replay has a value that it cannot take."""


@dataclass(frozen=True)
class NamedError:
    """An exception whose class is looked up when it is due, since the program may define it."""

    name: str
    message: str = ""

    def find(self) -> type[BaseException]:
        try:
            dotted = "." in self.name
            found = pkgutil.resolve_name(self.name) if dotted else getattr(builtins, self.name)
        except (ImportError, AttributeError, ValueError):
            found = None
        if not _is_error_class(found):
            raise InvalidOptionError(
                f"An override raises {self.name}, which names no exception class. Give a built-in "
                "one, or one with its module, as in raise:httpx.ReadTimeout or raise:__main__.Busy."
            )
        return found  # type: ignore[no-any-return]


def is_error(value: object) -> bool:
    return isinstance(value, BaseException | NamedError) or _is_error_class(value)


def error_of(value: Any) -> BaseException:
    """The exception to raise, for a value that `is_error`."""
    if isinstance(value, BaseException):
        return value.with_traceback(None)
    named = isinstance(value, NamedError)
    cls: type[BaseException] = value.find() if named else value
    arguments = (value.message,) if named and value.message else ()
    for attempt in (arguments, arguments or (cls.__name__,)):
        with contextlib.suppress(TypeError):
            return cls(*attempt)
    # A client's error wants its request and response, and a handler mostly needs only the class.
    return cls.__new__(cls, *arguments)


def from_flags(flags: Iterable[str]) -> dict[str, Any]:
    """Each is `SELECTOR=VALUE`. A value is JSON, text, `@FILE` or `raise:CLASS[:MESSAGE]`."""
    found: dict[str, Any] = {}
    for flag in flags:
        selector, equals, text = flag.partition("=")
        if not equals:
            raise InvalidOptionError(
                f"--override takes SELECTOR=VALUE, as in 'tool:refund=refused', not {flag!r}."
            )
        if selector in found:
            raise InvalidOptionError(f"--override gives {selector} two values. Keep one.")
        found[selector] = _value(text)
    return found


def as_flag(value: Any) -> str:
    """The inverse of `from_flags`, for a value that is JSON data or an exception."""
    if isinstance(value, BaseException):
        value = NamedError(_full_name(type(value)), str(value))
    elif _is_error_class(value):
        value = NamedError(_full_name(value))
    if isinstance(value, NamedError):
        return f"raise:{value.name}" + (f":{value.message}" if value.message else "")
    return json.dumps(value, ensure_ascii=False, default=str)


def as_text(value: Any) -> str:
    if _is_error_class(value):
        value = NamedError(_full_name(value))
    if isinstance(value, NamedError):
        return json.dumps({"raise": [value.name, value.message]})
    return json.dumps({"value": values.encode(value)})


def from_text(text: str) -> Any:
    data = json.loads(text)
    if "raise" in data:
        return NamedError(*data["raise"])
    return values.decode(data["value"], imports=True)


def _value(text: str) -> Any:
    if text.startswith("raise:"):
        if (found := _RAISE.fullmatch(text)) is None:
            raise InvalidOptionError(
                f"--override takes raise:CLASS or raise:CLASS:MESSAGE, not {text!r}."
            )
        error = NamedError(found["name"], found["message"] or "")
        if "." not in error.name:
            error.find()
        return error
    if text.startswith("@"):
        try:
            content = Path(text[1:]).expanduser().read_bytes()
        except OSError as error:
            raise InvalidOptionError(
                f"--override cannot read {text[1:]!r}: {error.strerror}. For text that begins "
                "with @, give a JSON string."
            ) from None
        try:
            text = content.decode("utf-8-sig")
        except UnicodeDecodeError:
            return content
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _full_name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}".removeprefix("builtins.")


def _is_error_class(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, BaseException)
