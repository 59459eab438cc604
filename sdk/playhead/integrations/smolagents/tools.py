"""Hooks smolagents tools, and stores the images that they return as PNG."""

from __future__ import annotations

import io
import sys
from dataclasses import dataclass
from typing import Any

from playhead.integrations import Call, Patches
from playhead.integrations.base.subclasses import Family
from playhead.integrations.base.user_code import user_function


@dataclass(frozen=True)
class Picture:
    """A recorded image. Recordings store this class's module and name, so neither may change."""

    png: bytes
    wrapped: bool
    """Whether the image was an `AgentImage`."""


def install(patches: Patches, module: Any) -> None:
    def describe(tool: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call | None:
        # The built-in `final_answer` only returns. A user's own version may do anything.
        if type(tool) is module.FinalAnswerTool:
            return None
        given = _arguments(list(getattr(tool, "inputs", ())), args, kwargs)
        body = user_function(getattr(tool, "forward", None))
        return Call("tool", tool.name, given, store=to_stored, rebuild=from_stored, body=body)

    family = Family(patches, module.BaseTool, ("__call__",), describe)

    @patches.around(module.MultiStepAgent, "_run_stream")
    def run_stream(original: Any, agent: Any, /, *args: Any, **kwargs: Any) -> Any:
        # Hook again: a tracer that is switched off restores the unhooked method that it had saved.
        for tool in agent.tools.values():
            family.hook_class(type(tool))
        return original(agent, *args, **kwargs)


def _arguments(names: list[str], args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    given = {name: value for name, value in kwargs.items() if name != "sanitize_inputs_outputs"}
    if len(args) == 1 and not given and type(args[0]) is dict and args[0].keys() <= {*names}:
        return args[0]
    if len(args) > len(names) or given.keys() & names[: len(args)]:
        return {"args": list(args), **given}
    return dict(zip(names, args, strict=False)) | given


def to_stored(value: Any) -> Any:
    images, types = sys.modules.get("PIL.Image"), sys.modules["smolagents.agent_types"]
    if images is None or not issubclass(type(value), images.Image):
        return value
    wrapped, png = type(value) is types.AgentImage, io.BytesIO()
    try:
        (value.to_raw() if wrapped else value).copy().save(png, format="png")
    except (OSError, ValueError):
        return value  # PNG cannot hold it, so only its type name is recorded.
    return Picture(png.getvalue(), wrapped)


def from_stored(value: Any) -> Any:
    if type(value) is not Picture:
        return value
    image = sys.modules["PIL.Image"].open(io.BytesIO(value.png), formats=["PNG"]).copy()
    return sys.modules["smolagents.agent_types"].AgentImage(image) if value.wrapped else image
