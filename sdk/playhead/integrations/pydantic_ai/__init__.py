"""Pydantic AI: runs and their graph's steps, toolsets of every kind, and output functions."""

from __future__ import annotations

from types import ModuleType

from playhead.boundary.patches import Patches


def install(patches: Patches, module: ModuleType) -> bool:
    if "Agent" not in vars(module):
        return False
    from playhead.integrations.pydantic_ai import runs, tool_effects, tools, values

    for part in (tools, tool_effects, runs, values):
        part.install(patches, module)
    return True
