"""The differences of a pair, as a person would want to read them.

Key by key, a tool call against a text, or a result against an error, is a list of missing fields
that hides what either run did. Such outcomes are set against each other whole.
"""

from __future__ import annotations

from playhead.analysis import summaries
from playhead.analysis.diff import answers
from playhead.analysis.diff.calls import Call
from playhead.analysis.diff.events import Event
from playhead.dialects.fields import as_object, as_objects
from playhead.envelope import values
from playhead.envelope.difference import Difference, printable

_REMARKS = ("checks", "notes")


class _Replaced(Difference):
    """Any word that the two share is there by chance."""

    def lines(self) -> tuple[str, str]:
        old, new = (printable(side[: summaries.LONGEST]) for side in (self.recorded, self.now))
        return f"[-{old}-]", f"{{+{new}+}}"


def differences(event: Event) -> list[Difference]:
    """What a node gave comes before its checks and notes."""
    a, b = event.a, event.b
    if a is None or b is None or event.sort == "request":
        return event.differences
    remarks = [each for each in event.differences if each.path and each.path[0] in _REMARKS]
    given = [each for each in event.differences if not (each.path and each.path[0] in _REMARKS)]
    stopped = _stop(a) or _stop(b)
    if given and (stopped or _parts(a) != _parts(b)) and _whole(a) != _whole(b):
        given = [_Replaced(("outcome" if stopped else "output",), _whole(a), _whole(b))]
    return [*given, *remarks]


def _stop(call: Call) -> str:
    if "unfinished" in call.got:
        return "(unfinished)"
    if call.abandoned:
        return "(cut short)"
    return f"failed with {answers.failure(call)}" if call.failed else ""


def _parts(call: Call) -> list[tuple[object, object]]:
    """The outline of a model's answer: texts, and calls by their tools."""
    output = as_object(call.got.get("output")) if call.node.kind == "llm" else {}
    parts = as_objects(output.get("parts"))
    return [(x.get("type"), x.get("name")) for x in parts if x.get("type") != "reasoning"]


def _whole(call: Call) -> str:
    if stop := _stop(call):
        return stop
    if "output" not in call.got:
        return "(no error)"
    output = values.plain(call.got["output"])
    return summaries.said(output) if _parts(call) else summaries.value(output)
