"""Journals: files that take each record at once, and hold it until it is sealed into the log.

A recording process appends to a journal of its own, and holds a lock on it for as long as it lives.
One that nobody has locked was left by a process that died, and any holder of the key recovers it.

Read `layout` first, then `files`, `writing`, `reading` and `recovery`. `docs/format.md` specifies
the layout.
"""
