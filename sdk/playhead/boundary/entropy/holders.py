"""Searches the application's objects for references to unhooked clock and random functions.

The search starts from the application's modules, runs none of its code, and is bounded.
"""

from __future__ import annotations

import functools
import types
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from playhead.envelope.values.introspection import mro, namespace

_MAX_OBJECTS = 30_000
_MAX_TUPLE_DEPTH = 3
_MAX_CONTAINER_SIZE = 200
"""The most items in a container that is searched. Larger ones hold data, not settings."""

_PLAIN = frozenset(map(id, (str, int, float, bool, bytes, type(None), ModuleType)))
_DICTS = frozenset(map(id, (dict, defaultdict, OrderedDict)))
_SOURCE_CLASSES = frozenset({"date", "Random", "RandomState", "Generator"})
_FIELD_MODULES = frozenset({"dataclasses", "attr._make", "pydantic.fields"})
_SKIPPED = frozenset({"__builtins__", "__annotations__", "__pydantic_core_schema__", "__spec__"})

_name: Callable[[type], str] = vars(type)["__name__"].__get__


def is_source(value: Any) -> bool:
    """Return whether this is a compiled function or method that an entropy hook may replace."""
    if type(value) is MethodType:
        if type(value.__func__) is FunctionType:
            return False
    elif type(value) is not BuiltinFunctionType:
        return False
    if type(owner := value.__self__) is ModuleType:
        return vars(owner).get("__name__") == "time" or value.__name__ == "input"
    classes = mro(owner if issubclass(type(owner), type) else type(owner))
    return any(_name(each) in _SOURCE_CLASSES for each in classes)


class Holder(NamedTuple):
    """Reads and writes a variable or slot that holds an entropy function, alone or in a tuple."""

    get: Callable[[], Any]
    put: Callable[[Any], object]


class Search:
    def __init__(self, modules: Iterable[str], roots: Iterable[dict[str, Any]]) -> None:
        """Search from the `roots` namespaces. `modules` are the application's module names."""
        self.holders: list[Holder] = []
        self.models: list[type] = []
        """The application's pydantic classes, whose validators hold references of their own."""
        self._modules = frozenset(modules)
        self._seen: dict[int, object] = {}
        self._layouts: dict[int, tuple[bool, Any, list[Any]]] = {}
        self._queue: deque[Any] = deque()
        for root in roots:
            self._seen[id(root)] = root
            self._items(root, root.copy().items())
        while self._queue and len(self._seen) < _MAX_OBJECTS:
            value = self._queue.popleft()
            if id(value) not in self._seen:
                self._seen[id(value)] = value
                self._visit(value)
        del self._seen, self._layouts, self._queue

    def _holds(self, value: Any, depth: int = 0) -> bool:
        """Return whether `value` is an entropy function or a tuple with one. Queue the rest."""
        kind = type(value)
        if kind is BuiltinFunctionType or kind is MethodType:
            return is_source(value)
        if kind is tuple:
            shallow = depth < _MAX_TUPLE_DEPTH and len(value) <= _MAX_CONTAINER_SIZE
            return shallow and sum(self._holds(each, depth + 1) for each in value) > 0
        if id(kind) not in _PLAIN:
            self._queue.append(value)
        return False

    def _items(self, owner: Any, items: Iterable[tuple[Any, Any]]) -> None:
        for key, value in items:
            if id(type(value)) in _PLAIN or (type(key) is str and key in _SKIPPED):
                continue
            if self._holds(value):
                self._add(owner.__getitem__, owner.__setitem__, key)

    def _add(self, get: Callable[..., Any], put: Callable[..., Any], *place: Any) -> None:
        self.holders.append(Holder(functools.partial(get, *place), functools.partial(put, *place)))

    def _attribute(self, owner: object, name: str) -> None:
        if (value := getattr(owner, name)) is not None and self._holds(value):
            self._add(getattr, setattr, owner, name)

    def _visit(self, value: Any) -> None:
        kind = type(value)
        if kind is FunctionType:
            self._function(value)
        elif id(kind) in _DICTS:
            if len(value) <= _MAX_CONTAINER_SIZE:
                self._items(value, dict.copy(value).items())
            if kind is defaultdict:
                self._attribute(value, "default_factory")
        elif kind is list:
            if len(value) <= _MAX_CONTAINER_SIZE:
                self._items(value, enumerate(value.copy()))
        elif kind is staticmethod or kind is classmethod:
            self._holds(value.__func__)
        elif kind is property:
            self._holds(value.fget)
        elif kind is functools.partial:
            self._partial(value)
        elif issubclass(kind, type):
            self._class(value)
        else:
            self._instance(value)

    def _function(self, function: FunctionType) -> None:
        if not self._is_own(function.__module__):
            return
        self._attribute(function, "__defaults__")
        self._holds(function.__kwdefaults__)
        self._holds(getattr(function, "__wrapped__", None))
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # It is empty.
                self._attribute(cell, "cell_contents")
        if function.__code__.co_filename.startswith("<attrs "):
            names = function.__globals__
            self._items(names, [(k, v) for k, v in names.items() if k.startswith("__attr_")])

    def _partial(self, partial: Any) -> None:
        def put(parts: tuple[Any, ...]) -> None:
            partial.__setstate__((*parts, partial.keywords, vars(partial)))

        self._holds(partial.keywords)
        if self._holds((partial.func, partial.args)):
            self._add(lambda: (partial.func, partial.args), put)

    def _class(self, cls: type) -> None:
        attributes = namespace(cls).copy()
        if not self._is_own(attributes.get("__module__")):
            return
        self._queue.extend(mro(cls)[1:-1])
        if "__pydantic_validator__" in attributes:
            self.models.append(cls)
        for name, value in attributes.items():
            if id(type(value)) in _PLAIN or name in _SKIPPED:
                continue
            if type(value) is staticmethod and self._holds(value.__func__):
                self._add(
                    lambda name: namespace(cls)[name].__func__,
                    lambda name, new: type.__setattr__(cls, name, staticmethod(new)),
                    name,
                )
            elif self._holds(value):
                self._add(namespace(cls).get, functools.partial(type.__setattr__, cls), name)

    def _instance(self, instance: object) -> None:
        own, dictionary, slots = self._layout(type(instance))
        attributes = dictionary.__get__(instance) if dictionary else None
        if type(attributes) is dict:
            if own:
                self._items(attributes, attributes.copy().items())
            else:  # It may be a library's wrapper around one of the application's functions.
                self._queue.extend(v for v in list(attributes.values()) if type(v) is FunctionType)
        for slot in slots:
            try:
                value = slot.__get__(instance)
            except AttributeError:
                continue
            if id(type(value)) not in _PLAIN and self._holds(value):
                self._add(slot.__get__, slot.__set__, instance)

    def _layout(self, cls: type) -> tuple[bool, Any, list[Any]]:
        """Return whether to search a class's instances, and its `__dict__` and slot descriptors."""
        if id(cls) not in self._layouts:
            bases = [namespace(base).copy() for base in mro(cls)]
            module = bases[0].get("__module__")
            own = self._is_own(module) or cls is SimpleNamespace
            own = own or (type(module) is str and module in _FIELD_MODULES)
            found = (base.get("__dict__") for base in bases)
            kinds = types.GetSetDescriptorType, types.MemberDescriptorType
            dictionary = next((each for each in found if type(each) in kinds), None)
            members = (v for base in bases if own and "__slots__" in base for v in base.values())
            slots = [each for each in members if type(each) is types.MemberDescriptorType]
            self._layouts[id(cls)] = own, dictionary, slots
            self._queue.append(cls)
        return self._layouts[id(cls)]

    def _is_own(self, module: object) -> bool:
        return type(module) is str and module in self._modules
