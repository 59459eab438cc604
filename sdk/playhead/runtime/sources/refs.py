"""The types of the arguments that name a recording (`Ref`) and where to look for it (`Logs`)."""

import os
from collections.abc import Sequence

from playhead.envelope.recording import Recording

Ref = str | os.PathLike[str] | Recording
Logs = str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None
