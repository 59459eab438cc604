"""Values and messages, each on one short line."""

from __future__ import annotations

import json
from typing import Any

LONGEST = 400


def value(data: Any) -> str:
    return json.dumps(data, ensure_ascii=False)[:LONGEST]


def arguments(given: Any) -> str:
    if not isinstance(given, dict):
        return value(given)
    return ", ".join(f"{name}={value(each)}" for name, each in given.items())


def said(message: dict[str, Any]) -> str:
    """The text and tool calls of a message in the GenAI conventions' form."""
    parts = (part for part in message.get("parts", ()) if part.get("type") != "reasoning")
    return " ".join(map(_part, parts))


def _part(part: dict[str, Any]) -> str:
    match part.get("type"):
        case "text":
            return " ".join(str(part.get("content"))[: 2 * LONGEST].split())
        case "tool_call":
            return f"{part.get('name')}({arguments(part.get('arguments'))})"
        case "tool_call_response":
            response = part.get("response")
            return response if isinstance(response, str) else value(response)
        case other:
            return f"<{other}>"
