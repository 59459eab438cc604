"""Finds the tool results in each prompt, and the requests of this run that they answer."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass

from playhead.analysis import conversation
from playhead.analysis.links import normalize, tool_calls
from playhead.analysis.links.normalize import Value
from playhead.analysis.links.tool_calls import ModelTurn, ToolRequest, ended, started
from playhead.dialects.fields import Object, as_objects, as_text

_MAX_OTHERS = 16

Label = tuple[str, str, str]
"""A tool call's id, normalised name and arguments, each "" if the prompt does not give it."""


@dataclass(frozen=True, eq=False)
class Quote:
    """A tool result in a prompt."""

    turn: ModelTurn
    place: int
    """The index of its message in the prompt."""
    label: Label
    name: str
    content: Value
    requests: tuple[ToolRequest, ...]
    """The tool request that this result answers. If an id is reused, several, likeliest first."""
    is_history: bool
    """Whether the result is part of a conversation history from before this run."""


def quotes(turns: list[ModelTurn]) -> Iterator[Quote]:
    arriving = deque(sorted(turns, key=lambda turn: ended(turn.node)))
    index: defaultdict[Label, list[ToolRequest]] = defaultdict(list)
    replies: set[tuple[str, str]] = set()
    history: Counter[Label] = Counter()
    for turn in turns:
        while arriving and ended(arriving[0].node) < started(turn.node):
            earlier = arriving.popleft()
            replies.add((_opening(earlier), earlier.text))
            for request in earlier.requests:
                for label in dict.fromkeys(_lookup_keys((request.id, *request.signature))):
                    index[label].append(request)
        found = list(_results(turn.prompt.messages))
        answered = _align([label for _, label, _, _ in found], index, history)
        continues = any(answered) or _has_own_reply(turn, replies)
        if not continues:
            history |= Counter(label for _, label, _, _ in found)
        unanswered: Counter[Label] = Counter()
        for (place, label, name, content), requests in zip(found, answered, strict=True):
            unanswered[label] += not requests
            is_history = not requests and unanswered[label] <= history[label]
            yield Quote(turn, place, label, name, content, requests, is_history)


def _lookup_keys(label: Label) -> list[Label]:
    """Return a label and its partial forms, fullest first, as clients alter ids and arguments."""
    call_id, name, arguments = label
    by_id = [(call_id, name, ""), (call_id, "", "")] if call_id else []
    return [label, *by_id, ("", name, arguments), ("", "", "")]


def _align(
    labels: list[Label], index: dict[Label, list[ToolRequest]], history: Counter[Label]
) -> list[tuple[ToolRequest, ...]]:
    """Return, for each tool result's label, the requests in `index` that the result may answer.

    Equal labels are matched from the last one back, since a long history is trimmed at its start.
    """
    answered: list[tuple[ToolRequest, ...]] = [()] * len(labels)
    places: defaultdict[Label, list[int]] = defaultdict(list)
    for place, label in enumerate(labels):
        usable = [label] if history[label] else _lookup_keys(label)[:-1]
        for lookup in usable:
            requests = index.get(lookup, [])
            # Without its id, a call is known by its arguments only if the model gave it no id.
            is_other = label[0] and not lookup[0] and requests and requests[-1].id
            if requests and not is_other and (any(lookup) or not any(label)):
                places[lookup].append(place)
                break
    for lookup, found in places.items():
        requests = index[lookup]
        others = tuple(reversed(requests[-_MAX_OTHERS:])) if len(requests) > len(found) else ()
        for place, request in zip(reversed(found), reversed(requests), strict=False):
            answered[place] = tuple(dict.fromkeys([request, *others]))
    return answered


def _results(messages: list[Object]) -> Iterator[tuple[int, Label, str, Value]]:
    """Yield (message index, its call's label, tool name, content) for each tool result."""
    # Queue each call by id, by name and with no key, since a result may lack either.
    waiting: defaultdict[tuple[str, str], deque[Object]] = defaultdict(deque)
    answered: set[int] = set()
    for place, message in enumerate(messages):
        fresh: set[tuple[str, str]] = set()
        for part in as_objects(message.get("parts")):
            call_id = as_text(part.get("id"))
            name = as_text(part.get("name") or message.get("name"))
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
                    name = as_text(call.get("name"))
                    arguments = normalize.to_text(call.get("arguments", {}))
                    label = as_text(call.get("id")), tool_calls.tool_key(name), arguments
                yield place, label, name, part.get("response")


def _opening(turn: ModelTurn) -> str:
    """Return the first user message's text, which distinguishes one conversation from another."""
    first = next((each for each in turn.prompt.messages if each.get("role") == "user"), {})
    return conversation.text([first])


def _has_own_reply(turn: ModelTurn, replies: set[tuple[str, str]]) -> bool:
    opening = _opening(turn)
    texts = (conversation.text([x]) for x in turn.prompt.messages if x.get("role") == "assistant")
    return any((opening, text) in replies for text in texts if text)
