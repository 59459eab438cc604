"""Records models, retrievers and tools by class name when they appear in a state or an argument.

They are pydantic models and dataclasses, so every field, even an API client, would be recorded.
"""

from __future__ import annotations

from typing import Any, NoReturn

from playhead.envelope.values import register_type
from playhead.integrations import Patches


def install(patches: Patches) -> None:
    record_by_name(patches, "langchain_core.language_models.base", "BaseLanguageModel")
    record_by_name(patches, "langchain_core.retrievers", "BaseRetriever")
    record_by_name(patches, "langchain_core.tools.base", "BaseTool")


def record_by_name(patches: Patches, module: str, name: str) -> None:
    def refuse(stored: Any) -> NoReturn:
        raise TypeError(f"a {stored} is recorded by its name alone")

    patches.when_imported(
        module, lambda it: register_type(getattr(it, name), lambda one: type(one).__name__, refuse)
    )
