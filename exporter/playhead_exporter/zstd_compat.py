"""The `zstd` module: the standard library's from Python 3.14, and its backport before."""

import sys

if sys.version_info >= (3, 14):
    from compression import zstd as zstd
else:
    from backports import zstd as zstd
