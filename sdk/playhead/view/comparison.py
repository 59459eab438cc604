"""Two runs, aligned."""

from __future__ import annotations

from typing import Any

from playhead.analysis.diff import IncomparableError, as_json, compare
from playhead.envelope.recording import Recording


def comparison(a: Recording, b: Recording) -> dict[str, Any]:
    try:
        return as_json(compare(a, b))
    except IncomparableError as error:
        return {"problem": str(error)}
