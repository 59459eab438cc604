"""The decorators that mark a function as an agent, a step, a model, a tool or a retrieval."""

from __future__ import annotations

import functools
import inspect
import json
import weakref
from collections.abc import Callable, Iterable, Mapping
from types import FunctionType, MethodType
from typing import Any, Protocol, TypeVar, overload

import playhead_semconv as semconv
from playhead.boundary import callers
from playhead.boundary.scope import Call, ProcessState, active_scope
from playhead.boundary.seam import across, cross
from playhead.boundary.signatures import signature_of, wraps
from playhead.envelope.node import EXECUTING_KINDS, Kind
from playhead.envelope.values.classes import importable_name

F = TypeVar("F", bound=Callable[..., Any])

Describe = Callable[[tuple[Any, ...], dict[str, Any]], Call | None]

marked: weakref.WeakValueDictionary[str, Callable[..., Any]] = weakref.WeakValueDictionary()
"""The most recently decorated function for each entry point (`module:name`)."""


def entry_point(function: object) -> str | None:
    """Return a function's `module:name`. For a script, `module` is its importable name."""
    module, name = getattr(function, "__module__", None), getattr(function, "__qualname__", None)
    if not (isinstance(module, str) and isinstance(name, str)):
        return None
    is_script = module in ("__main__", "__mp_main__")
    return f"{importable_name(module) if is_script else module}:{name}"


class Decorator(Protocol):
    @overload
    def __call__(
        self, function: F, /, *, name: str | None = None, exclude: Iterable[str] = ()
    ) -> F: ...

    @overload
    def __call__(
        self, *, name: str | None = None, exclude: Iterable[str] = ()
    ) -> Callable[[F], F]: ...


def _decorator(kind: Kind, doc: str) -> Decorator:
    def decorator(
        function: Any = None, /, *, name: str | None = None, exclude: Iterable[str] = ()
    ) -> Any:
        return _decorate(function, kind, name, exclude, {})

    decorator.__name__ = decorator.__qualname__ = kind
    decorator.__doc__ = (
        f"{doc}\n\nUse it bare, or with `name=` and `exclude=`. That names arguments, fields "
        "and closure variables, which are then neither stored nor matched."
    )
    return decorator


agent = _decorator("agent", "Mark an entry point. The outermost one is a run; it runs in replay.")
step = _decorator("step", "Mark a phase of an agent. It runs in replay, and is compared.")
llm = _decorator("llm", "Mark a model call that does not go over HTTP. It is stubbed in replay.")
tool = _decorator("tool", "Mark a tool. It is stubbed in replay, with all that it calls.")


@overload
def retrieval(
    function: F,
    /,
    *,
    name: str | None = None,
    exclude: Iterable[str] = (),
    source: str | None = None,
    version: str | None = None,
) -> F: ...


@overload
def retrieval(
    *,
    name: str | None = None,
    exclude: Iterable[str] = (),
    source: str | None = None,
    version: str | None = None,
) -> Callable[[F], F]: ...


def retrieval(
    function: Any = None,
    /,
    *,
    name: str | None = None,
    exclude: Iterable[str] = (),
    source: str | None = None,
    version: str | None = None,
) -> Any:
    """Mark a search function, which is stubbed in replay. `source` and `version` label its data."""
    stated = {semconv.GEN_AI_DATA_SOURCE_ID: source, semconv.RETRIEVAL_VERSION: version}
    attributes = {key: str(value) for key, value in stated.items() if value is not None}
    return _decorate(function, "retrieval", name, exclude, attributes)


def _decorate(
    function: Any, kind: Kind, name: str | None, exclude: Iterable[str], attributes: dict[str, str]
) -> Any:
    if name is not None and not (isinstance(name, str) and name):
        raise TypeError(f"name= of @playhead.{kind} must be a string, and not empty: {name!r}")
    excluded = frozenset([exclude] if isinstance(exclude, str) else exclude)
    if function is None:
        return lambda function: _decorate(function, kind, name, excluded, attributes)
    if isinstance(function, classmethod | staticmethod):
        return type(function)(_decorate(function.__func__, kind, name, excluded, attributes))
    if not callable(function) or inspect.isclass(function):
        raise TypeError(
            f"@playhead.{kind} goes on a function or a method, not on {function!r}. "
            f'To give a name, write @playhead.{kind}(name="...").'
        )
    if kind in EXECUTING_KINDS and inspect.isfunction(function):
        callers.add_application(function.__module__)
    label = name or _name_of(function)
    arguments = _ArgumentBinder(function, excluded)

    def describe(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call | None:
        if active_scope() is None and not ProcessState.watchers:
            return None
        values = arguments.by_name(args, kwargs)
        stated = attributes
        if kind in ("tool", "retrieval"):
            stated = {**attributes, semconv.TOOL_SIGNATURE: arguments.roles(values)}
        body = None if kind in EXECUTING_KINDS else arguments.bound(function, args)
        return Call(
            kind, label, values, attributes=stated, function=wrapper, body=body, exclude=excluded
        )

    wrapper = _wrap(function, describe)
    if excluded and type(wrapper) is FunctionType:
        vars(wrapper)["_playhead_excluded"] = excluded  # Read if a framework makes it a tool.
    if (entry := entry_point(function)) is not None:
        marked[entry] = wrapper
    return wrapper


def _wrap(function: Any, describe: Describe) -> Any:
    is_generator = inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)
    if inspect.iscoroutinefunction(function) and inspect.isroutine(function):

        @wraps(function)
        async def async_wrapper(*args: Any, **kwargs: Any) -> Any:
            if (call := describe(args, kwargs)) is None:
                return await function(*args, **kwargs)
            return await across(call, functools.partial(function, *args, **kwargs))

        return async_wrapper

    if (inspect.isfunction(function) or inspect.ismethod(function)) and not is_generator:

        @wraps(function)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            if (call := describe(args, kwargs)) is None:
                return function(*args, **kwargs)
            return cross(call, functools.partial(function, *args, **kwargs))

        return wrapper

    from playhead.boundary.proxy import Marked

    def proxied(target: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        bound = instance is not None and target is not function
        if (call := describe((instance, *args) if bound else args, kwargs)) is None:
            return target(*args, **kwargs)
        return cross(call, functools.partial(target, *args, **kwargs))

    return Marked(function, proxied)


def _name_of(function: Any) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    return str(getattr(function, "__name__", type(function).__name__))


def _names_in(function: Any) -> set[str]:
    """Return the closure variables, globals and attributes that a function's code mentions."""
    codes, names = [getattr(inspect.unwrap(function), "__code__", None)], set[str]()
    for code in codes:
        if inspect.iscode(code):
            names.update(code.co_freevars, code.co_names)
            codes += code.co_consts
    return names


def _is_same(value: object, default: object) -> bool:
    # Only builtin types are compared, since any other `==` would run the user's code.
    kind = type(value)
    is_builtin = kind is str or kind is int or kind is float
    return value is default or (is_builtin and kind is type(default) and value == default)


class _ArgumentBinder:
    """Maps a call's arguments to parameter names, so that `f(1)` and `f(x=1)` are equal."""

    def __init__(self, function: Any, excluded: frozenset[str]) -> None:
        try:
            self._signature: inspect.Signature | None = signature_of(function)
        except (TypeError, ValueError):
            self._signature = None
        parameters = self._signature.parameters if self._signature else {}
        self._varkw = next((n for n, p in parameters.items() if p.kind is p.VAR_KEYWORD), None)
        self._varargs = next((n for n, p in parameters.items() if p.kind is p.VAR_POSITIONAL), None)
        unknown = excluded - parameters.keys()
        unknown = unknown and unknown - _names_in(function) - {n for n in unknown if "." in n}
        if self._signature and not self._varkw and unknown:
            raise ValueError(
                f"exclude= names {', '.join(sorted(unknown))}, but the arguments of "
                f"{_name_of(function)} are: {', '.join(parameters) or 'none'}."
            )
        receiver = {next(iter(parameters), "")} & {"self", "cls"}
        self._is_method, self._excluded = bool(receiver), excluded | receiver
        named = {n: p for n, p in parameters.items() if n not in (self._varkw, self._varargs)}
        self._defaults = {n: p.default for n, p in named.items() if p.default is not p.empty}
        required = sorted(named.keys() - self._defaults)
        self._roles = {"required": required, "excluded": sorted(excluded)}

    def bound(self, function: Any, args: tuple[Any, ...]) -> Any:
        """Return the function bound to its `self` if it is a method, else the function."""
        is_bound = self._is_method and args and args[0] is not None
        return MethodType(function, args[0]) if is_bound else function

    def roles(self, values: Mapping[str, Any]) -> str:
        """Return JSON that lists the required, excluded and defaulted parameters of this call."""
        defaults = [n for n, d in self._defaults.items() if n in values and _is_same(values[n], d)]
        roles = {**self._roles, "defaults": defaults}
        return json.dumps({role: names for role, names in roles.items() if names})

    def by_name(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Mapping[str, Any]:
        values = self._bind(args, kwargs)
        if values is None:
            # The arguments do not fit the signature, which may not be the real one. The call is
            # still a node, or it would run for real in a replay. Positional arguments are dropped
            # if any parameter is excluded, since there is no telling which one it is.
            values = {**({} if self._excluded else {"args": list(args)}), **kwargs}
        return {name: value for name, value in values.items() if name not in self._excluded}

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any] | None:
        if self._signature is None:
            return None
        try:
            bound = self._signature.bind(*args, **kwargs)
        except TypeError:
            return None
        bound.apply_defaults()
        values = dict(bound.arguments)
        if self._varargs:
            values[self._varargs] = list(values[self._varargs])
        if self._varkw and self._varkw not in self._excluded:
            rest = values.pop(self._varkw)
            if rest.keys() & values.keys():
                rest = {self._varkw: {k: v for k, v in rest.items() if k not in self._excluded}}
            values.update(rest)
        return values
