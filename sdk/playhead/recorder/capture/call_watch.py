"""Detects the changes that a call makes to its arguments, so that its stub can repeat them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from playhead.boundary.scope import Call
from playhead.envelope.node import CONTEXT
from playhead.envelope.values import Json
from playhead.envelope.values.form import TYPE
from playhead.recorder.capture.call_context import ChangedFields
from playhead.recorder.capture.input import CapturedCall
from playhead.recorder.capture.plain_data import PlainData, is_simple


class ArgumentWatcher:
    """Copies a call's mutable arguments as it begins, to compare them when it ends."""

    def __init__(
        self, call: Call, captured: CapturedCall, changed: ChangedFields, *, is_stubbed_later: bool
    ) -> None:
        self._changed, self._excluded = changed, call.exclude
        self._subjects = [(each, changed.look(each)) for each in captured.captured_objects]
        self._arguments = mutable_arguments(call) if is_stubbed_later else {}
        self._context = {name: _key(call, name) for name in call.context or ()}
        self._before = self._copies()

    def changes(self) -> Json:
        """Return the changed arguments, as `before` and `after`, or None if there are none."""
        for subject, before in self._subjects:
            self._changed.look(subject, before)
        after = {name: data for name, data in self._copies().items() if data != self._before[name]}
        for name, key in self._context.items():
            if key in after:
                paths = _changed_paths(f"{CONTEXT}.{name}", self._before[key], after[key])
                self._changed.names.update(paths)
        return (
            {"before": {name: self._before[name] for name in after}, "after": after}
            if after
            else None
        )

    def _copies(self) -> dict[str, Json]:
        plain = PlainData(self._excluded, everything=True)
        return {name: plain.encode(value) for name, value in self._arguments.items()}


def mutable_arguments(call: Call) -> dict[str, Any]:
    """Return a call's mutable arguments and mutable `context` values, by name."""
    named = {_key(call, name): value for name, value in (call.context or {}).items()}
    named |= _given(call)
    return {name: value for name, value in named.items() if not is_simple(value)}


def _given(call: Call) -> Mapping[str, Any]:
    return call.input if isinstance(call.input, Mapping) else {}


def _key(call: Call, name: str) -> str:
    """Return the key for `call.context[name]`: `name`, prefixed if an argument has that name."""
    return f"{CONTEXT}.{name}" if name in _given(call) else name


def _changed_paths(path: str, before: Json, after: Json) -> Iterator[str]:
    """Yield the dotted paths at which two dicts differ. Objects are left to `ChangedFields`."""
    if before == after or (type(after) is dict and TYPE in after and "fields" in after):
        return
    if type(before) is type(after) is dict and TYPE not in before and TYPE not in after:
        for key in before | after:
            yield from _changed_paths(f"{path}.{key}", before.get(key), after.get(key))
    else:
        yield path
