"""Hooks the OpenAI Agents SDK.

Read `runs` first, then `function_tools` and `native_tools`. `sessions` records the runner's use of
a session, and `session_methods` the program's. `values` decides what is recorded and compared.
"""

from __future__ import annotations

from types import ModuleType

from playhead.integrations import Patches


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
    """Return whether `agents` is the SDK. One name is enough, so a new version is still noticed."""
    signs = ("set_default_openai_key", "set_default_openai_client", "OpenAIResponsesModel")
    return any(name in vars(module) for name in signs)
