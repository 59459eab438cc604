"""How a caller names a recording, and the places to look for it."""

import os
from collections.abc import Sequence

from playhead.envelope.recording import Recording

Ref = str | os.PathLike[str] | Recording
Logs = str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None
