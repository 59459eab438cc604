"""MCP clients. Each request of a session is a node, so a replay needs no server."""

from __future__ import annotations

from types import ModuleType

from playhead.boundary.patches import Patches
from playhead.envelope.values.incidental import incidental_member
from playhead.integrations.mcp import conversation, sessions, transports


def install(patches: Patches, module: ModuleType) -> bool:
    session = vars(module).get("ClientSession")
    if getattr(session, "__module__", None) != "mcp.client.session":
        return False
    is_version_1 = hasattr(session, "_receive_loop")
    (sessions.hook_version_1 if is_version_1 else sessions.hook_version_2)(patches, session)
    transports.hook(patches, gives_session_id=is_version_1)
    patches.on_undo(incidental_member(conversation.BESIDE))
    return True
