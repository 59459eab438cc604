"""The OpenAI Agents SDK: runs and their turns, tools of every local kind, and sessions."""

from __future__ import annotations

from types import ModuleType

from playhead.boundary.patches import Patches


def install(patches: Patches, module: ModuleType) -> bool:
    # Many programs have an `agents` package of their own.
    if not _is_the_sdk(module):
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


def _is_the_sdk(module: ModuleType) -> bool:
    """Any one sign will do: a version that has lost the others must not pass for a stranger."""
    signs = ("set_default_openai_key", "set_default_openai_client", "OpenAIResponsesModel")
    return any(name in vars(module) for name in signs)
