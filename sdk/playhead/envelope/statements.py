"""Reads the statement of a `db` node, to name the node and to drop what differs by chance."""

from __future__ import annotations

import re

OMITTED = "omitted"
"""The only key in the output of a query whose result was too large to store."""

_VERB = re.compile(r"(?:\s|\(|--[^\n]*|/\*.*?\*/)*+([A-Za-z][\w.]{0,40})", re.S)
_TABLE = re.compile(r"\b(?:FROM|INTO|UPDATE|TABLE)\s+([\"`]?[A-Za-z_][\w.\"`]{0,80})", re.I)
_SAVEPOINT = re.compile(
    r"(\s*(?:RELEASE\s+|ROLLBACK\s+TO\s+)?(?:SAVEPOINT\s+)?)"
    r"([\"`]?s\d+_x\d+[\"`]?|__asyncpg_savepoint_\w+)",
    re.I,
)


def summary_of(statement: str) -> str:
    """Return a statement's verb and first table, such as `SELECT orders`."""
    verb, table = _VERB.match(statement), _TABLE.search(statement)
    name = table and re.sub('["`]', "", table[1])
    return " ".join(filter(None, [verb[1].upper() if verb else "query", name]))


def without_generated_names(statement: str) -> str:
    """Replace the name of a savepoint that a library made from a thread's id or a counter."""
    found = _SAVEPOINT.match(statement)
    return f"{found[1]}generated{statement[found.end() :]}" if found else statement
