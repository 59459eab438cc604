"""Leaves out the fields and closure variables of a call's input that a replay does not compare."""

from __future__ import annotations

from collections.abc import Collection

from playhead.envelope.node import CONTEXT
from playhead.envelope.values import Json
from playhead.envelope.values.form import TYPE
from playhead.recorder.capture.call_context import CLOSURE, SELF

# The parts of a context whose members may be in one run only. `env` is among them, because a
# child's input lists a variable only if the program's own environment lacks it.
_OPTIONAL_PARTS = (SELF, CLOSURE, "env")


def as_recorded(recorded: Json, now: Json, changed: Collection[str]) -> Json:
    """Return the input `now`, with the recorded values of whatever is not compared.

    That is each field that was `changed` during the recorded run, and each that a tool's code reads
    in only one of the two runs.
    """
    if changed:
        now = _with_recorded_fields(recorded, now, changed)
    if type(recorded) is not dict or type(now) is not dict:
        return now
    old, new = recorded.get(CONTEXT, {}), dict(now.get(CONTEXT, {}))
    if changed:
        new = _with_recorded_members(CONTEXT, old, new, changed)
    for owner in _OPTIONAL_PARTS:
        before, after = _members(old.get(owner, {})), _members(new.pop(owner, {}))
        if owner == CLOSURE:
            after = {name: data for name, data in after.items() if f"{owner}.{name}" not in changed}
        members = {name: after.get(name, data) for name, data in before.items()}
        if members:
            new[owner] = {**old[owner], "fields": members} if owner == SELF else members
    rest = {key: value for key, value in now.items() if key != CONTEXT}
    return {**rest, CONTEXT: new} if new else rest


def newly_read(recorded: Json, now: Json, changed: Collection[str]) -> list[str]:
    """Return the names of the fields that a tool's code reads now, and the recording lacks."""
    if type(recorded) is not dict or type(now) is not dict:
        return []
    old, new = recorded.get(CONTEXT, {}), now.get(CONTEXT, {})
    return [
        f"{owner}.{name}"
        for owner in _OPTIONAL_PARTS
        for name in _members(new.get(owner, {})).keys() - _members(old.get(owner, {})).keys()
        if f"{new[owner]['class'] if owner == SELF else owner}.{name}" not in changed
    ]


def _members(data: Json) -> dict[str, Json]:
    members = data.get("fields", {}) if type(data) is dict and TYPE in data else data
    return members if type(members) is dict else {}


def _with_recorded_members(path: str, recorded: Json, now: Json, changed: Collection[str]) -> Json:
    """Return the dict `now` with recorded values for members whose dotted path is `changed`."""
    if type(recorded) is not dict or type(now) is not dict or TYPE in recorded or TYPE in now:
        return now
    data = {}
    for key in now | recorded:
        if (inner := f"{path}.{key}") in changed:
            if key in recorded:
                data[key] = recorded[key]
        elif key in now:
            data[key] = _with_recorded_members(inner, recorded.get(key), now[key], changed)
    return data


def _with_recorded_fields(recorded: Json, now: Json, changed: Collection[str]) -> Json:
    """Return `now` with recorded values for object fields whose `Class.field` is `changed`."""
    if type(recorded) is type(now) is list:
        pairs = zip(recorded, now, strict=False)
        return [*(_with_recorded_fields(a, b, changed) for a, b in pairs), *now[len(recorded) :]]
    if type(recorded) is not dict or type(now) is not dict:
        return now
    data = {key: _with_recorded_fields(recorded.get(key), now[key], changed) for key in now}
    if data.get(TYPE) == "opaque" and "fields" in data:
        owner, before = data["class"], _members(recorded)
        data["fields"] = {k: v for k, v in data["fields"].items() if f"{owner}.{k}" not in changed}
        data["fields"] |= {k: v for k, v in before.items() if f"{owner}.{k}" in changed}
    return data
