"""Reads the statement of a `db` node: to name the node, classify it, and drop generated names."""

from __future__ import annotations

import re

from playhead.envelope.node import Node
from playhead.envelope.truncate import shortened

OMITTED = "omitted"
"""The only key in the output of a query whose result was too large to store."""

ENQUEUE = "ENQUEUE"
"""The verb of a statement that sends a job to a queue. The function's name follows it."""

TRANSACTION_VERBS = frozenset({"BEGIN", "START", "SAVEPOINT", "RELEASE", "COMMIT", "ROLLBACK"})
"""The statements that control a transaction. Their answers hold no data."""
WRITE_VERBS = frozenset(
    {
        *("INSERT", "UPDATE", "DELETE", "REPLACE", "MERGE", ENQUEUE, "UPDATE_STATE"),
        *("SET", "SETEX", "MSET", "HSET", "LPUSH", "RPUSH", "SADD", "ZADD", "XADD", "PUBLISH"),
    }
)
"""The common statements and Redis commands that store their parameters."""

_VERB = re.compile(r"(?:\s|\(|--[^\n]*|/\*.*?\*/)*+([A-Za-z][\w.]{0,40})", re.S)
# A name is exported even without content, so it must not come from a string or a comment.
_TOKEN = re.compile(
    r"""'(?:[^'\\]|\\.)*+'?|"[^"]*+"?|--[^\n]*|/\*.*?(?:\*/|\Z)|(?P<tag>\$\w*\$).*?(?:(?P=tag)|\Z)
    |(?P<bracket>[()])
    |\bDISTINCT\s+FROM\b
    |\b(?:FROM|INTO|UPDATE|TABLE)\s+(?:(?:ONLY|OR\s+\w+|IF(?:\s+NOT)?\s+EXISTS)\s+)?
        (?P<table>["`]?[A-Za-z_][\w."`]{0,80})""",
    re.I | re.S | re.X,
)
_GENERATED = re.compile(
    r"""(?<=SAVEPOINT\ )["`]?s\d+_x\d+["`]?  # Django's savepoints
    |\b(?:__asyncpg_savepoint_\w+|sa_savepoint_\d+)
    |\b_django_curs_\w+
    |(?<=["'])c_[0-9a-f]{6,16}_[0-9a-f]{1,8}(?=["'])  # SQLAlchemy's server-side cursors
    |(?<=')_sa_[0-9a-f]{32}(?=')  # SQLAlchemy's two-phase transactions
    |(?<=traceparent=')[0-9a-f-]{55}(?=')  # The comments of sqlcommenter
    """,
    re.X,
)
_SETTING = re.compile(r"\s*(SET\s|PRAGMA\s[^(]*=|SELECT\s+(pg_catalog\.)?set_config\s*\()", re.I)
_COLUMNS = re.compile(r"^(SELECT(?: DISTINCT)?) [^()]*? (?=FROM )", re.I)
_LINE_LENGTH = 160


def summary_of(statement: str) -> str:
    """Return a statement's verb and first table, such as `SELECT orders`."""
    if statement.startswith(f"{ENQUEUE} "):
        return statement
    verb = _VERB.match(statement)
    table = re.sub('["`]', "", _table_of(statement))
    return f"{verb[1].upper() if verb else 'query'} {table}".rstrip()


def _table_of(statement: str) -> str:
    """Return the first table that is named outside brackets, or else the first inside them."""
    depth, nested = 0, ""
    for token in _TOKEN.finditer(statement):
        if bracket := token["bracket"]:
            depth += 1 if bracket == "(" else -1
        elif table := token["table"]:
            if depth <= 0:
                return table
            nested = nested or table
    return nested


def verb_in(summary: str) -> str:
    """Return the verb in a `db` node's name."""
    return summary.partition(" ")[0]


def statement_of(node: Node) -> str:
    """Return the statement of a `db` node, or "" if it has none or is of another kind."""
    given = node.input_data if node.kind == "db" else None
    return str(given.get("statement", "")) if isinstance(given, dict) else ""


def changes_a_setting(sql: str) -> bool:
    """Return whether a statement changes a setting of its connection."""
    return _SETTING.match(sql) is not None


def one_line(statement: str) -> str:
    """Return a statement for display. If it is long, its list of columns is left out first."""
    line = " ".join(statement[:20_000].split())
    if len(line) > _LINE_LENGTH:
        line = _COLUMNS.sub(r"\1 … ", line, count=1)
    return shortened(line, 2 * _LINE_LENGTH)


def without_generated_names(statement: str) -> str:
    """Replace the savepoint and cursor names that a library made from an address or a counter."""
    return _GENERATED.sub("generated", statement)
