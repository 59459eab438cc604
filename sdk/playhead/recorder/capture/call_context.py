"""Captures a call's context: the data besides its arguments that decides its result.

That is the fields of `self` and the closure variables that a tool reads, a framework's per-run
settings, and the headers that the application set. It is stored in the input, under `CONTEXT`.
"""

from __future__ import annotations

import re
import weakref
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

from playhead.boundary.http import Headers
from playhead.boundary.scope import Call
from playhead.envelope import generated, values
from playhead.envelope.values import Json
from playhead.envelope.values.introspection import get_state, is_class, qualname
from playhead.recorder.capture.code_reads import BoundFunction
from playhead.recorder.capture.plain_data import (
    PlainData,
    has_fields,
    is_incidental,
    is_simple,
    names_a_user_or_account,
)
from playhead_exporter.redact.secrets.names import secrecy_in_header

SELF, CLOSURE, HEADERS = "self", "closure", "headers"

# Set by a client, a tracer or a provider's SDK, and so by the machine rather than the program.
_TRANSPORT_HEADER = re.compile(
    r"accept(-encoding|-charset)?|content-.*|host|connection|keep-alive|te|transfer-encoding"
    r"|expect|date|origin|(http-)?referer|baggage|b3|pragma|cache-control|if-(none|modified).*"
    r"|(proxy|sec|openai|anthropic|amz|mcp|langsmith|sentry|newrelic|elastic|uber|ot)(-.*)?"
    r"|x-(stainless|amzn?|goog|ms|b3|datadog|litellm|forwarded|fern|vertex|title)\b(?!-target).*"
    r"|.*(sdk|version|agent|trace|retry|attempt|timeout|signature|hmac|checksum|session).*"
    r"|x-client(-name|-source)?"
)
_UNSTABLE_HEADER = re.compile(
    r"expires|last-modified|etag|age|vary|.*(timing|time|duration|reset).*"
)
# Text that looks randomly generated, such as an id or a key.
_RANDOM = re.compile(
    rf"{generated.ID}|(?=[A-Za-z0-9]{{6}})(?:[A-Za-z]+\d+[A-Za-z]|\d+[A-Za-z]+\d)"
    r"|[A-Za-z0-9]{20}|(?:[a-z]+[A-Z]+){3}"
)


def of_call(
    call: Call, plain: PlainData, body: BoundFunction | None, excluded: frozenset[str]
) -> dict[str, Json]:
    """Return the context of a function call, without the `excluded` names."""
    context = {}
    if body is not None:
        if body.owner is not None and excluded.isdisjoint((SELF, "cls")):
            read = _without(body.fields_read(), excluded)
            if fields := plain.fields(_class_of(body.owner).__name__, read):
                context[SELF] = {**values.encode_opaque(_class_of(body.owner)), "fields": fields}
        context[CLOSURE] = plain.fields("", _without(body.variables_read(), excluded))
    for name, value in (call.context or {}).items():
        context[name] = plain.of(name, value)
    return {name: data for name, data in context.items() if data not in (None, {})}


def of_request(headers: Headers) -> dict[str, Json]:
    """Return the context of an HTTP request: the headers that the application chose."""
    chosen = {
        name: value
        for key, value in headers
        if (name := _chosen_name(key))
        and not is_incidental("", name, value)
        and (
            names_a_user_or_account(name) or not looks_random(value)
        )  # Any header may hold a secret.
    }
    return {HEADERS: values.encode(chosen)} if chosen else {}


def of_response(headers: Headers) -> Json:
    """Return the headers of the program's own response that a replay compares."""
    pairs = [(name.lower(), value) for name, value in headers]
    # Middleware derives these from the clock, or from a body that redaction may have changed.
    stable = [(name, value) for name, value in pairs if not _UNSTABLE_HEADER.fullmatch(name)]
    essential = {name: value for name, value in pairs if name in ("content-type", "location")}
    return values.encode(of_request(stable).get(HEADERS, {}) | essential)


@lru_cache(maxsize=256)
def _chosen_name(key: str) -> str | None:
    """Return a header's name in lower case, or None for a transport header or a credential."""
    name = key.lower()
    return None if _TRANSPORT_HEADER.fullmatch(name) or secrecy_in_header(name) else name


def looks_random(text: str) -> bool:
    return _RANDOM.search(text[:1000]) is not None


def _without(read: dict[str, Any], excluded: frozenset[str]) -> dict[str, Any]:
    """Drop the excluded fields. `exclude=` may name one as `user`, `user.id` or `self.user`."""
    names = {each.removeprefix("self.") for each in excluded}
    return {
        name: value
        for name, value in read.items()
        if name not in names and name.partition(".")[0] not in names
    }


def _class_of(owner: Any) -> type:
    return owner if is_class(owner) else type(owner)


class ChangedFields:
    """Finds the fields and closure variables that change during a run, such as `Account.calls`.

    A replay does not compare them, since a stub does not run the code that changes them.
    """

    def __init__(self) -> None:
        self.names: set[str] = set()
        self._seen: dict[int, tuple[weakref.ref[Any], dict[str, Any]]] = {}

    def look(self, subject: Any, before: dict[str, Any] | None = None) -> dict[str, Any]:
        """Return an object's or closure's fields, and add those that have changed to `names`.

        They are compared with the last call's result, and with `before`, an earlier result.
        """
        now = dict(_state(subject))
        holder = subject.function if type(subject) is BoundFunction else subject
        reference, last = self._seen.get(id(holder), (None, None))
        for earlier in (before, last if reference and reference() is holder else None):
            if earlier is not None:
                changed = (name for name in earlier | now if earlier.get(name) != now.get(name))
                self.names.update(changed)
        with suppress(TypeError):  # It takes no weak reference, and must not be kept alive.
            self._seen[id(holder)] = weakref.ref(holder), now
        return now

    def look_again(self) -> None:
        """Check every object seen so far for changed fields. Call this as the run ends."""
        for reference, _ in list(self._seen.values()):
            if (holder := reference()) is not None:
                self.look(
                    BoundFunction.of(holder) if hasattr(type(holder), "__closure__") else holder
                )


def _state(subject: Any) -> Iterator[tuple[str, Any]]:
    if type(subject) is BoundFunction:
        simple = {name: each for name, each in subject.variables().items() if is_simple(each)}
        owner, fields = CLOSURE, simple | subject.variables_read()
    else:
        owner, fields = qualname(_class_of(subject)), _fields(subject)
    for name, value in fields.items():
        yield f"{owner}.{name}", values.canonical(values.encode(value))


def _fields(subject: Any, depth: int = 1) -> dict[str, Any]:
    """Return an object's scalar fields, also `depth` objects down, and its containers' lengths."""
    found: dict[str, Any] = {}
    for name, value in (vars(subject) if is_class(subject) else get_state(subject)).items():
        if is_simple(value):
            found[name] = value
        elif type(value) in (list, dict, set):
            found[name] = len(value)
        elif depth and not is_class(value) and has_fields(type(value)):
            found |= {f"{name}.{key}": each for key, each in _fields(value, depth - 1).items()}
    return found
