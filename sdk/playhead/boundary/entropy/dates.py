"""Hooks `datetime.now`, `utcnow` and `today`, and `date.today`, on the real C types."""

from __future__ import annotations

import functools
import sys
import warnings
from collections.abc import Callable
from datetime import UTC, timedelta
from types import BuiltinFunctionType, ModuleType
from typing import Any

from playhead.boundary.entropy import fakes, references, type_dict
from playhead.boundary.entropy.builtin_hooks import shutdown_safe
from playhead.boundary.entropy.readers import Reader, reader, switch_on
from playhead.boundary.patches import Patches

_IMMUTABLE = 1 << 8
_MICROSECOND = timedelta(microseconds=1)
_FIELDS = ("year", "month", "day", "hour", "minute", "second", "microsecond")

_UTCNOW_IS_DEPRECATED = (
    "datetime.datetime.utcnow() is deprecated and scheduled for removal in a future version. "
    "Use timezone-aware objects to represent datetimes in UTC: datetime.datetime.now(datetime.UTC)."
)


def _c_type(base: type, name: str) -> Any:
    """Return the C type `datetime.<name>`, a subclass of `base`, even if a test has faked it."""
    below: list[type] = type.__subclasses__(base)
    native = (each for each in below if each.__flags__ & _IMMUTABLE)
    return next(each for each in native if (each.__module__, each.__name__) == ("datetime", name))


_date = _c_type(object, "date")
_datetime = _c_type(_date, "datetime")
_EPOCH = _datetime(1970, 1, 1)

_real_now = vars(_datetime)["now"]
_real_utcnow = vars(_datetime)["utcnow"]
_real_today = vars(_date)["today"]


@functools.wraps(_real_now)
def _now(cls: Any, /, *args: Any, **kwargs: Any) -> Any:
    value = _real_now(cls, *args, **kwargs)
    found = reader("datetime")
    return value if found is None else _record_or_replay(found, "datetime.now", value)


@functools.wraps(_real_utcnow)
def _utcnow(cls: Any, /) -> Any:
    if sys.version_info >= (3, 12):
        # The real method would attribute its warning to this module, past the program's filters.
        warnings.warn(_UTCNOW_IS_DEPRECATED, DeprecationWarning, stacklevel=2)
        value = _real_now(cls, UTC).replace(tzinfo=None)
    else:
        value = _real_utcnow(cls)
    found = reader("datetime")
    return value if found is None else _record_or_replay(found, "datetime.utcnow", value)


@functools.wraps(_real_today)
def _today(cls: Any, /) -> Any:
    value = _real_today(cls)
    if (found := reader("datetime")) is None:
        return value
    if isinstance(value, _datetime):
        return _record_or_replay(found, "datetime.now", value)
    if (served := _read(found, "date.today", _date.toordinal(value))) is None:
        return value
    day = _date.fromordinal(served)
    return value.replace(year=day.year, month=day.month, day=day.day)


def _record_or_replay(found: Reader, source: str, value: Any) -> Any:
    """Record or replay a datetime: a naive one by its fields, and an aware one as an instant."""
    plain = _datetime(*(getattr(value, name) for name in _FIELDS))
    if (offset := value.utcoffset()) is not None:
        source, plain = f"{source}(tz)", plain - offset
    # The lowest bit holds `fold`, which tells the two passes through a repeated hour apart.
    served = _read(found, source, (plain - _EPOCH) // _MICROSECOND * 2 + value.fold)
    if served is None:
        return value
    plain = _EPOCH + served // 2 * _MICROSECOND
    fields = {name: getattr(plain, name) for name in _FIELDS}
    if offset is None:
        return value.replace(**fields, fold=served % 2)
    return value.tzinfo.fromutc(value.replace(**fields, fold=0))


def _read(found: Reader, source: str, number: int) -> Any:
    """Record `number` and return None. In a replay, return the recorded number, if it is used."""
    node, function = found
    if node.offline and fakes.is_time_machine_active():
        return None
    served = node.read(source, function, lambda: number, clock=True)
    return served if node.offline else None


_HOOKS: dict[str, tuple[type, Any, Any]] = {
    "now": (_datetime, _real_now, classmethod(shutdown_safe(_now))),
    "utcnow": (_datetime, _real_utcnow, classmethod(shutdown_safe(_utcnow))),
    "today": (_date, _real_today, classmethod(shutdown_safe(_today))),
}


def install(patches: Patches, _: ModuleType) -> None:
    switch_on(patches, "datetime")
    fakes.hide_from_time_machine(patches, _unhook)
    for name, (owner, _real, hook) in _HOOKS.items():
        type_dict.replace(patches, owner, name, hook)
    references.redirect(_hooked)


def _unhook() -> Callable[[], None]:
    def put(*, hooked: bool) -> None:
        for name, (owner, real, hook) in _HOOKS.items():
            type_dict.write(owner, name, hook if hooked else real)

    put(hooked=False)
    return lambda: put(hooked=True)


def _hooked(method: Any) -> Any:
    owner = method.__self__
    if type(method) is BuiltinFunctionType and method.__name__ in _HOOKS:
        defining, _real, hook = _HOOKS[method.__name__]
        if issubclass(type(owner), type) and issubclass(owner, defining):
            return hook.__get__(None, owner)
    return method
