"""Gives pydantic's compiled validators the hooked form of their default factories."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from types import BuiltinFunctionType, MethodType
from typing import Any


def refresh(models: Iterable[Any], replacement: Callable[[Any], Any]) -> None:
    """Compile again, from the same schema, each validator that holds a replaced factory.

    `model_rebuild` would run the application's schema hooks again, and leave a model without a
    validator for a moment.
    """
    visited: dict[int, bool] = {}
    stale = [
        model
        for model in models
        if vars(model).get("__pydantic_complete__")
        and _update(vars(model).get("__pydantic_core_schema__"), replacement, visited)
    ]
    # The validator of a complete model would be used again as it is, in the models that nest it.
    for model in stale:
        model.__pydantic_complete__ = False
    try:
        for model in stale:
            _compile(model)
    finally:
        for model in stale:
            model.__pydantic_complete__ = True


def _compile(model: Any) -> None:
    validator = model.__pydantic_validator__
    if type(validator).__name__ == "SchemaValidator":
        build, arguments = validator.__reduce__()
        model.__pydantic_validator__ = build(*arguments)
    elif hasattr(model, "model_rebuild"):  # A plugin has wrapped it, and has to again.
        model.model_rebuild(force=True, raise_errors=False)


def _update(schema: Any, replacement: Callable[[Any], Any], visited: dict[int, bool]) -> bool:
    """Replace the factories in a schema, and say whether it has any that were replaced."""
    if type(schema) is not dict and type(schema) is not list and type(schema) is not tuple:
        return False
    if id(schema) in visited:
        return visited[id(schema)]
    visited[id(schema)] = changed = False
    parts: Iterable[Any] = schema
    if type(schema) is dict:
        factory = schema.get("default_factory")
        if type(factory) is BuiltinFunctionType or type(factory) is MethodType:
            schema["default_factory"] = replacement(factory)
            changed = schema["default_factory"] is not factory
        parts = schema.values()
    for part in parts:
        if type(part) is not str:
            changed |= _update(part, replacement, visited)
    visited[id(schema)] = changed
    return changed
