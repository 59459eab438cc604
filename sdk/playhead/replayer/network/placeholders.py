"""Turns the shaped markers of a recording into placeholders, and recognises those afterwards."""

from __future__ import annotations

import re
from base64 import b64encode
from collections.abc import Mapping
from functools import partial

from playhead.envelope.values import Json
from playhead.replayer.network.api_keys import PLACEHOLDER
from playhead_exporter.redact.markers import CREDENTIAL, SHAPED_MARKER
from playhead_exporter.redact.secrets.placeholders import placeholder

_SHAPED = SHAPED_MARKER.re
_BASIC = re.compile(r"(?<=\bBasic )(?:[\w.@+-]*|\[REDACTED:[\w-]+\]):(?:\[REDACTED:[\w-]+\]|\Z)")
_MAX_REMEMBERED = 100_000

_served: dict[str, str] = {}
"""Each placeholder that this process has handed out, with its variable's name if it has one."""


def with_placeholders(data: Json, own: Mapping[str, str], variable: str = "") -> Json:
    """Return stored data with a placeholder for each shaped marker, or `own[its tag]` if given."""
    if isinstance(data, str):
        if "[REDACTED:" not in data:
            return data
        fill = partial(_SHAPED.sub, partial(_stand_in, own, variable))
        return fill(_BASIC.sub(lambda found: b64encode(fill(found[0]).encode()).decode(), data))
    again = partial(with_placeholders, own=own, variable=variable)
    if isinstance(data, list):
        return list(map(again, data))
    if isinstance(data, dict):
        return {again(key): again(member) for key, member in data.items()}
    return data


def _stand_in(own: Mapping[str, str], variable: str, marker: re.Match[str]) -> str:
    text = placeholder(marker, own.get(marker["tag"]))
    if marker["tag"] not in own and len(_served) < _MAX_REMEMBERED:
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
