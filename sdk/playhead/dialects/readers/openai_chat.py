"""Reads OpenAI's Chat Completions API, which Azure and compatible servers also use."""

from playhead.dialects import parts
from playhead.dialects.deltas import DeltaBuffer, join_base64
from playhead.dialects.dialect import Assembled, Dialect, Prompt, RawReply
from playhead.dialects.fields import Object, as_count, as_list, as_object, as_objects, as_text, at
from playhead.dialects.readers import openai_shapes

_SUMMARY_KEYS = ("id", "model", "system_fingerprint", "usage", "x_groq")
_TEXT_KEYS = ("content", "refusal", "reasoning_content", "reasoning")


def _prompt(body: Object) -> Prompt:
    # System messages stay in the history: the conventions keep instructions apart only where
    # the API does.
    messages = [
        parts.message(_role(message), _parts(message), message.get("name"))
        for message in as_objects(body.get("messages"))
    ]
    tools = as_list(body.get("tools")) + as_list(body.get("functions"))
    return Prompt(messages, tool_definitions=openai_shapes.tool_definitions(tools))


def _role(message: Object) -> object:
    return "tool" if message.get("role") == "function" else message.get("role")


def _parts(message: Object) -> list[Object]:
    if _role(message) == "tool":
        return parts.tool_response(message.get("tool_call_id"), message.get("content"))
    found = parts.reasoning(message.get("reasoning_content") or message.get("reasoning"))
    found += openai_shapes.content(message.get("content"))
    found += parts.text(message.get("refusal"))
    if images := message.get("images"):
        found += openai_shapes.content(images)
    if audio := message.get("audio"):
        found += parts.text(at(audio, "transcript")) + parts.blob(at(audio, "data"), None, "audio")
    calls = as_objects(message.get("tool_calls"))
    if not calls and (function := message.get("function_call")):
        calls = [{"function": function}]
    for call in calls:
        name = at(call, "function", "name") or at(call, "custom", "name")
        arguments = at(call, "custom", "input") or at(call, "function", "arguments")
        found += parts.tool_call(call.get("id"), name, arguments)
    return found


def _answer(body: Object) -> RawReply:
    return openai_shapes.choices_answer(body, lambda each: _parts(as_object(each.get("message"))))


class _StreamedChoice:
    def __init__(self, pieces: DeltaBuffer) -> None:
        self.finish_reason = ""
        self._pieces = pieces
        self._message: Object = {"audio": {}, "function_call": {}, "images": [], "tool_calls": []}
        self._audio: list[str] = []
        self._calls: dict[int | None, Object] = {}

    def add(self, choice: Object) -> None:
        self.finish_reason = as_text(choice.get("finish_reason")) or self.finish_reason
        for key, value in as_object(choice.get("delta")).items():
            if not value:
                continue
            if key == "content" and isinstance(value, list):
                self._add_blocks(value)
            elif key in _TEXT_KEYS:
                self._pieces.add(self._message, key, value)
            elif key == "tool_calls":
                for call in as_objects(value):
                    self._add_call(call)
            elif key == "function_call":
                self._add_function(self._message[key], as_object(value))
            elif key == "images":
                self._message[key] += as_list(value)
            elif key == "audio":
                self._pieces.add(self._message[key], "transcript", at(value, "transcript"))
                self._audio.append(as_text(at(value, "data")))

    def _add_blocks(self, blocks: object) -> None:
        # Mistral streams its reasoning as typed blocks, and then its answer as plain strings.
        for part in openai_shapes.content(blocks):
            key = "reasoning" if part["type"] == "reasoning" else "content"
            self._pieces.add(self._message, key, part.get("content"))

    def _add_call(self, delta: Object) -> None:
        index, call_id = as_count(delta.get("index")), as_text(delta.get("id"))
        call = self._calls.get(index)
        named = at(delta, "function", "name") or at(delta, "custom", "name")
        # Some servers give parallel calls one index, or none, so that only the ids differ.
        if call is None or (named and call_id and call["id"] not in ("", call_id)):
            call = self._calls[index] = {"id": "", "function": {}}
            self._message["tool_calls"].append(call)
        call["id"] = call["id"] or call_id
        self._add_function(call["function"], as_object(delta.get("function")))
        self._add_function(call["function"], as_object(delta.get("custom")))

    def _add_function(self, function: Object, delta: Object) -> None:
        # A name may come in pieces, or whole in every delta.
        if (name := as_text(delta.get("name"))) and name != function.get("name"):
            function["name"] = function.get("name", "") + name
        arguments = delta.get("arguments") or delta.get("input")
        if isinstance(arguments, dict):
            function["arguments"] = arguments
        self._pieces.add(function, "arguments", arguments)

    def assembled(self) -> Object:
        self._message["audio"]["data"] = join_base64(self._audio)
        return {"message": self._message, "finish_reason": self.finish_reason}


def _assemble(events: list[Object]) -> Assembled:
    body: Object = {}
    pieces = DeltaBuffer()
    choices: dict[int, _StreamedChoice] = {}
    for event in events:
        # Azure opens and closes a stream with chunks whose id and model are empty.
        body |= {key: event[key] for key in _SUMMARY_KEYS if event.get(key)}
        for choice in as_objects(event.get("choices")):
            index = as_count(choice.get("index")) or 0
            if index not in choices:
                choices[index] = _StreamedChoice(pieces)
            choices[index].add(choice)
    pieces.join()
    body["choices"] = [choices[index].assembled() for index in sorted(choices)]
    # Not every compatible server sends [DONE].
    return Assembled(body, bool(choices) and all(c.finish_reason for c in choices.values()))


DIALECT = Dialect(
    name="openai.chat",
    operation="chat",
    provider="openai",
    matches=lambda path, body: path.endswith("/chat/completions"),
    settings=openai_shapes.settings,
    answer=_answer,
    assemble=_assemble,
    prompt=_prompt,
)
