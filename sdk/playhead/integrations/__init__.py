"""One module or package for each library. Each says what a call is, and nothing else.

The names here are for whoever writes an integration: see `docs/integrations.md`.
"""

from playhead.boundary.block import Block
from playhead.boundary.patches import Patches
from playhead.boundary.scope import Call
from playhead.envelope.values.incidental import UUID, incidental_member, incidental_text
from playhead.integrations.base.intercept import intercept

__all__ = ["UUID", "Block", "Call", "Patches", "incidental_member", "incidental_text", "intercept"]
