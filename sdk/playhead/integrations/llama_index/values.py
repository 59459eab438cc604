"""Converts LlamaIndex's objects to and from the form in which they are recorded."""

from __future__ import annotations

import asyncio
import copy
from typing import Any

# These hold clients, keys and whole stores, so only their class name is recorded.
_INFRASTRUCTURE = frozenset(
    {"BaseEmbedding", "BaseLLM", "BaseNodePostprocessor", "Workflow"}
    | {"BaseMemory", "BasePydanticVectorStore", "StorageContext"}
)
_PACKAGES = ("llama_index.", "workflows.")
_STREAMED = frozenset({"StreamingResponse", "AsyncStreamingResponse"})
_MAX_DEPTH = 8


def class_names(value: object) -> frozenset[str]:
    """Return the names of the LlamaIndex classes that `value` is an instance of."""
    classes = type(value).__mro__
    return frozenset(cls.__name__ for cls in classes if str(cls.__module__).startswith(_PACKAGES))


def full_name(thing: object) -> str:
    return f"{getattr(thing, '__module__', '')}.{getattr(thing, '__qualname__', '')}"


def is_infrastructure(value: object) -> bool:
    return not _INFRASTRUCTURE.isdisjoint(class_names(value))


def comparable(value: Any, above: tuple[int, ...] = ()) -> Any:
    """Convert a value to plain data that a replay compares. `above` has its containers' ids."""
    # An event's result and free-form data are private attributes, which the codec would skip.
    if type(value) in (str, int, float, bool) or value is None:
        return value
    if id(value) in above or len(above) > _MAX_DEPTH:
        return f"<{type(value).__name__}>" if id(value) in above else value
    above = (*above, id(value))
    if type(value) in (list, tuple):
        return type(value)(comparable(item, above) for item in value)
    if type(value) is dict:
        return {key: comparable(item, above) for key, item in value.items()}
    kinds = class_names(value)
    if kinds & _INFRASTRUCTURE:
        return f"<{type(value).__name__}>"
    if "Event" not in kinds:
        return to_stored(value)
    members = {**vars(value), **value._data}
    if "StopEvent" in kinds:
        members["result"] = value._result
    if "AgentOutput" in kinds:
        del members["raw"]  # The model's node has it.
    if kinds & {"ToolCall", "ToolCallResult"}:
        del members["tool_id"]  # It is generated, or else the model's node has it.
    return {type(value).__name__: comparable(members, above)}


def to_stored(value: Any) -> Any:
    """Prepare a result for recording: key a response's metadata by position, not by chunk id."""
    # Node ids are generated, and matching cannot ignore dictionary keys.
    return _rekeyed(value, storing=True)


def from_stored(value: Any) -> Any:
    return _rekeyed(value, storing=False)


def _rekeyed(value: Any, *, storing: bool) -> Any:
    kinds = class_names(value)
    if "ToolOutput" in kinds:
        return value.model_copy(update={"raw_output": _rekeyed(value.raw_output, storing=storing)})
    if kinds.isdisjoint({"Response", "PydanticResponse", *_STREAMED}):
        return value
    response = copy.copy(value)
    if kinds & _STREAMED and value.response_txt is not None:
        # The stream has been read to its end, so the response uses its stored text.
        response.response_gen = None
        if "_lock" in vars(value):
            response._lock = None if storing else asyncio.Lock()
    if type(value.metadata) is dict:
        ids = (found.node.id_ for found in value.source_nodes)
        pairs = [(node_id, f"source_nodes[{place}]") for place, node_id in enumerate(ids)]
        keys = dict(pairs) if storing else {place: node_id for node_id, place in pairs}
        response.metadata = {keys.get(key, key): item for key, item in value.metadata.items()}
    return response
