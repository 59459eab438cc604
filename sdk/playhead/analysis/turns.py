"""Reads a run as turns of a conversation: what the user said, the tools called, and the answer."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from urllib.parse import parse_qsl

import playhead_semconv as semconv
from playhead.analysis import conversation
from playhead.analysis.links.tool_calls import tool_key
from playhead.dialects.body_parser import sse_events
from playhead.dialects.fields import as_list, as_object, as_text
from playhead.dialects.partial_json import parse
from playhead.envelope import values
from playhead.envelope.node import GENERATOR_SHAPES, Node
from playhead.envelope.recording import Recording

# The names under which applications pass a message, the likeliest first.
_SAID = ("message", "messages", "question", "user_input", "prompt", "input", "query", "q")
_ANSWERED = ("answer", "reply", "response", "final_output", "output", "result", "choices", "delta")
_TEXT = ("message", "messages", "content", "parts", "text", "token", "data")


@dataclass(frozen=True)
class ToolCall:
    node: Node
    """The tool's own node. A plain function has none, and this is the model call that asked."""
    name: str
    input: values.Json
    output: values.Json
    error: str = ""


@dataclass(frozen=True)
class Turn:
    said: str | None
    tools: tuple[ToolCall, ...]
    answer: str | None


def turns_of(run: Recording) -> list[Turn]:
    """Return a run's turns. There is one, unless a command or a block held a whole conversation."""
    calls = conversation.model_calls(run)
    order = {node.id: place for place, node in enumerate(run.nodes)}
    tools = sorted(_tool_calls(run, calls), key=lambda each: order[each.node.id])
    if run.root.attributes.get(semconv.RUN_ROOT) not in ("command", "block"):
        return [Turn(_said(run.root, calls), tuple(tools), _answer(run.root, calls))]
    turns = []
    starts = [0, *(at for at in range(1, len(calls)) if _user_replied(calls[at - 1], calls[at]))]
    for start, end in zip(starts, [*starts[1:], len(calls)], strict=True):
        first = order[calls[start].id] if start else 0
        last = order[calls[end].id] if end < len(calls) else len(order)
        used = tuple(each for each in tools if first <= order[each.node.id] < last)
        said, answers = _user_messages(calls[start:end]), _replies(calls[start:end])
        turns.append(Turn(said[0] if said else None, used, answers[-1] if answers else None))
    return turns


def _tool_calls(run: Recording, calls: Sequence[Node]) -> Iterator[ToolCall]:
    """Yield the calls that have a node, and then those that only the model's messages show."""
    nodes = [node for node in run.nodes if node.kind in ("tool", "retrieval")]
    for node in nodes:
        given, output = values.plain(node.arguments_data), conversation.plain_output(node)
        yield ToolCall(node, node.name, given, output, node.error_text)
    recorded = {tool_key(node.name) for node in nodes}
    for place, call in enumerate(calls):
        for asked in conversation.parts(conversation.reply(call).messages[:1], "tool_call"):
            if tool_key(name := as_text(asked.get("name"))) not in recorded:
                result = _result_of(asked.get("id"), calls[place + 1 :])
                yield ToolCall(call, name, asked.get("arguments"), result)


def _result_of(call_id: object, later: Sequence[Node]) -> values.Json:
    """Return the result that a later prompt gives for a tool call. Some models reuse their ids."""
    for call in later if call_id else ():
        results = conversation.parts(conversation.prompt(call).messages, "tool_call_response")
        if found := [each.get("response") for each in results if each.get("id") == call_id]:
            return found[-1]
    return None


def _user_replied(before: Node, call: Node) -> bool:
    """Return whether a prompt ends with the answer to the call before, and a user's message."""
    messages, answers = conversation.prompt(call).messages, _replies([before])
    ends_with_answer = bool(answers) and conversation.text(messages[-2:-1]) == answers[0]
    return ends_with_answer and bool(_user_messages([call]))


def _user_messages(calls: Sequence[Node]) -> list[str]:
    """Return the user's message of each prompt that ends with one. The rest is history."""
    ends = (conversation.prompt(call).messages[-1:] for call in calls)
    texts = (conversation.text(end) for end in ends if end and end[0].get("role") == "user")
    return list(filter(None, texts))


def _replies(calls: Sequence[Node]) -> list[str]:
    texts = (conversation.text(conversation.reply(call).messages[:1]) for call in calls)
    return list(filter(None, texts))


def _said(root: Node, calls: Sequence[Node]) -> str | None:
    """Return the user's words. The run's input comes first, since a prompt may wrap them."""
    given, prompts = _input(root), _user_messages(calls)
    texts = set(_texts_in(given))
    exact = next((text for text in prompts if text in texts), None)
    found = exact or _text_under(given, (*_SAID, *_TEXT)) or next(iter(prompts), None)
    return found or (json.dumps(given, ensure_ascii=False) if given else None)


def _input(root: Node) -> values.Json:
    given = values.plain(root.arguments_data)
    if root.shape != "exchange":
        return given
    request = as_object(given)
    body = request.get("body") or request.get("query")
    if not isinstance(body, str) or body.startswith("--"):  # Binary, or a multipart form.
        return body if isinstance(body, dict) else None
    if isinstance(parsed := parse(body), dict | list):
        return parsed
    is_form = "=" in body and not any(map(str.isspace, body))
    return dict(parse_qsl(body)) if is_form else body


def _answer(root: Node, calls: Sequence[Node]) -> str | None:
    """Return what the user got. A guard may have replaced the model's words, or a stream broken."""
    replies = _replies(calls)
    if (pieces := _streamed(root)) is not None:
        sent = "".join(_text_under(piece, (*_ANSWERED, *_TEXT)) for piece in pieces)
        # A stream may also carry progress, and the words of other model calls.
        letters = "".join(sent.split())
        whole = (text for text in reversed(replies) if "".join(text.split()) in letters)
        return next(whole, sent or (replies[-1] if replies and not root.failed else None))
    output = conversation.plain_output(root)
    output = as_object(output).get("body") if root.shape == "exchange" else output
    if text := _text_under(output, (*_ANSWERED, *_TEXT)):
        is_page = text.lstrip().startswith("<") and bool(replies) and not root.failed
        return replies[-1] if is_page else text
    texts = set(_texts_in(output))
    if quoted := [text for text in replies if text in texts]:
        return quoted[-1]
    if output:
        return json.dumps(output, ensure_ascii=False)
    return replies[-1] if replies and not root.failed else None


def _streamed(root: Node) -> list[values.Json] | None:
    """Return the items of a generator or the data of server-sent events, or None for neither."""
    if root.shape in GENERATOR_SHAPES:
        return as_list(values.plain(root.output_data))
    body = root.body.decode("utf-8", "replace")
    if body.lstrip().startswith(("data:", "event:", "id:", "retry:", ":")):
        events = ["\n".join(lines) for _, lines in sse_events(body)]
    elif body.startswith("{") and "}\n{" in body:
        events = body.splitlines()
    else:
        return None
    return [_parsed(text) for text in events if text != "[DONE]"]


def _parsed(text: str) -> values.Json:
    value = parse(text)
    return value if isinstance(value, dict | str) else text


def _text_under(data: values.Json, names: Sequence[str]) -> str:
    """Return the text under the first of `names` that has any. Of a list, only the last counts."""
    if isinstance(data, list):
        return _text_under(data[-1], names) if data else ""
    if not isinstance(data, dict):
        return as_text(data)
    inner = [data[name] for name in names if name in data]
    if not inner and len(data) == 1:
        inner = [each for each in data.values() if isinstance(each, dict)]
    return next(filter(None, (_text_under(each, names) for each in inner)), "")


def _texts_in(data: values.Json) -> Iterator[str]:
    if isinstance(data, str):
        yield data
    for each in data.values() if isinstance(data, dict) else as_list(data):
        yield from _texts_in(each)
