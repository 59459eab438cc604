"""Compares more of a request, when a span has kept the body that was sent to OpenAI."""

from __future__ import annotations

from playhead.dialects.fields import Object, as_object, as_objects, as_text, at, without_nulls
from playhead.replayer.foreign.conventions.convention import non_empty
from playhead.replayer.foreign.request_match import whole_numbers


def with_exact_fields(common: Object, request: Object) -> Object:
    """Add the full tool definitions and image details of `request` to its common form."""
    tools = dict(as_object(common.get("tools")))
    for tool in as_objects(request.get("tools")):
        definition = without_nulls(tool.get("function") or tool.get("custom") or tool)
        name = as_text(
            definition.get("name") or definition.get("server_label") or definition.get("type")
        )
        # An MCP server's credentials are no part of what is asked.
        own = {key: definition[key] for key in definition.keys() - {"authorization", "headers"}}
        tools[name] = as_object(tools.get(name)) | whole_numbers(own)
    details = [
        at(block, "image_url", "detail") or block.get("detail") or "auto"
        for message in as_objects(request.get("messages") or request.get("input"))
        for block in as_objects(message.get("content"))
        if block.get("type") in ("image_url", "input_image")
    ]
    return common | non_empty(tools=tools, image_detail=details)


def is_same_api(recorded: Object, now: Object) -> bool:
    return any(key in recorded and key in now for key in ("messages", "input"))
