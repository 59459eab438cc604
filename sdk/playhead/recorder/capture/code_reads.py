"""Finds, from a function's bytecode, which fields of `self` and closure variables it reads."""

from __future__ import annotations

import dis
import functools
import inspect
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import CodeType, FunctionType, MethodType
from typing import Any

from playhead.envelope.values.introspection import class_attribute, get_state, is_class
from playhead.recorder.capture.plain_data import has_fields, is_simple

Chain = tuple[str, ...]
"""A variable and the attributes that are taken from it: `("self", "user", "id")`."""

_MISSING: Any = object()


@dataclass(slots=True)
class BoundFunction:
    """The application's own function behind a call, with the values that are bound to it."""

    function: FunctionType
    owner: Any = None
    """The function's `self`, if it is a method."""
    bound: dict[str, Any] = field(default_factory=dict)
    """The positional arguments that `functools.partial` supplies, by parameter name."""
    excluded: frozenset[str] = frozenset()

    @classmethod
    def of(cls, body: Any) -> BoundFunction | None:
        """Unwrap partials, methods and decorators. Return None for a built-in function."""
        owner, given, excluded = None, (), frozenset[str]()
        for _ in range(20):
            if type(body) is functools.partial:
                body, given = body.func, (*body.args, *given)
            elif type(body) is MethodType:
                body, owner = body.__func__, body.__self__
            elif isinstance(body, FunctionType) and hasattr(body, "__wrapped__"):
                excluded |= getattr(body, "_playhead_excluded", frozenset())
                body = body.__wrapped__
            elif type(body) is FunctionType:
                names = body.__code__.co_varnames[owner is not None : body.__code__.co_argcount]
                return cls(body, owner, dict(zip(names, given, strict=False)), excluded)
            elif type(call := class_attribute(type(body), "__call__")) is FunctionType:
                body, owner = call, body
            else:
                break
        return None

    def variables(self) -> dict[str, Any]:
        """Return the current values of the closure's variables and the bound arguments."""
        found = dict(self.bound)
        cells = self.function.__closure__ or ()
        for name, cell in zip(self.function.__code__.co_freevars, cells, strict=True):
            try:
                found[name] = cell.cell_contents
            except ValueError:  # It has not been assigned yet.
                continue
        return found

    def variables_read(self) -> dict[str, Any]:
        """Return the scalars that the code reads from its closure, by path: `settings.shop`."""
        variables = self.variables()
        chains = (each for each in _chains(self.function.__code__) if each[0] in variables)
        return dict(_simple_ends((chain, variables[chain[0]]) for chain in chains))

    def fields_read(self) -> dict[str, Any]:
        """Return the scalars that the code reads from `self`, directly or via other methods."""
        if self.owner is None:
            return {}
        cls = self.owner if is_class(self.owner) else type(self.owner)
        chains = _chains_of_self(self.function.__code__, cls, set())
        return dict(_simple_ends((chain, _attribute(self.owner, chain[0])) for chain in chains))


def _simple_ends(chains: Iterator[tuple[Chain, Any]]) -> Iterator[tuple[str, Any]]:
    """Follow each chain of attributes to its first scalar, and yield the path and the value."""
    for chain, value in chains:
        for length in range(1, len(chain) + 1):
            if is_simple(value):
                yield ".".join(chain[:length]), value
                break
            if length == len(chain) or not has_fields(type(value)):
                break
            value = _attribute(value, chain[length])


def _attribute(owner: Any, name: str) -> Any:
    if not is_class(owner) and name in (state := get_state(owner)):
        return state[name]
    found = class_attribute(owner if is_class(owner) else type(owner), name)
    return _MISSING if found is None else found


def _chains_of_self(code: CodeType, cls: type, seen: set[CodeType]) -> Iterator[Chain]:
    seen.add(code)
    for variable, *attributes in _chains(code):
        if not (attributes and code.co_argcount and variable == code.co_varnames[0]):
            continue
        member = class_attribute(cls, attributes[0])
        member = member.fget if type(member) is property else member
        if not isinstance(member, FunctionType):  # A hook's or a tracer's proxy passes too.
            yield tuple(attributes)
        elif (inner := getattr(inspect.unwrap(member), "__code__", code)) not in seen:
            yield from _chains_of_self(inner, cls, seen)


@functools.lru_cache(maxsize=1024)
def _chains(code: CodeType) -> tuple[Chain, ...]:
    found: list[list[str]] = []
    chain: list[str] | None = None
    for step in dis.get_instructions(code):
        if "LOAD_FAST" in step.opname or step.opname == "LOAD_DEREF":
            # One instruction may load two variables.
            names = step.argval if type(step.argval) is tuple else (step.argval,)
            found += [[name] for name in names]
            chain = found[-1]
        elif step.opname in ("LOAD_ATTR", "LOAD_METHOD") and chain is not None:
            chain.append(step.argval)
        elif step.opname != "EXTENDED_ARG":
            chain = None
    inner = (each for each in code.co_consts if type(each) is CodeType)
    nested = [chain for each in inner for chain in _chains(each) if chain[0] in each.co_freevars]
    return tuple(dict.fromkeys([*map(tuple, found), *nested]))
