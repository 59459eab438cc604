"""Faults in which the model calls an unknown tool, or passes invalid arguments."""

from __future__ import annotations

from playhead.dialects.fields import Object, as_object
from playhead.replayer.faults.answers import truncated_json
from playhead.replayer.faults.injection import Injection
from playhead.replayer.faults.kind import FaultKind, FaultTarget
from playhead.replayer.faults.model import ModelCall


def _offers_tools(target: FaultTarget) -> bool:
    if target.is_span:
        return bool(as_object(target.node.input_data).get("tools"))
    return target.model is not None and target.model.generates and bool(target.model.tools)


def _a_call(model: ModelCall) -> Object:
    """Return the first recorded tool call without its id, or else a call to the first tool."""
    calls = (part for part in model.reply_parts if part["type"] == "tool_call")
    recorded = next(calls, {"name": next(iter(model.tools), "tool")})
    return {key: value for key, value in recorded.items() if key != "id"} | {"type": "tool_call"}


def _unknown_tool(target: FaultTarget) -> Injection:
    model = target.model
    assert model is not None
    name = "no_such_tool"
    while name in model.tools:
        name += "_"
    return model.serve_reply([_a_call(model) | {"name": name}], "tool_call")


def _invalid_arguments(target: FaultTarget) -> Injection:
    model = target.model
    assert model is not None
    call = _a_call(model)
    # OpenAI passes on the model's own text. The others always deliver an object.
    as_text = model.dialect.name.startswith("openai.")
    arguments = truncated_json(call.get("arguments")) if as_text else {"no_such_argument": True}
    return model.serve_reply([call | {"arguments": arguments}], "tool_call")


_NEEDS = "a model call over HTTP that offers tools"
UNKNOWN_TOOL = FaultKind(
    "unknown_tool",
    _NEEDS,
    _offers_tools,
    _unknown_tool,
    ("hallucinated_tool", "nonexistent_tool", "missing_tool", "no_such_tool"),
)
INVALID_ARGUMENTS = FaultKind(
    "invalid_arguments",
    _NEEDS,
    _offers_tools,
    _invalid_arguments,
    ("invalid_args", "bad_arguments", "bad_args", "invalid_tool_arguments", "invalid_tool_args"),
)
