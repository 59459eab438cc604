"""Redacts secrets that are split across the events of a stream.

Strings at the same path in successive events are read as one text. The marker goes in the piece
where a secret starts, and the rest of the secret is deleted from the following pieces.
"""

from bisect import bisect_right
from collections.abc import Callable
from itertools import accumulate
from typing import Any

from playhead_exporter.redact.content.json_data import VERBATIM_KEYS
from playhead_exporter.redact.edits import Edit, apply_edits
from playhead_exporter.redact.markers import MARKER
from playhead_exporter.redact.secrets.names import secrecy_of

_Find = Callable[[str], list[Edit]]
_Path = tuple[Any, ...]
_SAME_OPENING = 4


def across_events(events: list[Any], find: _Find) -> list[Any]:
    """Redact text that spans events: join their strings, call `find`, and split its edits again."""
    if len(events) < 2:
        return events
    channels: dict[_Path, list[str]] = {}

    def collect(path: _Path, piece: str) -> str:
        channels.setdefault(path, []).append(piece)
        return piece

    for event in events:
        _map_strings(event, (), collect)
    changed = {
        path: iter(redacted)
        for path, pieces in channels.items()
        if (redacted := _across_pieces(pieces, find)) is not pieces
    }
    if not changed:
        return events

    def replace(path: _Path, piece: str) -> str:
        return next(changed[path]) if path in changed else piece

    return [_map_strings(event, (), replace) for event in events]


def _map_strings(value: Any, path: _Path, visit: Callable[[_Path, str], str]) -> Any:
    if isinstance(value, str):
        return visit(path, value) if value else value
    result = value
    if isinstance(value, dict):
        # Choices, tool calls and content blocks may interleave; an index tells them apart.
        path += tuple(
            member
            for key, member in value.items()
            if type(member) is int and isinstance(key, str) and key.endswith(("index", "Index"))
        )
        for key, member in value.items():
            if isinstance(member, str | dict | list) and _may_be_streamed(key):
                new = _map_strings(member, (*path, key), visit)
                if new is not member:
                    result = dict(value) if result is value else result
                    result[key] = new
    elif isinstance(value, list):
        for position, item in enumerate(value):
            has_index = isinstance(item, dict) and type(item.get("index")) is int
            new = _map_strings(item, (*path, None if has_index else position), visit)
            if new is not item:
                result = list(value) if result is value else result
                result[position] = new
    return result


def _may_be_streamed(key: Any) -> bool:
    if not isinstance(key, str) or key in VERBATIM_KEYS:
        return False
    # {"token": ...} is how many servers stream text. Other secret names hold whole values.
    return key == "token" or not secrecy_of(key)


def _across_pieces(pieces: list[str], find: _Find) -> list[str]:
    if len(set(pieces)) < 2:  # an id or a model's name, repeated in every event
        return pieces
    edits = find("".join(pieces))
    if not edits:
        return pieces
    starts = [0, *accumulate(map(len, pieces))]
    shares: list[list[Edit]] = [[] for _ in pieces]
    for start, end, replacement in edits:
        first = min(bisect_right(starts, start), len(pieces)) - 1
        last = max(first, bisect_right(starts, end - 1) - 1)
        offset = start - starts[first]
        if last > first and _are_whole(pieces[first], offset, pieces[first + 1], find):
            continue  # each is redacted alone afterwards
        for index in range(first, last + 1):
            left, right = max(start, starts[index]), min(end, starts[index + 1])
            share = replacement if index == first else ""
            shares[index].append(Edit(left - starts[index], right - starts[index], share))
    return [apply_edits(piece, share) for piece, share in zip(pieces, shares, strict=True)]


def _are_whole(head: str, start: int, following: str, find: _Find) -> bool:
    """Whether `head` (from `start`) and `following` hold separate secrets, not parts of one."""
    if MARKER.fullmatch(head, start):
        return True
    if not any(edit.start == start for edit in find(head)):
        return False
    is_alike = head[:_SAME_OPENING] == following[:_SAME_OPENING]
    return any(is_alike or edit.start == 0 for edit in find(following))
