"""The diff of two runs, as JSON data for the page."""

from typing import Any

from playhead.analysis.diff import IncomparableError, as_json, compare
from playhead.envelope.recording import Recording


def comparison(a: Recording, b: Recording) -> dict[str, Any]:
    """Return the diff of two runs, or `{"problem": ...}` if they cannot be compared."""
    try:
        return as_json(compare(a, b))
    except IncomparableError as error:
        return {"problem": str(error)}
