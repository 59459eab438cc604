"""Turns the shaped markers of a recording into placeholders, and recognises those afterwards."""

from __future__ import annotations

import re
from base64 import b64encode
from collections.abc import Callable
from functools import partial

from playhead.envelope.values import Json
from playhead.replayer.network.api_keys import PLACEHOLDER
from playhead_exporter.redact.markers import CREDENTIAL, SHAPED_MARKER
from playhead_exporter.redact.secrets.placeholders import placeholder

_SHAPED = SHAPED_MARKER.re
_BASIC = re.compile(r"(?<=\bBasic )(?:[\w.@+-]*|\[REDACTED:[\w-]+\]):(?:\[REDACTED:[\w-]+\]|\Z)")
_SHORTEST, _MAX_REMEMBERED = 16, 100_000

_served: dict[str, str] = {}
"""Each placeholder that this process has handed out, with its variable's name if it has one."""


def fill_markers(data: Json, stand_in: Callable[[re.Match[str]], str]) -> Json:
    """Return stored data with `stand_in(marker)` in the place of each shaped marker."""
    if isinstance(data, str):
        if "[REDACTED:" not in data:
            return data
        fill = partial(_SHAPED.sub, stand_in)
        return fill(_BASIC.sub(lambda found: b64encode(fill(found[0]).encode()).decode(), data))
    if isinstance(data, list):
        return [fill_markers(item, stand_in) for item in data]
    if isinstance(data, dict):
        return {fill_markers(k, stand_in): fill_markers(v, stand_in) for k, v in data.items()}
    return data


def fake_secret(marker: re.Match[str], variable: str = "") -> str:
    """Return the placeholder for a marker, and remember it so that it is never sent."""
    text = placeholder(marker)
    if len(text) >= _SHORTEST and len(_served) < _MAX_REMEMBERED:
        _served[text] = variable or _served.get(text, "")
    return text


def secrets_by_tag(stored: str, actual: str) -> dict[str, str]:
    """Return the part of `actual` that is in the place of each shaped marker of `stored`."""
    markers = list(_SHAPED.finditer(stored))
    between = [re.escape(each) for each in _SHAPED.split(stored)[:: _SHAPED.groups + 1]]
    if len(markers) == 1:
        found = re.fullmatch("(.+)".join(between), actual, re.S)
    else:
        found = re.fullmatch(r'([^,:"]++)'.join(between), actual)
    return {each["tag"]: found[at] for at, each in enumerate(markers, 1)} if found else {}


def unmasked(text: str) -> str:
    """Replace each placeholder in `text` with a marker, or with one that names its variable."""
    for fake, variable in list(_served.items()):
        if fake in text:
            text = text.replace(fake, f"{PLACEHOLDER}-{variable} " if variable else CREDENTIAL)
    return text
