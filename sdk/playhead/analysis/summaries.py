"""Formats values and messages as short, single lines."""

import json
from typing import Any

MAX_LENGTH = 400


def value(data: Any) -> str:
    """Return a value as JSON, cut off at a fixed length."""
    return json.dumps(data, ensure_ascii=False)[:MAX_LENGTH]


def arguments(given: Any) -> str:
    """Return a call's arguments as `name=value, ...`."""
    if not isinstance(given, dict):
        return value(given)
    return ", ".join(f"{name}={value(each)}" for name, each in given.items())


def message_line(message: dict[str, Any]) -> str:
    """Return the text and tool calls of a GenAI message on one line, without its reasoning."""
    parts = (part for part in message.get("parts", ()) if part.get("type") != "reasoning")
    return " ".join(map(_part, parts))


def _part(part: dict[str, Any]) -> str:
    match part.get("type"):
        case "text":
            return " ".join(str(part.get("content"))[: 2 * MAX_LENGTH].split())
        case "tool_call":
            return f"{part.get('name')}({arguments(part.get('arguments'))})"
        case "tool_call_response":
            response = part.get("response")
            return response if isinstance(response, str) else value(response)
        case other:
            return f"<{other}>"
