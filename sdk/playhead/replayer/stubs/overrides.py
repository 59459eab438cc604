"""Builds the answer to a call from the value that `override=` has for it."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import playhead_semconv as semconv
from playhead.boundary.scope import Call
from playhead.envelope import values
from playhead.envelope.node import EXECUTING_KINDS, GENERATOR_SHAPES, Node
from playhead.envelope.selectors import selector_prefix
from playhead.recorder.capture.input import CapturedCall
from playhead.replayer.matching.call_matcher import Substitute
from playhead.replayer.options import (
    InvalidOptionError,
    NamedError,
    find_error_class,
    is_error_class,
)
from playhead.replayer.stubs import override_http, override_query
from playhead_exporter.redact import Redactor


def substitute(
    value: Any, call: Call, captured: CapturedCall, example: Node | None, redactor: Redactor
) -> Substitute:
    """Return the substitute that serves `value`, or raises it if it is an exception.

    `example` is a recorded call of the same function, which shows whether it returns or streams.
    """
    if captured.kind in EXECUTING_KINDS and call.function is None:
        raise InvalidOptionError(
            "A framework's own agents and steps always run. Name a call inside it."
        )
    shape = call.shape if example is None or example.state == "open" else example.shape
    node = Node(
        id="",
        parent_id=None,
        kind=captured.kind,
        name=captured.name,
        state="returned",
        selector=example.selector if example else selector_prefix(captured.kind, captured.name),
        shape=shape,
        input_data=captured.data,
    )
    if isinstance(value, BaseException | NamedError) or is_error_class(value):
        error = _exception(value)
        node = replace(
            node,
            state="raised",
            error_data=redactor.data(values.encode_error(error)),
            attributes={semconv.ERROR_TYPE: type(error).__qualname__},
        )
        return Substitute(node, error)
    if shape == "exchange":
        return Substitute(override_http.exchange(node, value, captured))
    if shape == "process":
        return Substitute(replace(node, output_data=redactor.data(_process_output(value))))
    if captured.kind == "db":
        value = override_query.result(value, captured, example)
    elif shape in GENERATOR_SHAPES:
        items = list(value) if isinstance(value, list | tuple | Iterator) else [value]
        pairs = [_convert(item, call) for item in items]
        served, kept = [result for result, _ in pairs], [data for _, data in pairs]
        return Substitute(replace(node, output_data=redactor.data(kept)), values=served)
    result, data = _convert(value, call)
    return Substitute(replace(node, output_data=redactor.data(data)), values=(result,))


def _exception(value: Any) -> BaseException:
    if isinstance(value, BaseException):
        return value.with_traceback(None)
    named = isinstance(value, NamedError)
    cls: type[BaseException] = find_error_class(value.name) if named else value
    arguments = (value.message,) if named and value.message else ()
    for attempt in (arguments, arguments or (cls.__name__,)):
        with contextlib.suppress(TypeError):
            return cls(*attempt)
    # A client's error wants its request and response, and a handler mostly needs only the class.
    return cls.__new__(cls, *arguments)


def _process_output(value: Any) -> values.Json:
    given = {"status": value} if type(value) is int else value
    if not (type(given) is dict and given and given.keys() <= {"status", "stdout", "stderr"}):
        given = {"stdout": value}
    streams = {name: given.get(name, "") for name in ("stdout", "stderr")}
    if type(status := given.get("status", 0)) is not int or not -64 <= status <= 255:
        raise InvalidOptionError(f"An exit status is a whole number up to 255, not {status!r}.")
    texts = {k: v if isinstance(v, str | bytes) else json.dumps(v) for k, v in streams.items()}
    return values.encode({"status": status, **texts})


def _convert(value: Any, call: Call) -> tuple[Any, values.Json]:
    """Return the value in the form that the caller expects, and in the form that is recorded."""
    if call.from_plain is None or not _is_plain(value):
        return value, values.encode(call.store(value) if call.store else value)
    if call.kind == "retrieval":
        hits = value if isinstance(value, list) else [value]
        value = [{"content": hit} if isinstance(hit, str) else hit for hit in hits]
    data = values.encode(stored := call.from_plain(value))
    return call.rebuild(stored) if call.rebuild else stored, data


def _is_plain(value: Any) -> bool:
    if type(value) in (list, dict):
        return all(map(_is_plain, value.values() if type(value) is dict else value))
    return value is None or type(value) in (str, int, float, bool)
