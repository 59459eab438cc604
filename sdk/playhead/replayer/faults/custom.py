"""`register_fault`, through which users define their own kinds of fault."""

from __future__ import annotations

import inspect
import json
import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, TypeVar, overload

from playhead.envelope import values
from playhead.envelope.node import GENERATOR_SHAPES, Node
from playhead.envelope.selectors import Selector
from playhead.replayer.faults import injection, table
from playhead.replayer.faults.kind import FaultKind, FaultTarget, InvalidFaultError
from playhead.replayer.matching.call_matcher import Substitute

F = TypeVar("F", bound=Callable[[Node], Any])
On = str | Iterable[str] | Callable[[Node], object]

_NAME = re.compile(r"[A-Za-z][\w.-]*")


@overload
def register_fault(name: str, function: F, *, on: On = "tool") -> F: ...
@overload
def register_fault(name: str, *, on: On = "tool") -> Callable[[F], F]: ...
def register_fault(name: str, function: F | None = None, *, on: On = "tool") -> Any:
    """Register a kind of fault, directly or as a decorator.

    `function` receives the recorded node. It returns a result in the form of `node.output`, or an
    exception for the call to raise. For a model call over HTTP, a string is the model's answer.
    `on` says where the fault applies: selectors without a number, or a predicate on the node.
    """
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise InvalidFaultError(
            f"{name!r} cannot name a fault. Use letters, digits, hyphens and underscores, as in "
            '@playhead.register_fault("sold_out", on="tool:stock").'
        )
    if table.normalize(name) in (table.normalize(kind.name) for kind in table.BUILT_IN):
        raise InvalidFaultError(f"{name!r} is a built-in fault. Give yours another name.")
    needs, test = _parse_on(name, on)

    def register(make: F) -> F:
        if not callable(make) or inspect.iscoroutinefunction(make):
            raise InvalidFaultError(
                f"The fault {name} needs a plain function of one node, not {make!r}."
            )
        table.registered[table.normalize(name)] = FaultKind(
            name,
            needs,
            lambda target: bool(_call_user(name, test, target.node)),
            partial(_inject, name, make),
        )
        return make

    return register if function is None else register(function)


def _parse_on(name: str, on: On) -> tuple[str, Callable[[Node], object]]:
    if callable(on):
        return "a node that passes its on= test", on
    texts = on if isinstance(on, Iterable) and not isinstance(on, str) else [on]
    selectors = list(map(Selector.parse, texts))
    if not selectors or any(each.ordinal for each in selectors):
        raise InvalidFaultError(
            f"on= of the fault {name} takes selectors without a number, such as tool:refund. "
            f"Give the number where you use it: {name}@tool:refund#2."
        )
    needs = " or ".join(map(str, selectors))
    return needs, lambda node: any(each.covers(node.kind, node.name) for each in selectors)


def _call_user(name: str, function: Callable[[Node], Any], node: Node) -> Any:
    """Call a custom fault's function. If it raises, raise `InvalidFaultError` instead."""
    try:
        return function(node)
    except Exception as error:
        raise InvalidFaultError(
            f"The fault {name} raised {type(error).__name__}: {error}, given {node.title}. "
            "To have the call raise an exception, return it."
        ) from error


def _inject(name: str, make: Callable[[Node], Any], target: FaultTarget) -> Substitute:
    node = target.node
    made = _call_user(name, make, node)
    if isinstance(made, type) and issubclass(made, BaseException):
        made = _call_user(name, lambda _: made(), node)
    if isinstance(made, BaseException):
        return injection.serve_error(node, made)
    try:
        return _response(target, made) if target.is_exchange else _result(node, made)
    except (TypeError, ValueError) as error:
        raise InvalidFaultError(f"The fault {name} gave what cannot be served: {error}.") from error


def _result(node: Node, made: Any) -> Substitute:
    if node.shape in GENERATOR_SHAPES:
        made = [made] if isinstance(made, str | bytes | Mapping) else list(made)
    data = values.encode(made)
    if values.opaque_types(data):
        raise TypeError("its result cannot be stored. Give the type to playhead.register_type")
    return injection.serve_result(node, data)


def _response(target: FaultTarget, made: Any) -> Substitute:
    node, model = target.node, target.model
    if isinstance(made, str) and model is not None and model.generates:
        return model.serve_reply([{"type": "text", "content": made}], "stop")
    status = made.get("status") if isinstance(made, Mapping) else None
    if not isinstance(status, int) or not 200 <= status <= 599:
        raise TypeError('an HTTP reply is a dict such as {"status": 503, "body": "Busy"}')
    body = made.get("body", b"")
    if isinstance(body, str | bytes):
        recorded = injection.content_type(node) if status < 300 else ""
        media_type = recorded or "text/plain"
    else:
        body, media_type = json.dumps(body), "application/json"
    given = {str(key).lower(): str(value) for key, value in dict(made.get("headers", ())).items()}
    headers = list(({"content-type": media_type} | given).items())
    chunk = body.encode() if isinstance(body, str) else body
    return injection.serve_response(node, int(status), headers, [chunk])
