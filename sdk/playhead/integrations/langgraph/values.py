"""Defines how LangGraph's types are recorded, and keeps their ids and times out of comparisons."""

from __future__ import annotations

from types import ModuleType
from typing import Any

from playhead.envelope.values import register_type
from playhead.integrations import UUID, Patches, incidental_member, incidental_text
from playhead.integrations.langchain import opaque_types
from playhead.integrations.langchain.ids import Uncounted, record_uuid4, recorded_uuids

_CHECKPOINT_ID = r"[0-9a-f]{8}-[0-9a-f]{4}-6[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}"
# Generated fields of interrupts, tasks and snapshots.
_GENERATED = ("id", "config", "parent_config", "metadata", "created_at", "state")


def install(patches: Patches) -> None:
    for undo in (
        *(incidental_member(name, module="langgraph.types") for name in _GENERATED),
        incidental_member("graph", module="langgraph.types", value=f".*:{UUID}.*"),
        incidental_member("checkpoint_id", value=_CHECKPOINT_ID),
        incidental_member("elapsed", module="langgraph.errors"),
        incidental_text("s (elapsed: ", r"[\d.]+s\)"),
        incidental_member("transcript_id", module="langgraph"),
    ):
        patches.on_undo(undo)

    def serve_checkpoint_ids(module: ModuleType) -> None:
        # The ids of tasks and of interrupts are derived from these.
        patches.replace(module, "uuid6", recorded_uuids(module.uuid6, "langgraph.checkpoint"))

    patches.when_imported("langgraph.pregel._checkpoint", serve_checkpoint_ids)
    record_uuid4(patches, "langgraph.graph.message")
    record_uuid4(patches, "langgraph.pregel._messages")
    patches.when_imported("langgraph.types", _register_send)
    patches.when_imported("langgraph.store.base", _register_items)
    opaque_types.record_by_name(patches, "langgraph.runtime", "Runtime")
    opaque_types.record_by_name(patches, "langgraph.prebuilt.tool_node", "ToolRuntime")


def _register_send(module: ModuleType) -> None:
    def encode(send: Any) -> dict[str, Any]:
        return {name: getattr(send, name) for name in module.Send.__slots__}

    register_type(module.Send, encode, lambda fields: module.Send(**fields))


def _register_items(module: ModuleType) -> None:
    def encode(item: Any) -> dict[str, Any]:
        fields = {"namespace": item.namespace, "key": item.key, "value": item.value}
        if isinstance(item, module.SearchItem):
            fields["score"] = item.score
        return {**fields, "times": Uncounted((item.created_at, item.updated_at))}

    def decode(fields: dict[str, Any]) -> Any:
        created, updated = fields.pop("times").value
        cls = module.SearchItem if "score" in fields else module.Item
        return cls(**fields, created_at=created, updated_at=updated)

    register_type(module.Item, encode, decode)
