"""What the form that all dialects share leaves out, for a span that kept OpenAI's own request."""

from __future__ import annotations

from playhead.dialects.fields import Object, as_object, as_objects, as_text, at, present
from playhead.replayer.foreign.conventions.convention import kept
from playhead.replayer.foreign.request_match import whole_numbers


def added(question: Object, request: Object) -> Object:
    """The question, with its tools as they were sent and the detail asked of its images."""
    tools = dict(as_object(question.get("tools")))
    for tool in as_objects(request.get("tools")):
        stated = present(tool.get("function") or tool.get("custom") or tool)
        name = as_text(stated.get("name") or stated.get("server_label") or stated.get("type"))
        # An MCP server's credentials are no part of what is asked.
        own = {key: stated[key] for key in stated.keys() - {"authorization", "headers"}}
        tools[name] = as_object(tools.get(name)) | whole_numbers(own)
    details = [
        at(block, "image_url", "detail") or block.get("detail") or "auto"
        for message in as_objects(request.get("messages") or request.get("input"))
        for block in as_objects(message.get("content"))
        if block.get("type") in ("image_url", "input_image")
    ]
    return question | kept(tools=tools, image_detail=details)


def is_same_api(recorded: Object, now: Object) -> bool:
    return any(key in recorded and key in now for key in ("messages", "input"))
