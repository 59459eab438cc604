"""Repairs the ids of a reply's tool calls, using the chat history in a later span's request.

Some tracers record no id for a tool call, or that of the response item that contains it. The
program would send the wrong id in its next request, and diverge although it has not changed.
"""

from __future__ import annotations

import copy
from dataclasses import replace

from playhead.dialects.fields import Object, as_objects, at
from playhead.envelope.node import Node

_KINDS = ("tool_call", "tool_call_response")


def repair(span: Node, spans: list[Node]) -> Node:
    """Return a model span whose tool calls have the ids that later requests in `spans` use."""
    if not _calls(span.output_data):
        return span
    output = copy.deepcopy(span.output_data)
    made, earlier = _calls(output), len(_calls(span.input_data))
    history = as_objects(at(span.input_data, "messages"))
    found: list[Object] = []
    for other in spans:
        if as_objects(at(other.input_data, "messages"))[: len(history)] != history:
            continue
        echoed = _calls(other.input_data)[earlier : earlier + len(made)]
        if echoed == made:
            return span
        if not found and list(map(_without_id, echoed)) == list(map(_without_id, made)):
            found = echoed
    for call, echo in zip(made, found, strict=False):
        call.update(echo)
    return replace(span, output_data=output)


def fill_in_call_ids(messages: list[Object]) -> list[Object]:
    """Set each tool call's id to its result's, in place, if no call's id matches any result."""
    calls, results = (_calls({"messages": messages}, kind) for kind in _KINDS)
    ids = [result.get("id") for result in results]
    if len(ids) == len(calls) and all(ids) and not any(call.get("id") in ids for call in calls):
        for call, call_id in zip(calls, ids, strict=True):
            call["id"] = call_id
    return messages


def _calls(payload: object, kind: str = "tool_call") -> list[Object]:
    messages = as_objects(at(payload, "messages"))
    parts = (part for message in messages for part in as_objects(message.get("parts")))
    return [part for part in parts if part.get("type") == kind]


def _without_id(call: Object) -> Object:
    return {**call, "id": None}
