"""Hooks Pydantic AI: `runs`, `tools` with their `tool_effects`, and the `values` to ignore."""

from __future__ import annotations

from types import ModuleType

from playhead.integrations import Patches


def install(patches: Patches, module: ModuleType) -> bool:
    if "Agent" not in vars(module):
        return False
    from playhead.integrations.pydantic_ai import runs, tool_effects, tools, values

    for part in (tools, tool_effects, runs, values):
        part.install(patches, module)
    return True
