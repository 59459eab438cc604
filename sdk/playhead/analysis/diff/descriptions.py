"""Prepares the differences between two paired calls for display.

Outcomes of different kinds, such as a tool call and a text, or a result and an error, are shown
whole. Comparing them key by key would only list missing fields.
"""

from playhead.analysis import summaries
from playhead.analysis.diff import answers
from playhead.analysis.diff.calls import DiffCall
from playhead.analysis.diff.events import DiffEvent
from playhead.dialects.fields import as_object, as_objects
from playhead.envelope import values
from playhead.envelope.difference import Difference, printable

_REMARKS = ("checks", "notes")


class _Replaced(Difference):
    """A difference shown as two whole texts, because any word that they share is a coincidence."""

    def lines(self) -> tuple[str, str]:
        old, new = (printable(side[: summaries.MAX_LENGTH]) for side in (self.recorded, self.now))
        return f"[-{old}-]", f"{{+{new}+}}"


def differences(event: DiffEvent) -> list[Difference]:
    """Return an event's differences for display, those in the node's checks and notes last."""
    a, b = event.a, event.b
    if a is None or b is None or event.kind == "request":
        return event.differences
    remarks = [each for each in event.differences if each.path and each.path[0] in _REMARKS]
    others = [each for each in event.differences if not (each.path and each.path[0] in _REMARKS)]
    stopped = _stop_text(a) or _stop_text(b)
    if others and (stopped or _outline(a) != _outline(b)) and _summary(a) != _summary(b):
        others = [_Replaced(("outcome" if stopped else "output",), _summary(a), _summary(b))]
    return [*others, *remarks]


def _stop_text(call: DiffCall) -> str:
    if "unfinished" in call.outcome:
        return "(unfinished)"
    if call.abandoned:
        return "(cut short)"
    return f"failed with {answers.failure_text(call)}" if call.failed else ""


def _outline(call: DiffCall) -> list[tuple[object, object]]:
    """Return the type and tool name of each part of a model's answer, without its reasoning."""
    output = as_object(call.outcome.get("output")) if call.node.kind == "llm" else {}
    parts = as_objects(output.get("parts"))
    return [(x.get("type"), x.get("name")) for x in parts if x.get("type") != "reasoning"]


def _summary(call: DiffCall) -> str:
    if stop := _stop_text(call):
        return stop
    if "output" not in call.outcome:
        return "(no error)"
    output = values.plain(call.outcome["output"])
    return summaries.message_line(output) if _outline(call) else summaries.value(output)
