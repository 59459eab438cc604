"""Hooks LangChain: `tools`, `retrieval`, `chains` and the model cache (`caches`).

Read `methods` first: the others, and the LangGraph package, hook methods through it. `ids`
and `opaque_types` decide which values are recorded and compared.
"""

from __future__ import annotations

from functools import partial
from types import ModuleType

from playhead.integrations import Patches
from playhead.integrations.langchain import caches, chains, ids, opaque_types, retrieval, tools


def install(patches: Patches, module: ModuleType) -> bool:
    if not hasattr(module, "__path__"):
        return False
    ids.install(patches)
    opaque_types.install(patches)
    for name, installer in (
        ("tools.base", tools.install),
        ("runnables.base", chains.install),
        ("language_models.chat_models", chains.install_for_models),
        ("retrievers", retrieval.install_for_retrievers),
        ("vectorstores.base", retrieval.install_for_stores),
        ("caches", caches.install),
        ("callbacks.manager", chains.install_for_callbacks),
    ):
        patches.when_imported(f"langchain_core.{name}", partial(installer, patches))
    return True
