"""What is recorded of LlamaIndex's values."""

from __future__ import annotations

import asyncio
import copy
from typing import Any

# They hold clients, keys and whole stores, and most are pydantic models, which would be walked.
_MACHINERY = frozenset(
    {
        "BaseEmbedding",
        "BaseLLM",
        "BaseMemory",
        "BaseNodePostprocessor",
        "BasePydanticVectorStore",
        "StorageContext",
        "Workflow",
    }
)
_PACKAGES = ("llama_index.", "workflows.")
_STREAMED = frozenset({"StreamingResponse", "AsyncStreamingResponse"})
_DEEPEST = 8


def lineage(value: object) -> frozenset[str]:
    """The names of the framework's classes that this is an instance of. It imports nothing."""
    classes = type(value).__mro__
    return frozenset(cls.__name__ for cls in classes if str(cls.__module__).startswith(_PACKAGES))


def full_name(thing: object) -> str:
    return f"{getattr(thing, '__module__', '')}.{getattr(thing, '__qualname__', '')}"


def is_machinery(value: object) -> bool:
    return not _MACHINERY.isdisjoint(lineage(value))


def shown(value: Any, above: tuple[int, ...] = ()) -> Any:
    """A value to compare, never to rebuild.

    An event keeps its result and its free-form data in private attributes, which would not count.
    """
    if type(value) in (str, int, float, bool) or value is None:
        return value
    if id(value) in above or len(above) > _DEEPEST:
        return f"<{type(value).__name__}>" if id(value) in above else value
    above = (*above, id(value))
    if type(value) in (list, tuple):
        return type(value)(shown(item, above) for item in value)
    if type(value) is dict:
        return {key: shown(item, above) for key, item in value.items()}
    kinds = lineage(value)
    if kinds & _MACHINERY:
        return f"<{type(value).__name__}>"
    if "Event" not in kinds:
        return stored(value)
    members = {**vars(value), **value._data}
    if "StopEvent" in kinds:
        members["result"] = value._result
    if "AgentOutput" in kinds:
        del members["raw"]  # The model's node has it.
    if kinds & {"ToolCall", "ToolCallResult"}:
        del members["tool_id"]  # Invented, or else the model's node has it.
    return {type(value).__name__: shown(members, above)}


def stored(value: Any) -> Any:
    """A response keys its metadata by node id, and keys always count. Here they go by place."""
    return _rekeyed(value, storing=True)


def rebuilt(value: Any) -> Any:
    return _rekeyed(value, storing=False)


def _rekeyed(value: Any, *, storing: bool) -> Any:
    kinds = lineage(value)
    if "ToolOutput" in kinds:
        return value.model_copy(update={"raw_output": _rekeyed(value.raw_output, storing=storing)})
    if kinds.isdisjoint({"Response", "PydanticResponse", *_STREAMED}):
        return value
    response = copy.copy(value)
    if kinds & _STREAMED and value.response_txt is not None:
        # It has been read to its end, and answers from its text.
        response.response_gen = None
        if "_lock" in vars(value):
            response._lock = None if storing else asyncio.Lock()
    if type(value.metadata) is dict:
        pairs = [
            (found.node.id_, f"source_nodes[{place}]")
            for place, found in enumerate(value.source_nodes)
        ]
        keys = dict(pairs) if storing else {place: node_id for node_id, place in pairs}
        response.metadata = {keys.get(key, key): item for key, item in value.metadata.items()}
    return response
