"""Hooks MCP clients. Each request of a session is a node, so a replay needs no server.

`sessions` hooks the library and passes each message to `session_state`. `transports` hooks
connecting, which a replay defers through `on_demand`. `scope` mutes the real traffic, and
`breaking` handles a connection that fails.
"""

from __future__ import annotations

from types import ModuleType

from playhead.integrations import Patches, incidental_member
from playhead.integrations.mcp import session_state, sessions, transports


def install(patches: Patches, module: ModuleType) -> bool:
    session = vars(module).get("ClientSession")
    if getattr(session, "__module__", None) != "mcp.client.session":
        return False
    is_version_1 = hasattr(session, "_receive_loop")
    (sessions.install_v1 if is_version_1 else sessions.install_v2)(patches, session)
    transports.install(patches, gives_session_id=is_version_1)
    patches.on_undo(incidental_member(session_state.EXTRAS_KEY))
    return True
