"""Maps the new ids in a live model's replies to the recorded ones, so that later calls match."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import chain

import playhead_semconv as semconv
from playhead import dialects
from playhead.boundary.http import header
from playhead.dialects.fields import Object, as_object, as_objects, as_text
from playhead.envelope import values
from playhead.envelope.node import GENERATOR_SHAPES, Node
from playhead.envelope.recording import Recording
from playhead.envelope.values import Json
from playhead.recorder.capture.input import CapturedCall
from playhead.replayer.http_response import response_head
from playhead.replayer.matching.call_matcher import Choice, with_input

# A shorter id, such as "0", could be any other value as well.
_MIN_ID_LENGTH = 6

_RESPONSE = b""


class IdMap:
    """Pairs the ids of live replies, and of their tool calls, with the recorded ids."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._recorded: dict[str, str] = {}
        self._live: dict[str, str] = {}

    def learn(self, live: Node, counterpart: Node | None) -> None:
        """Pair the ids in a live model's reply with recorded ids, preferably `counterpart`'s.

        Any other recorded reply may supply the id, because after a retry the counterpart is a later
        call.
        """
        before = ids_in_reply(counterpart) if counterpart else {}
        for what, ids in ids_in_reply(live).items():
            for new in (id for id in ids if id not in self._recorded):
                candidates = chain(before.get(what, ()), self._recorded_ids.get(what, ()))
                if old := next((id for id in candidates if id not in self._live), None):
                    self._recorded[new], self._live[old] = old, new

    @cached_property
    def _recorded_ids(self) -> dict[bytes, list[str]]:
        found: dict[bytes, list[str]] = {}
        for reply in map(ids_in_reply, self._recording.nodes):
            for what, ids in reply.items():
                found.setdefault(what, []).extend(ids)
        return found

    def with_recorded_ids(self, call: CapturedCall) -> CapturedCall:
        return _with_ids(call, self._recorded)

    def with_live_ids(self, choice: Choice) -> Choice:
        """Return a choice whose call and recorded answer have the live model's ids."""
        choice = choice._replace(call=_with_ids(choice.call, self._live))
        if (node := choice.recorded) is None or node.shape == "exchange":
            return choice
        output = replace_texts(node.output_data, self._live)
        if output == node.output_data:
            return choice
        return choice._replace(recorded=replace(node, output_data=output))


def ids_in_reply(node: Node) -> dict[bytes, list[str]]:
    """Return the ids in a model's reply, keyed by tool call, or `_RESPONSE` for its own id."""
    if not (node.kind == "llm" or semconv.DIALECT in node.attributes):
        return {}
    returned = as_object(values.plain(node.output_data))
    own = node.attributes.get(semconv.GEN_AI_RESPONSE_ID) or returned.get("id")
    pairs = [(_RESPONSE, own)] + [
        (values.canonical([part.get("name"), part.get("arguments")]), part.get("id"))
        for message in _messages(node)
        for part in as_objects(message.get("parts"))
        if part.get("type") == "tool_call"
    ]
    found: dict[bytes, list[str]] = {}
    for what, id in pairs:
        if isinstance(id, str) and len(id) >= _MIN_ID_LENGTH:
            found.setdefault(what, []).append(id)
    return found


def replace_texts(data: Json, names: Mapping[str, str]) -> Json:
    """Return a copy of `data` with each key of `names` replaced by its value in all strings."""
    if isinstance(data, str):
        present = sorted((name for name in names if name in data), key=len, reverse=True)
        return _replace_in_text(data, present, names)
    if isinstance(data, list):
        return [replace_texts(item, names) for item in data]
    if isinstance(data, dict):
        return {replace_texts(key, names): replace_texts(item, names) for key, item in data.items()}
    return data


def _replace_in_text(text: str, present: list[str], names: Mapping[str, str]) -> str:
    if not present:
        return text
    return names[present[0]].join(
        _replace_in_text(part, present[1:], names) for part in text.split(present[0])
    )


def _with_ids(call: CapturedCall, names: Mapping[str, str]) -> CapturedCall:
    if not names or (data := replace_texts(call.data, names)) == call.data:
        return call
    return with_input(call, data)


def _messages(node: Node) -> Iterable[Object]:
    if node.output_data is None:
        return ()
    if node.shape == "exchange":
        if not (dialect := dialects.by_name(as_text(node.attributes.get(semconv.DIALECT)))):
            return ()
        head = response_head(node)
        content_type = header(head.headers, "content-type")
        return dialects.read_reply(dialect, head.status, content_type, node.body).messages
    returned = values.plain(node.output_data)
    if node.shape in GENERATOR_SHAPES and isinstance(returned, list):
        return dialects.guess_stream(returned)
    return dialects.guess_reply(returned)
