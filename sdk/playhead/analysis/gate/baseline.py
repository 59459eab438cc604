"""A baseline is the JSON report of an earlier gate."""

from __future__ import annotations

import json
from pathlib import Path

from playhead.analysis.gate.plan import Cell
from playhead_exporter.errors import PlayheadError


def survivors(path: Path) -> dict[str, set[Cell]]:
    """The scenarios that survived, by the name of their recording."""
    try:
        return {
            row["name"]: {
                Cell(each["node"], each["fault"])
                for each in row["scenarios"]
                if each["outcome"] == "survived"
            }
            for row in json.loads(path.read_bytes())["recordings"]
        }
    except OSError as error:
        problem = f"cannot be read ({error.strerror})"
    except (ValueError, LookupError, TypeError, RecursionError):
        problem = "is not a report of the gate"
    raise PlayheadError(
        f"The baseline {path} {problem}. To make one, run the gate with --json-file {path} and "
        "--no-baseline."
    )
