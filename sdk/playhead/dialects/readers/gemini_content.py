"""Reads Google's `Content` objects, which Gemini's generation and embedding requests both use."""

import re

from playhead.dialects import parts
from playhead.dialects.fields import Object, as_object, as_text

_UNDERSCORED = re.compile(r"_([a-z])")


def camel_cased(value: object) -> Object:
    """Return an object with its keys in camel case. Requests may spell them either way."""
    return {_camel(key): item for key, item in as_object(value).items()}


def _camel(key: str) -> str:
    return _UNDERSCORED.sub(lambda match: match[1].upper(), key) if "_" in key else key


def repeated(value: object) -> list[Object]:
    """Return the objects of a list field. The API also accepts one object in place of a list."""
    items = value if isinstance(value, list) else [value]
    return [camel_cased(item) for item in items if isinstance(item, dict)]


def message(content: Object) -> Object:
    role = as_text(content.get("role")) or "user"
    return parts.message({"model": "assistant", "function": "tool"}.get(role, role), read(content))


def read(content: object) -> list[Object]:
    """Return the GenAI parts of a `Content` object."""
    return [part for item in repeated(as_object(content).get("parts")) for part in _part(item)]


def _part(part: Object) -> list[Object]:
    if text := as_text(part.get("text")):
        return parts.reasoning(text) if part.get("thought") else parts.text(text)
    if call := camel_cased(part.get("functionCall")):
        return parts.tool_call(call.get("id"), call.get("name"), call.get("args"))
    if result := camel_cased(part.get("functionResponse") or part.get("toolResponse")):
        return parts.tool_response(result.get("id"), result.get("response"))
    if call := camel_cased(part.get("toolCall")):
        name = call.get("toolName") or call.get("toolType")
        return parts.tool_call(call.get("id"), name, call.get("args"), server=True)
    if code := camel_cased(part.get("executableCode")):
        return parts.tool_call(code.pop("id", None), "code_execution", code, server=True)
    if result := camel_cased(part.get("codeExecutionResult")):
        return parts.tool_response(result.pop("id", None), result)
    if inline := camel_cased(part.get("inlineData")):
        # Google's Python client writes the URL-safe alphabet.
        data = as_text(inline.get("data")).replace("-", "+").replace("_", "/")
        return parts.blob(data, inline.get("mimeType"))
    file = camel_cased(part.get("fileData"))
    return parts.uri(file.get("fileUri"), file.get("mimeType"))
