"""Keeps a replay from changing anything outside its process. It does not depend on recordings.

Read `overlay.py` first: a copy-on-write layer over the disk. `diverted.py` implements `open` and
the functions of `os` on it, guided by `policy.py`. `older_files.py`, `imports.py` and `audit.py`
deal with what bypasses those functions, and `kernel/` with native code.
"""
