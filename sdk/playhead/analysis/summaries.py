"""Formats values and messages as short, single lines."""

import json
from typing import Any

from playhead.envelope.statements import OMITTED

MAX_LENGTH = 400


def value(data: Any) -> str:
    """Return a value as JSON, cut off at a fixed length."""
    return json.dumps(data, ensure_ascii=False)[:MAX_LENGTH]


def arguments(given: Any) -> str:
    """Return a call's arguments as `name=value, ...`."""
    if not isinstance(given, dict):
        return value(given)
    return ", ".join(f"{name}={value(each)}" for name, each in given.items())


def query_result(output: dict[str, Any]) -> str:
    """Return what a database answered: `2 rows: [...]`, `1 row changed`, or a Redis reply."""
    if "reply" in output:
        return value(output["reply"])
    if OMITTED in output:
        return "(too large to store)"
    rows, count = output.get("rows"), output.get("count")
    if isinstance(rows, list) and (rows or output.get("columns")):
        return _rows(len(rows)) + (f": {value(rows[:MAX_LENGTH])}" if rows else "")
    return f"{_rows(count)} changed" if isinstance(count, int) and count >= 0 else ""


def _rows(count: int) -> str:
    return "1 row" if count == 1 else f"{count:,} rows"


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
