"""Compares a tool's arguments with those that a span kept, and rebuilds the tool's result."""

from __future__ import annotations

import contextlib
import dataclasses
import inspect
import json
import sys
import typing
from collections.abc import Callable, Mapping
from typing import Any

from playhead.boundary.signatures import signature_of, type_hints
from playhead.dialects.fields import Object, as_list, as_object
from playhead.dialects.partial_json import parse
from playhead.envelope import values
from playhead.envelope.node import Node
from playhead.envelope.values import Json
from playhead.replayer.foreign.conventions.span import parse_if_json
from playhead.replayer.foreign.request_match import whole_numbers

Function = Callable[..., Any] | None


def as_json(data: Json) -> Any:
    """Convert encoded arguments to the plain JSON that a model or a tracer would have written."""
    return whole_numbers(values.plain(_enum_values(data)))


def _enum_values(data: Json) -> Json:
    if isinstance(data, list):
        return list(map(_enum_values, data))
    if not isinstance(data, dict):
        return data
    if data.get("$type") == "enum" and "value" in data:
        return data["value"]
    return {key: _enum_values(part) for key, part in data.items()}


def paired(recorded: Any, now: Object, function: Function) -> tuple[Object, Object, list[str]]:
    """Return the span's and the call's arguments as dicts, and the names that the span lacks."""
    parameters = _parameters(function)
    named = _by_name(recorded, now)
    if len(now) == 1 and not named.keys() & now.keys() and as_object(*now.values()):
        [now] = now.values()  # A framework packed all the arguments into one Pydantic model.
    # These were left out of the call on purpose, as `self` and `exclude=` are.
    named = {k: v for k, v in named.items() if k in now or k not in (*parameters, "self", "cls")}
    extra = [name for name in now if name not in named]
    not_kept = [name for name in extra if name not in parameters or not isinstance(recorded, dict)]
    defaults = [name for name in extra if _is_default(now[name], parameters.get(name))]
    now = {name: each for name, each in now.items() if name not in (*not_kept, *defaults)}
    return named, _coerced(named, now), [name for name in not_kept if name not in defaults]


def _parameters(function: Function) -> Mapping[str, inspect.Parameter]:
    with contextlib.suppress(TypeError, ValueError):
        return signature_of(function).parameters if function else {}
    return {}


def _is_default(given: Any, parameter: inspect.Parameter | None) -> bool:
    if parameter is None:
        return False
    if parameter.default is parameter.empty:
        is_variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        return is_variadic and given in ([], {})
    return bool(as_json(values.encode(parameter.default)) == given)


def _by_name(recorded: Any, now: Object) -> Object:
    wrapped = isinstance(recorded, dict) and isinstance(recorded.get("kwargs"), dict)
    if wrapped and recorded.keys() <= {"args", "kwargs"} and "kwargs" not in now:
        by_keyword = recorded["kwargs"]
        free = [name for name in now if name not in by_keyword]
        given = as_list(recorded.get("args"))
        surplus = {"args": given[len(free) :]} if len(given) > len(free) else {}
        return {**dict(zip(free, given, strict=False)), **by_keyword, **surplus}
    if not isinstance(recorded, dict):
        return {"query" if "query" in now else next(iter(now), "input"): recorded}
    if recorded.keys() == {"query"} and "query" not in now:
        texts = (name for name, each in now.items() if isinstance(each, str))
        return {next(texts, "query"): recorded["query"]}
    return recorded


def _coerced(recorded: Any, now: Any) -> Any:
    """Return the arguments `now`, undoing a validator's changes: parsed strings, added nulls."""
    if isinstance(recorded, dict) and isinstance(now, dict):
        return {
            key: _coerced(recorded.get(key), each)
            for key, each in now.items()
            if each is not None or key in recorded
        }
    if isinstance(recorded, list) and isinstance(now, list) and len(recorded) == len(now):
        return list(map(_coerced, recorded, now))
    if isinstance(recorded, str) and not isinstance(now, str | None):
        return recorded if whole_numbers(parse(recorded)) == now else now
    return now


def result(span: Node, function: Function) -> Any:
    """Rebuild a result from a span's JSON or text, guided by the function's return annotation."""
    found, wanted = values.plain(span.output_data), _return_type(function)
    texts = [each for each in span.attributes.values() if isinstance(each, str)]
    if wanted is str:
        if isinstance(found, str):
            return found
        return next((text for text in texts if parse_if_json(text) == found), json.dumps(found))
    if function is not None and isinstance(found, str) and found in texts:
        scalar = parse(found)
        found = None if found in ("null", "None") else found if scalar is None else scalar
    if _needs_building(wanted) and (pydantic := sys.modules.get("pydantic")) is not None:
        return pydantic.TypeAdapter(wanted).validate_python(found)
    if isinstance(wanted, type) and dataclasses.is_dataclass(wanted):
        return wanted(**found)
    return found


def _return_type(function: Function) -> Any:
    try:
        return type_hints(function).get("return") if function else None
    except Exception:  # Evaluating an annotation can raise anything.
        return None


def _needs_building(wanted: Any) -> bool:
    if (origin := typing.get_origin(wanted)) is not None:
        return origin in (tuple, set) or any(map(_needs_building, typing.get_args(wanted)))
    return isinstance(wanted, type) and (
        dataclasses.is_dataclass(wanted)
        or hasattr(wanted, "model_validate")
        or wanted.__module__ in ("datetime", "decimal", "uuid")
    )
