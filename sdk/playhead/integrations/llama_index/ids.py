"""The ids that LlamaIndex invents, for nodes and for tool calls that it reads out of text."""

from __future__ import annotations

import re
from typing import Any

from playhead.boundary.lanes import current_lane
from playhead.boundary.patches import Patches
from playhead.envelope.values.incidental import UUID, incidental_member
from playhead.integrations.base.library_uuids import ServedUuids

# With hyphens only, as it writes them: 32 bare digits are someone's hash.
_INVENTED = UUID.replace("-?", "-")


def install_for_nodes(patches: Patches, module: Any) -> None:
    for name in ("id_", "node_id"):
        patches.on_undo(incidental_member(name, module="llama_index", value=_INVENTED))
    serve(patches, module)


def install_for_tool_calls(patches: Patches, module: Any) -> None:
    patches.on_undo(incidental_member("tool_id", module="llama_index", value=_INVENTED))
    serve(patches, module)


def serve(patches: Patches, module: Any) -> None:
    """An index that is built inside the run then gets the ids that its stubs give."""
    served = ServedUuids(module.uuid, lambda: f"{module.__name__}{current_lane().path}")
    patches.replace(module, "uuid", served)


def is_invented(text: str) -> bool:
    return re.fullmatch(_INVENTED, text) is not None


def mend(found: Any, documents: dict[str, Any]) -> None:
    """Give a recorded node the ids of its twin in an index that has been built again.

    Postprocessors look a node and its neighbours up by id.
    """
    node = found.node
    if node.id_ in documents or not is_invented(node.id_):
        return
    for twin in documents.values():
        if _identity(twin) == _identity(node):
            node.id_, node.relationships = twin.id_, twin.relationships
            return


def _identity(node: Any) -> tuple[object, ...]:
    source = node.source_node
    return node.hash, getattr(node, "start_char_idx", None), source and source.hash
