"""A base for the objects that a service makes for every request, and mostly never uses."""

from __future__ import annotations

import dis
from collections.abc import Callable, Iterable
from typing import Any

from playhead.recorder.lock import process_lock


class Lazy:
    """Its constructor sets only a few attributes. The first use of any other calls `_prepare`.

    A subclass names, in `set_by`, the inherited methods through which `_prepare` sets them.
    """

    is_prepared = False

    def __init_subclass__(cls, set_by: Iterable[Callable[..., None]] = ()) -> None:
        # `__getattr__` would be simpler, but it slows the use of every attribute.
        for method in (cls._prepare, *set_by):
            for step in dis.get_instructions(method):
                if step.opname == "STORE_ATTR" and not hasattr(cls, step.argval):
                    setattr(cls, step.argval, _Unset(step.argval))

    def _prepare(self) -> None:
        raise NotImplementedError

    def prepare(self) -> None:
        with process_lock():
            if not self.is_prepared:
                self.is_prepared = True
                self._prepare()


class _Unset:
    """Stands for an attribute until the object has one of that name."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, instance: Lazy | None, owner: type) -> Any:
        if instance is not None:
            instance.prepare()
            if self._name in vars(instance):
                return vars(instance)[self._name]
        raise AttributeError(self._name)
