"""Framework objects that may stand in a state or an argument, and are recorded by name alone.

They are pydantic models and dataclasses, so the codec would walk into their clients and callbacks.
"""

from __future__ import annotations

from typing import Any, NoReturn

from playhead.boundary.patches import Patches
from playhead.envelope.values.registry import register_type


def install(patches: Patches) -> None:
    by_name(patches, "langchain_core.language_models.base", "BaseLanguageModel")
    by_name(patches, "langchain_core.retrievers", "BaseRetriever")
    by_name(patches, "langchain_core.tools.base", "BaseTool")


def by_name(patches: Patches, module: str, name: str) -> None:
    def refuse(stored: Any) -> NoReturn:
        raise TypeError(f"a {stored} is recorded by its name alone")

    patches.when_imported(
        module, lambda it: register_type(getattr(it, name), lambda one: type(one).__name__, refuse)
    )
