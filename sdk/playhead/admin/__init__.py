"""The work behind the commands that look after a log. Each module can be read alone.

`doctor` checks the setup. `export` writes bundles and span files, using `output_files` to guard the
target and `derived/` to redact. `maintenance` lists and rotates keys, and erases runs.
"""
