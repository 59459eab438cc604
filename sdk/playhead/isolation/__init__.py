"""Keeps a replay from changing anything outside its process. It knows nothing of recordings.

Read `overlay.py` first: the scratch area that lies over the disk. `diverted.py` puts the functions
of `os` on top of it. `older_files.py`, `imports.py` and `audit.py` deal with what does not go
through those functions, and `kernel/` with native code.
"""
