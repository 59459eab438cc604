"""Repeats, in the program's own objects, the changes that a recorded call made to its arguments."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from typing import Any

from playhead.envelope.values import Json
from playhead.envelope.values.form import TYPE, unescape
from playhead.envelope.values.introspection import get_state, instance_dict, set_state

Decode = Callable[[Json], Any]
_ABSENT: Any = object()


def repeat(live: Any, before: Json, after: Json, decode: Decode) -> Any:
    """Apply the change from `before` to `after` to the object `live`, and return the result.

    That is `live` itself if it can be changed in place, and otherwise a new value. Unchanged parts
    are not touched, so they keep their identity, and any secrets that the recording redacted.
    """
    if before == after:
        return live
    if type(before) is type(after) is list and isinstance(live, list):
        return _repeat_in_list(live, before, after, decode)
    if not (type(before) is type(after) is dict and _type_label(before) == _type_label(after)):
        return decode(after)
    if TYPE not in after and isinstance(live, dict):
        keys = {str(key): key for key in live}
        by_name = {name: live[key] for name, key in keys.items()}
        for name, value in _repeat_in_members(by_name, before, after, decode).items():
            if value is _ABSENT:
                live.pop(keys.get(name), None)
            else:
                live[keys.get(name, name)] = value
    elif "fields" in after and not isinstance(live, dict):
        state = live._asdict() if isinstance(live, tuple) else get_state(live)  # type: ignore[attr-defined]
        members = _repeat_in_members(state, before["fields"], after["fields"], decode)
        for name, value in members.items():
            if value is _ABSENT:
                (instance_dict(live) or {}).pop(name, None)
            elif value is not state.get(name, _ABSENT):
                set_state(live, {name: value})
    elif isinstance(live, tuple) and len(live) == len(before["items"]) == len(after["items"]):
        items = _repeat_in_list(list(live), before["items"], after["items"], decode)
        return live if all(new is old for new, old in zip(items, live, strict=True)) else (*items,)
    else:
        return _refill(live, decode(after))
    return live


def _type_label(data: dict[str, Json]) -> tuple[Json, Json]:
    return (data[TYPE], data.get("class")) if TYPE in data else (None, None)


def _repeat_in_members(
    live: dict[str, Any], before: dict[str, Json], after: dict[str, Json], decode: Decode
) -> dict[str, Any]:
    """Return the members that changed, by name. One that was removed is `_ABSENT`."""
    changed = {unescape(key): _ABSENT for key in before.keys() - after.keys()}
    for key, data in after.items():
        name = unescape(key)
        if key not in before or name not in live:
            changed[name] = decode(data)
        elif data != before[key]:
            changed[name] = repeat(live[name], before[key], data, decode)
    return changed


def _repeat_in_list(live: list[Any], before: list[Json], after: list[Json], decode: Decode) -> Any:
    if len(live) != len(before):  # Another task has changed it too, or it is not as recorded.
        same = next((i for i, (a, b) in enumerate(zip(before, after)) if a != b), len(before))  # noqa: B905
        live[same:] = map(decode, after[same:])
        return live
    # An item that only moved, as in a sort or after a removal, stays the object that it was.
    kept: dict[str, deque[Any]] = {}
    for item, data in zip(live, before, strict=True):
        kept.setdefault(repr(data), deque()).append(item)
    wanted = set(map(repr, after))
    items = []
    for index, data in enumerate(after):
        if kept.get(repr(data)):
            items.append(kept[repr(data)].popleft())
        elif index < len(before) <= len(after) and repr(before[index]) not in wanted:
            items.append(repeat(live[index], before[index], data, decode))
        else:
            items.append(decode(data))
    live[:] = items
    return live


def _refill(live: Any, fresh: Any) -> Any:
    if type(fresh) is not type(live):
        return fresh
    if isinstance(live, dict | set):
        live.clear()
        live.update(fresh)
    elif isinstance(live, deque | list | bytearray):
        live.clear()
        live.extend(fresh)
    elif type(live).__name__ == "ndarray" and live.shape == fresh.shape:
        live[...] = fresh
    else:
        return fresh
    return live
