"""Handles the ids that LlamaIndex generates for document chunks, and for tool calls in text."""

from __future__ import annotations

import re
from typing import Any

from playhead.boundary.lanes import current_lane
from playhead.integrations import UUID, Patches, incidental_member
from playhead.integrations.base.library_uuids import UuidProxy

# LlamaIndex writes UUIDs with hyphens. 32 bare digits are more likely a hash, which must match.
_GENERATED = UUID.replace("-?", "-")


def install_for_nodes(patches: Patches, module: Any) -> None:
    for name in ("id_", "node_id"):
        patches.on_undo(incidental_member(name, module="llama_index", value=_GENERATED))
    record_uuids(patches, module)


def install_for_tool_calls(patches: Patches, module: Any) -> None:
    patches.on_undo(incidental_member("tool_id", module="llama_index", value=_GENERATED))
    record_uuids(patches, module)


def record_uuids(patches: Patches, module: Any) -> None:
    """Record and replay a module's UUIDs, so an index built in the run has the recorded ids."""
    served = UuidProxy(module.uuid, lambda: f"{module.__name__}{current_lane().path}")
    patches.replace(module, "uuid", served)


def is_generated(text: str) -> bool:
    return re.fullmatch(_GENERATED, text) is not None


def repair_ids(found: Any, documents: dict[str, Any]) -> None:
    """Give the recorded search hit `found` the ids that its chunk now has in `documents`."""
    # Postprocessors look up a node and its neighbours by id.
    node = found.node
    if node.id_ in documents or not is_generated(node.id_):
        return
    for twin in documents.values():
        if _identity(twin) == _identity(node):
            node.id_, node.relationships = twin.id_, twin.relationships
            return


def _identity(node: Any) -> tuple[object, ...]:
    source = node.source_node
    return node.hash, getattr(node, "start_char_idx", None), source and source.hash
