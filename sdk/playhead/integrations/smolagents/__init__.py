"""Hooks smolagents: `agents` and their steps, `tools`, and the `interpreter` of a `CodeAgent`."""

from __future__ import annotations

from functools import partial
from types import ModuleType

from playhead.integrations import Patches
from playhead.integrations.smolagents import agents, interpreter, tools


def install(patches: Patches, module: ModuleType) -> bool:
    if not hasattr(module, "MultiStepAgent"):
        return False
    for name, installer in (
        ("smolagents.agents", agents.install),
        ("smolagents.agents", tools.install),
        ("smolagents.models", agents.install_for_ids),
        ("smolagents.local_python_executor", interpreter.install),
    ):
        patches.when_imported(name, partial(installer, patches))
    return True
