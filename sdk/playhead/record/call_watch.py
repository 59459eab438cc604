"""Watches what a call does to its arguments, so that its stub can do the same."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from playhead.boundary.scope import Call
from playhead.envelope.values import Json
from playhead.record.call_context import ChangedFields
from playhead.record.intake import Intake
from playhead.record.plain_data import PlainData, is_simple


class CallWatch:
    """Made as a call begins."""

    def __init__(
        self, call: Call, intake: Intake, changed: ChangedFields, *, is_stubbed_later: bool
    ) -> None:
        self._changed, self._excluded = changed, call.exclude
        self._subjects = [(each, changed.look(each)) for each in intake.subjects]
        self._arguments = changeable(call) if is_stubbed_later else {}
        self._before = self._copies()

    def changes(self) -> Json:
        """The arguments that the call changed, `before` and `after`. None if there are none."""
        for subject, before in self._subjects:
            self._changed.look(subject, before)
        after = {name: data for name, data in self._copies().items() if data != self._before[name]}
        return (
            {"before": {name: self._before[name] for name in after}, "after": after}
            if after
            else None
        )

    def _copies(self) -> dict[str, Json]:
        plain = PlainData(self._excluded, everything=True)
        return {name: plain.encode(value) for name, value in self._arguments.items()}


def changeable(call: Call) -> dict[str, Any]:
    """The arguments that a call could change, by name."""
    given = call.input if isinstance(call.input, Mapping) else {}
    named = {**(call.context or {}), **given}
    return {name: value for name, value in named.items() if not is_simple(value)}
