"""Compares values in which a redaction marker hides a credential."""

from __future__ import annotations

import re

from playhead.envelope.node import UNFINISHED_UPLOAD
from playhead.envelope.values import Json
from playhead_exporter.redact import MARKER

_MAX_MARKERS = 6
# What a marker may stand for. A card's code has three digits; `None` is a credential gone missing.
_HIDDEN = r"""(?!(?:None|null|[Tt]rue|[Ff]alse)\b)[^\s"']{3,512}"""


def fits_mask(recorded: str, now: Json) -> bool:
    """Whether two values are equal, except for a credential that only one of them has redacted.

    A recording and its replay can know different secrets, since they learn them from the
    environment and from calls that run. An upload that was not fully recorded equals anything.
    """
    if recorded == UNFINISHED_UPLOAD:
        return True
    if not isinstance(now, str):
        return False
    marker = "[REDACTED:x]"
    recorded, now = MARKER.sub(marker, recorded), MARKER.sub(marker, now)
    # `shlex.quote` puts a marker in quotes, but a password only if that has special characters.
    if recorded.replace(f"'{marker}'", marker) == now.replace(f"'{marker}'", marker):
        return True
    for masked, other in ((recorded, now), (now, recorded)):
        parts = masked.split(marker)
        if 1 < len(parts) <= _MAX_MARKERS + 1:
            pattern = _HIDDEN.join(map(re.escape, parts))
            if re.fullmatch(pattern, other):
                return True
    return False
