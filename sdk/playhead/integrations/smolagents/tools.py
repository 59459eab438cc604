"""Tools, and the images that they return."""

from __future__ import annotations

import io
import sys
from dataclasses import dataclass
from typing import Any

from playhead.boundary.patches import Patches
from playhead.boundary.scope import Call
from playhead.integrations.base.subclasses import Family
from playhead.integrations.base.user_code import own_function


@dataclass(frozen=True)
class Picture:
    png: bytes
    wrapped: bool
    """It was an `AgentImage`."""


def install(patches: Patches, module: Any) -> None:
    def describe(tool: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call | None:
        # The stock `final_answer` is how an agent returns. One of the user's own may do anything.
        if type(tool) is module.FinalAnswerTool:
            return None
        given = _arguments(list(getattr(tool, "inputs", ())), args, kwargs)
        body = own_function(getattr(tool, "forward", None))
        return Call("tool", tool.name, given, store=stored, rebuild=rebuilt, body=body)

    family = Family(patches, module.BaseTool, ("__call__",), describe)

    @patches.around(module.MultiStepAgent, "_run_stream")
    def run_stream(original: Any, agent: Any, /, *args: Any, **kwargs: Any) -> Any:
        # A tracer that is switched off puts back the method that it found, from before the hook.
        for tool in agent.tools.values():
            family.cover(type(tool))
        return original(agent, *args, **kwargs)


def _arguments(names: list[str], args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    given = {name: value for name, value in kwargs.items() if name != "sanitize_inputs_outputs"}
    if len(args) == 1 and not given and type(args[0]) is dict and args[0].keys() <= {*names}:
        return args[0]
    if len(args) > len(names) or given.keys() & names[: len(args)]:
        return {"args": list(args), **given}
    return dict(zip(names, args, strict=False)) | given


def stored(value: Any) -> Any:
    images, types = sys.modules.get("PIL.Image"), sys.modules["smolagents.agent_types"]
    if images is None or not issubclass(type(value), images.Image):
        return value
    wrapped, png = type(value) is types.AgentImage, io.BytesIO()
    try:
        (value.to_raw() if wrapped else value).copy().save(png, format="png")
    except (OSError, ValueError):
        return value  # PNG cannot hold it, so it is stored as its type.
    return Picture(png.getvalue(), wrapped)


def rebuilt(value: Any) -> Any:
    if type(value) is not Picture:
        return value
    image = sys.modules["PIL.Image"].open(io.BytesIO(value.png), formats=["PNG"]).copy()
    return sys.modules["smolagents.agent_types"].AgentImage(image) if value.wrapped else image
