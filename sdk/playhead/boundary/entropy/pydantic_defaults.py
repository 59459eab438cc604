"""Recompiles pydantic validators whose default factories are unhooked entropy functions."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from types import BuiltinFunctionType, MethodType
from typing import Any


def refresh(models: Iterable[Any], replacement: Callable[[Any], Any]) -> None:
    """Apply `replacement` to the models' default factories, and recompile the changed validators.

    Pydantic's `model_rebuild` is avoided: it would run the application's schema hooks again, and
    leave a model without a validator for a moment.
    """
    visited: dict[int, bool] = {}
    stale = [
        model
        for model in models
        if vars(model).get("__pydantic_complete__")
        and _update(vars(model).get("__pydantic_core_schema__"), replacement, visited)
    ]
    # Otherwise pydantic would reuse a model's old validator in the models that nest it.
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
    elif hasattr(model, "model_rebuild"):  # A plugin wrapped it, and must do so again.
        model.model_rebuild(force=True, raise_errors=False)


def _update(schema: Any, replacement: Callable[[Any], Any], visited: dict[int, bool]) -> bool:
    """Replace the default factories in a schema, and return whether any changed."""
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
