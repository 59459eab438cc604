"""Records the clock, random and keyboard values that the application reads, and replays them.

Read `readers.py`, which decides which reads are recorded, then `uuids.py`, the simplest hook, and
`clock.py`. `references.py` finds functions that were imported before the hooks were installed.
`builtin_hooks.py`, `in_place.py` and `type_dict.py` are the three ways in which a hook is attached.
"""
