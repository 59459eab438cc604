"""Hooks on third-party libraries, which turn the libraries' calls into nodes.

An integration describes a call as a `Call` and passes it to the boundary, which records or replays
it. The names exported here are the public API: see `docs/guides/write-an-integration.md`.

To add:
- an HTTP client, see `http/`.
- a framework, write a package with `install(patches, module)` and list it under `FRAMEWORKS` in
  `runtime/hook_table.py`. `smolagents/` is a short example, and `base/` has the shared parts.
- a database driver or an ORM, see `databases/`.
- a native driver that is not recorded, for a replay to refuse, see `drivers/`.

`programs/` hooks child processes. Every other package is named after the library that it hooks.
"""

from playhead.boundary.block import Block
from playhead.boundary.patches import Patches
from playhead.boundary.scope import Call
from playhead.envelope.values.incidental import UUID, incidental_member, incidental_text
from playhead.integrations.base.intercept import intercept

__all__ = ["UUID", "Block", "Call", "Patches", "incidental_member", "incidental_text", "intercept"]
