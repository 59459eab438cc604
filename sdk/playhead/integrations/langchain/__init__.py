"""LangChain: tools, retrievers, vector stores, chains and the model cache."""

from __future__ import annotations

from types import ModuleType

from playhead.boundary.patches import Patches
from playhead.integrations.langchain import (
    caches,
    callbacks,
    chains,
    ids,
    retrieval,
    tools,
    unwalked,
)


def install(patches: Patches, module: ModuleType) -> bool:
    if not hasattr(module, "__path__"):
        return False
    ids.install(patches)
    unwalked.install(patches)
    patches.when_imported("langchain_core.tools.base", lambda it: tools.install(patches, it))
    patches.when_imported("langchain_core.runnables.base", lambda it: chains.install(patches, it))
    patches.when_imported(
        "langchain_core.retrievers", lambda it: retrieval.install_for_retrievers(patches, it)
    )
    patches.when_imported(
        "langchain_core.vectorstores.base", lambda it: retrieval.install_for_stores(patches, it)
    )
    patches.when_imported("langchain_core.caches", lambda it: caches.install(patches, it))
    patches.when_imported(
        "langchain_core.callbacks.manager", lambda it: callbacks.install(patches, it)
    )
    return True
