"""Hooks on the operating system: files, sockets, environment variables and standard output.

They only report to the current scope, which decides what happens. Read `files.py` with `paths.py`,
and `sockets.py` with `connections.py`. The other modules stand alone.
"""
