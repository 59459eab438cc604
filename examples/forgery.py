"""Edits a log as someone would who knows its format, but does not have its signing key."""

import contextlib
import sqlite3

from playhead_exporter.log.format import compression


def forge(file: str, old: bytes, new: bytes) -> None:
    true, forged = {}, {}
    with contextlib.closing(sqlite3.connect(file)) as database, database:
        rows = database.execute("SELECT number, bases, body FROM entries ORDER BY number")
        for number, listed, packed in rows.fetchall():
            bases = compression.decode_bases(number, listed)
            true[number] = compression.decompress(packed, [true[base] for base in bases])
            forged[number] = true[number].replace(old, new)
            packed = compression.compress(forged[number], [forged[base] for base in bases])
            database.execute("UPDATE entries SET body = ? WHERE number = ?", (packed, number))
