"""The model calls a tool wrongly."""

from __future__ import annotations

from playhead.dialects.fields import Object, as_object
from playhead.replayer.faults.answers import unfinished
from playhead.replayer.faults.kind import Injection, Kind, Target
from playhead.replayer.faults.model import ModelCall


def _offers_tools(target: Target) -> bool:
    if target.is_span:
        return bool(as_object(target.node.input_data).get("tools"))
    return target.model is not None and target.model.generates and bool(target.model.tools)


def _a_call(model: ModelCall) -> Object:
    """The first recorded call, or else one to the first tool. It gets an id of its own."""
    calls = (part for part in model.said if part["type"] == "tool_call")
    recorded = next(calls, {"name": next(iter(model.tools), "tool")})
    return {key: value for key, value in recorded.items() if key != "id"} | {"type": "tool_call"}


def _unknown_tool(target: Target) -> Injection:
    model = target.model
    assert model is not None
    name = "no_such_tool"
    while name in model.tools:
        name += "_"
    return model.answering([_a_call(model) | {"name": name}], "tool_call")


def _invalid_arguments(target: Target) -> Injection:
    model = target.model
    assert model is not None
    call = _a_call(model)
    # OpenAI passes on the model's own text. The others always deliver an object.
    as_text = model.dialect.name.startswith("openai.")
    arguments = unfinished(call.get("arguments")) if as_text else {"no_such_argument": True}
    return model.answering([call | {"arguments": arguments}], "tool_call")


_NEEDS = "a model call over HTTP that offers tools"
UNKNOWN_TOOL = Kind(
    "unknown_tool",
    _NEEDS,
    _offers_tools,
    _unknown_tool,
    ("hallucinated_tool", "nonexistent_tool", "missing_tool", "no_such_tool"),
)
INVALID_ARGUMENTS = Kind(
    "invalid_arguments",
    _NEEDS,
    _offers_tools,
    _invalid_arguments,
    ("invalid_args", "bad_arguments", "bad_args", "invalid_tool_arguments", "invalid_tool_args"),
)
