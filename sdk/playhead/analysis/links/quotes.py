"""The tool results in each prompt, and the requests of this run that they answer."""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass

from playhead.analysis.links import normalize, tool_calls
from playhead.analysis.links.normalize import Form
from playhead.analysis.links.tool_calls import ModelTurn, Request, ended, started
from playhead.dialects.fields import Object, as_objects, as_text

_ALTERNATIVES = 16

Label = tuple[str, str, str]
"""A call's id, the key of its name, and its arguments. What a prompt does not say is empty."""


@dataclass(frozen=True, eq=False)
class Quote:
    """A tool result in a prompt."""

    turn: ModelTurn
    place: int
    """Of its message in the prompt."""
    label: Label
    name: str
    told: Form
    requests: tuple[Request, ...]
    """The request that it answers; several, likeliest first, if a reused id leaves that open."""
    is_history: bool
    """It came with the conversation, from before this run."""


def quotes(turns: list[ModelTurn]) -> Iterator[Quote]:
    arriving = deque(sorted(turns, key=lambda turn: ended(turn.node)))
    index: defaultdict[Label, list[Request]] = defaultdict(list)
    said: set[tuple[str, str]] = set()
    history: Counter[Label] = Counter()
    for turn in turns:
        while arriving and ended(arriving[0].node) < started(turn.node):
            earlier = arriving.popleft()
            said.add((_opening(earlier), earlier.text))
            for request in earlier.requests:
                for label in dict.fromkeys(_readings((request.id, *request.signature))):
                    index[label].append(request)
        found = list(_results(turn.prompt.messages))
        answered = _align([label for _, label, _, _ in found], index, history)
        continues = any(answered) or _has_own_reply(turn, said)
        if not continues:
            history |= Counter(label for _, label, _, _ in found)
        unanswered: Counter[Label] = Counter()
        for (place, label, name, told), requests in zip(found, answered, strict=True):
            unanswered[label] += not requests
            is_history = not requests and unanswered[label] <= history[label]
            yield Quote(turn, place, label, name, told, requests, is_history)


def _readings(label: Label) -> list[Label]:
    """Clients invent ids, rewrite arguments and leave calls out. The fullest reading is first."""
    call_id, name, arguments = label
    by_id = [(call_id, name, ""), (call_id, "", "")] if call_id else []
    return [label, *by_id, ("", name, arguments), ("", "", "")]


def _align(
    labels: list[Label], index: dict[Label, list[Request]], history: Counter[Label]
) -> list[tuple[Request, ...]]:
    """Count repeats from the end, since history is cut, or inherited, at its start."""
    answered: list[tuple[Request, ...]] = [()] * len(labels)
    places: defaultdict[Label, list[int]] = defaultdict(list)
    for place, label in enumerate(labels):
        usable = [label] if history[label] else _readings(label)[:-1]
        for reading in usable:
            requests = index.get(reading, [])
            # Without its id, a call is known by its arguments only if the model gave it no id.
            is_other = label[0] and not reading[0] and requests and requests[-1].id
            if requests and not is_other and (any(reading) or not any(label)):
                places[reading].append(place)
                break
    for reading, found in places.items():
        requests = index[reading]
        others = tuple(reversed(requests[-_ALTERNATIVES:])) if len(requests) > len(found) else ()
        for place, request in zip(reversed(found), reversed(requests), strict=False):
            answered[place] = tuple(dict.fromkeys([request, *others]))
    return answered


def _results(messages: list[Object]) -> Iterator[tuple[int, Label, str, Form]]:
    """Each result, with the call that stands before it in the same prompt."""
    # Each call waits under its id, its name, and neither, for results that lack them.
    waiting: defaultdict[tuple[str, str], deque[Object]] = defaultdict(deque)
    answered: set[int] = set()
    for place, message in enumerate(messages):
        fresh: set[tuple[str, str]] = set()
        for part in as_objects(message.get("parts")):
            call_id, name = (
                as_text(part.get("id")),
                as_text(part.get("name") or message.get("name")),
            )
            if part.get("type") == "tool_call":
                for slot in {(call_id, ""), ("", name), ("", "")}:
                    if slot not in fresh:
                        waiting[slot].clear()
                    fresh.add(slot)
                    waiting[slot].append(part)
            elif part.get("type") == "tool_call_response":
                queue = waiting[(call_id, "") if call_id else ("", name)]
                while queue and id(queue[0]) in answered:
                    queue.popleft()
                label = (call_id, "", "")
                if queue:
                    answered.add(id(call := queue.popleft()))
                    name, arguments = as_text(call.get("name")), call.get("arguments", {})
                    label = (
                        as_text(call.get("id")),
                        tool_calls.key(name),
                        normalize.as_written(arguments),
                    )
                yield place, label, name, part.get("response")


def _opening(turn: ModelTurn) -> str:
    """What tells one conversation from another."""
    first = next((each for each in turn.prompt.messages if each.get("role") == "user"), {})
    return _text(first)


def _text(message: Object) -> str:
    found = as_objects(message.get("parts"))
    return "".join(as_text(part.get("content")) for part in found if part.get("type") == "text")


def _has_own_reply(turn: ModelTurn, said: set[tuple[str, str]]) -> bool:
    opening = _opening(turn)
    texts = (_text(each) for each in turn.prompt.messages if each.get("role") == "assistant")
    return any((opening, text) in said for text in texts if text)
