"""Converts a `Diff` to the JSON that `playhead diff --json` prints and the viewer shows."""

from typing import Any

from playhead.analysis.diff.result import Diff, Pair, TokenSplit, build_id
from playhead.envelope.difference import Difference, path_text
from playhead.envelope.recording import Recording


def as_json(diff: Diff) -> dict[str, Any]:
    """Return a diff as JSON data, in which `first` and `followed` are indexes into `pairs`."""
    places = {id(pair): index for index, pair in enumerate(diff.pairs)}
    return {
        "cause": diff.cause,
        "selector": diff.selector,
        "evidence": list(diff.evidence),
        "doubts": [{"cause": cause, "reason": reason} for cause, reason in diff.doubts],
        "parting": _parting(diff.parting) if diff.parting else None,
        "a": _run(diff.a),
        "b": _run(diff.b),
        "harmless": list(diff.harmless),
        "warnings": list(diff.warnings),
        "first": places[id(diff.first)] if diff.first else None,
        "followed": [places[id(pair)] for pair in diff.followed],
        "pairs": [_pair(pair) for pair in diff.pairs],
    }


def _run(recording: Recording) -> dict[str, Any]:
    return {
        "id": recording.id,
        "name": recording.name,
        "status": recording.status,
        "digest": recording.digest,
        "build_id": build_id(recording),
    }


def _pair(pair: Pair) -> dict[str, Any]:
    return {
        "a": pair.a.selector if pair.a else None,
        "b": pair.b.selector if pair.b else None,
        "status": pair.status,
        "differences": [_difference(each) for each in pair.differences],
    }


def _difference(difference: Difference) -> dict[str, str]:
    old, new = difference.lines()
    return {"path": path_text(difference.path), "a": old, "b": new}


def _parting(parting: TokenSplit) -> dict[str, Any]:
    return {**parting._asdict(), "a": parting.a._asdict(), "b": parting.b._asdict()}
