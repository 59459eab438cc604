"""Hooks CrewAI: `crews` (with agents and tasks), `flows`, `tools`, and memory in `stores`."""

from __future__ import annotations

from functools import partial
from types import ModuleType

from playhead.integrations import Patches
from playhead.integrations.crewai import crews, flows, stores, tools


def install(patches: Patches, module: ModuleType) -> bool:
    if getattr(vars(module).get("Crew"), "__module__", None) != "crewai.crew":
        return False
    for name, installer in (
        ("tools.base_tool", tools.install),
        ("crew", crews.install_for_crews),
        ("task", crews.install_for_tasks),
        ("agent.core", crews.install_for_agents),
        ("lite_agent", crews.install_for_lite_agents),
        ("flow.runtime", flows.install),
        ("knowledge.knowledge", stores.install_for_knowledge),
        ("knowledge.storage.knowledge_storage", stores.install_for_knowledge_storage),
        ("memory.unified_memory", stores.install_for_memory),
        ("memory.storage.lancedb_storage", stores.install_for_memory_storage),
    ):
        patches.when_imported(f"crewai.{name}", partial(installer, patches))
    return True
