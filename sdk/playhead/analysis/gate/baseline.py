"""Reads a baseline: the JSON report of an earlier gate, used to detect regressions."""

import json
from pathlib import Path

from playhead.analysis.gate.plan import ScenarioKey
from playhead_exporter.errors import PlayheadError


def survivors(path: Path) -> dict[str, set[ScenarioKey]]:
    """Return the scenarios that survived in a baseline, by the name of their recording."""
    try:
        return {
            row["name"]: {
                ScenarioKey(each["node"], each["fault"])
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
