"""Hooks LangGraph, building on `langchain.methods`.

Read `graphs` first, then `checkpoints` with its `shadow_saver`, and `memory`. `tool_effects`
replays what a tool does to its graph, and `values` registers LangGraph's types with the codec.
"""

from __future__ import annotations

import functools
from types import ModuleType

from playhead.integrations import Patches
from playhead.integrations.langgraph import checkpoints, graphs, memory, tool_effects, values


def install(patches: Patches, module: ModuleType) -> bool:
    """Hook LangGraph. `module` is `langgraph.pregel`: a namespace package fires no import hook."""
    if not hasattr(module, "Pregel"):
        return False
    values.install(patches)
    for name, installer in (
        ("pregel.main", graphs.install),
        ("pregel.main", checkpoints.install_for_graphs),
        ("pregel.main", tool_effects.install),
        ("pregel._runner", graphs.install_for_steps),
        ("pregel._loop", checkpoints.install_for_loops),
        ("checkpoint.base", checkpoints.install_for_savers),
        ("store.base", memory.install_for_stores),
        ("store.base.batch", memory.install_for_batches),
        ("cache.base", memory.install_for_caches),
    ):
        patches.when_imported(f"langgraph.{name}", functools.partial(installer, patches))
    return True
