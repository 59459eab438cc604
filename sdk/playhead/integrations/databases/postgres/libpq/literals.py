"""Reads the SQL literal that a driver made of a parameter, so that it is stored as a value."""

from __future__ import annotations

import re
from typing import Any

from playhead.integrations.databases.postgres import values

_QUOTED = re.compile(r"(E?)'((?:[^']|'')*+)'(?:::([\w\[\] .\"]+))?", re.S)
_NUMBER = re.compile(r"-?\d{1,30}")
_WORDS = {"NULL": None, "true": True, "false": False}
_OID_OF = {"bytea": values.BYTEA, "json": values.JSON, "jsonb": values.JSONB}


def read_literal(literal: bytes, encoding: str) -> Any:
    """Return the value of a constant. Any other SQL, such as `ARRAY[1,2]`, stays as it is."""
    text = literal.decode(encoding, "backslashreplace").strip()
    if quoted := _QUOTED.fullmatch(text):
        value = quoted[2].replace("''", "'")
        value = value.replace("\\\\", "\\") if quoted[1] else value
        if oid := _OID_OF.get(quoted[3]):
            return values.to_stored(oid, False, value.encode())
        return value
    return int(text) if _NUMBER.fullmatch(text) else _WORDS.get(text, text)
