"""Values that are fixed when Playhead is imported."""

import os

VERSION = "0.1.0"

# A program may set the variable later, which changes nothing in its own process.
_seed = os.environ.get("PYTHONHASHSEED", "")
HASH_SEED = int(_seed) if _seed.isascii() and _seed.isdigit() else None
