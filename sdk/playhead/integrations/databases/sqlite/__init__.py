"""Hooks on `sqlite3` and aiosqlite. Start with `hooks.py`, and then read `cursors.py`.

SQLite has no wire to tap, so the methods of its own `Connection` and `Cursor` are replaced. That
reaches every connection: a subclass, and one that was opened before Playhead started.
"""
