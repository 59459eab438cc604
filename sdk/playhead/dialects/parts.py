"""Builds messages, and their parts, in the form of OpenTelemetry's GenAI conventions.

A function that builds a part returns a list, which is empty if the input holds nothing usable.
"""

from collections.abc import Mapping

from playhead.dialects.dialect import Prompt
from playhead.dialects.fields import Object, as_text, without_nulls
from playhead.dialects.partial_json import parse

_MODALITIES = ("image", "audio", "video")
_PART_TYPES = ("text", "reasoning", "tool_call", "tool_call_response", "blob", "uri", "file")


def message(role: object, parts: list[Object], name: object = None) -> Object:
    """Build a message. One from the user that holds only tool results gets the role `tool`."""
    if parts and role == "user" and all(part["type"] == "tool_call_response" for part in parts):
        role = "tool"
    return {"role": as_text(role) or "user", "parts": parts, **_strings(name=name)}


def plain_prompt(texts: object) -> Prompt:
    """Build a prompt with one user message for a string, or for each string in a list."""
    batch = texts if isinstance(texts, list) else [texts]
    return Prompt([message("user", found) for found in map(text, batch) if found])


def output(parts: list[Object], reason: object, reasons: Mapping[str, str]) -> list[Object]:
    """Build a model's output message. `reasons` maps its provider's finish reasons to GenAI's."""
    word = as_text(reason)
    if not word:
        return [message("assistant", parts)] if parts else []
    word = reasons.get(word, word.lower())
    # Several providers say "stop" also when they stop for the caller to run a tool.
    if word == "stop" and _awaits_tool(parts):
        word = "tool_call"
    return [{**message("assistant", parts), "finish_reason": word}]


def _awaits_tool(parts: list[Object]) -> bool:
    answered = {part.get("id") for part in parts if part["type"] == "tool_call_response"}
    calls = (part for part in parts if part["type"] == "tool_call")
    return any(not call.get("server") and call.get("id", "") not in answered for call in calls)


def text(content: object) -> list[Object]:
    return [{"type": "text", "content": content}] if as_text(content) else []


def reasoning(content: object) -> list[Object]:
    return [{"type": "reasoning", "content": content}] if as_text(content) else []


def tool_call(
    call_id: object, name: object, arguments: object, *, server: bool = False
) -> list[Object]:
    """Build a tool call part. `server` marks a tool that the provider runs itself."""
    if isinstance(arguments, str):
        parsed = parse(arguments)
        arguments = (arguments or None) if parsed is None else parsed
    fields = {**_strings(id=call_id, name=name), **without_nulls({"arguments": arguments})}
    if not fields:
        return []
    return [{"type": "tool_call", **fields, **({"server": True} if server else {})}]


def tool_response(call_id: object, response: object) -> list[Object]:
    return [{"type": "tool_call_response", **_strings(id=call_id), "response": response}]


def blob(content: object, mime_type: object, modality: str = "document") -> list[Object]:
    """Build a part from base64 text."""
    return _media("blob", "content", content, mime_type, modality)


def uri(address: object, mime_type: object = None, modality: str = "document") -> list[Object]:
    """Build a message part from a URL. A base64 `data:` URL becomes a `blob` part."""
    if isinstance(address, str) and address.startswith("data:"):
        head, _, content = address.partition(",")
        if head.endswith(";base64"):
            return blob(content, head.removeprefix("data:").partition(";")[0], modality)
    return _media("uri", "uri", address, mime_type, modality)


def file(file_id: object, modality: str = "document") -> list[Object]:
    """Build a part for a file that was uploaded to the provider earlier."""
    return _media("file", "file_id", file_id, None, modality)


def other(block: Object) -> list[Object]:
    """Return a content block as a custom part, unless its type is missing or is a standard one."""
    kind = as_text(block.get("type"))
    return [block] if kind and kind not in _PART_TYPES else []


def tool_definition(
    kind: object, name: object = None, description: object = None, parameters: object = None
) -> list[Object]:
    """Build a tool's definition. A provider's built-in tool often has a type and no name."""
    name = as_text(name) or as_text(kind)
    if not name:
        return []
    definition: Object = _strings(type=as_text(kind) or "function", name=name)
    definition |= _strings(description=description)
    if isinstance(parameters, dict):
        definition["parameters"] = parameters
    return [definition]


def _media(kind: str, key: str, value: object, mime_type: object, modality: str) -> list[Object]:
    if not as_text(value):
        return []
    family = as_text(mime_type).partition("/")[0]
    modality = family if family in _MODALITIES else modality
    return [{"type": kind, "modality": modality, **_strings(mime_type=mime_type), key: value}]


def _strings(**fields: object) -> Object:
    return {key: value for key, value in fields.items() if as_text(value)}
