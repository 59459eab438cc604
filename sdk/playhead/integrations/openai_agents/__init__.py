"""Hooks the OpenAI Agents SDK.

Read `runs` first, then `function_tools` and `native_tools`. `sessions` records the runner's use of
a session, and `session_methods` the program's. `values` decides what is recorded and compared.
"""

from __future__ import annotations

from types import ModuleType

from playhead.integrations import Patches


def install(patches: Patches, module: ModuleType) -> bool:
    # Many programs have an `agents` package of their own. Any one of these names identifies the
    # SDK, so that a new version is still noticed.
    signs = ("set_default_openai_key", "set_default_openai_client", "OpenAIResponsesModel")
    if vars(module).keys().isdisjoint(signs):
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
