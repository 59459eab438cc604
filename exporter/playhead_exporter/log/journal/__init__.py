"""Journals: write-ahead files that hold each record until it is sealed (signed into the log).

A recording process appends to a journal of its own, and keeps it locked. An unlocked ("dead")
journal was left by a process that died, and any holder of the key can recover it. Read `layout`
first, then `files`, `writer` (`Journal`), `reader` and `recovery` (`recover`).
"""
