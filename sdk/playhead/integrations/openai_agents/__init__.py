"""The OpenAI Agents SDK: runs and their turns, tools of every local kind, and sessions."""

from __future__ import annotations

from types import ModuleType

from playhead.boundary.patching import Patches


def install(patches: Patches, module: ModuleType) -> bool:
    # Many programs have an `agents` package of their own.
    runner = vars(module).get("Runner")
    if getattr(runner, "__module__", None) is None or "set_default_openai_key" not in vars(module):
        return False
    from playhead.integrations.openai_agents import (
        function_tools,
        native_tools,
        runs,
        sessions,
        values,
    )

    for part in (function_tools, native_tools, sessions, runs, values):
        part.install(patches, module)
    return True
