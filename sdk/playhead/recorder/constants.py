"""Values that are fixed when Playhead is imported."""

import os

VERSION = "0.1.0"

# Read at import: setting PYTHONHASHSEED later does not change this process's hashes.
_seed = os.environ.get("PYTHONHASHSEED", "")
HASH_SEED = int(_seed) if _seed.isascii() and _seed.isdigit() else None
