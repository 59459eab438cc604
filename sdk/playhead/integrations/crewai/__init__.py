"""CrewAI: crews, agents, tasks and flows, with their tools, knowledge and memory."""

from __future__ import annotations

from types import ModuleType

from playhead.boundary.patches import Patches
from playhead.integrations.crewai import crews, flows, stores, tools


def install(patches: Patches, module: ModuleType) -> bool:
    if getattr(vars(module).get("Crew"), "__module__", None) != "crewai.crew":
        return False
    patches.when_imported("crewai.tools.base_tool", lambda m: tools.hook(patches, m))
    patches.when_imported("crewai.crew", lambda m: crews.hook_crews(patches, m))
    patches.when_imported("crewai.task", lambda m: crews.hook_tasks(patches, m))
    patches.when_imported("crewai.agent.core", lambda m: crews.hook_agents(patches, m))
    patches.when_imported("crewai.lite_agent", lambda m: crews.hook_lite_agents(patches, m))
    patches.when_imported("crewai.flow.runtime", lambda m: flows.hook(patches, m))
    patches.when_imported("crewai.knowledge.knowledge", lambda m: stores.hook_knowledge(patches, m))
    patches.when_imported(
        "crewai.knowledge.storage.knowledge_storage",
        lambda m: stores.hook_knowledge_storage(patches, m),
    )
    patches.when_imported("crewai.memory.unified_memory", lambda m: stores.hook_memory(patches, m))
    patches.when_imported(
        "crewai.memory.storage.lancedb_storage", lambda m: stores.hook_memory_storage(patches, m)
    )
    return True
