"""Converts the bytes that a server sent to the stored form, and that to the driver's Records."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from asyncpg.protocol import NO_TIMEOUT, protocol

from playhead.envelope.values.columns import row_keys
from playhead.integrations.databases.postgres import messages, results
from playhead.integrations.databases.postgres.asyncpg import stand_in, types
from playhead.integrations.databases.postgres.messages import Column

_BINARY = 1
_UNREAD = "unread"
"""The key that marks a result whose rows the program did not ask for, which are not stored."""


class Answer(NamedTuple):
    """A stored result, as the driver would have decoded it."""

    columns: Sequence[Column]
    rows: list[Any]
    tag: str
    """The command's tag. It is empty if the server stopped at the limit on rows."""


def is_binary(settings: Any, oid: int, state: Any) -> bool:
    """Return whether the driver asks for this type in binary format, for a prepared statement."""
    return settings.get_data_codec(oid, _BINARY, state.ignore_custom_codec) is not None


def to_stored(
    received: Iterable[bytes],
    columns: Sequence[Column] | None,
    known: types.KnownTypes,
    encoding: str,
    *,
    with_rows: bool,
    with_notices: bool,
) -> dict[str, Any]:
    """Return the stored form of the messages that answered a statement."""
    bodies: dict[bytes, list[bytes]] = {b"D": [], b"C": [], b"N": [], b"T": []}
    for kind, body in messages.take_messages(bytearray().join(received)):
        if kind == b"Z":
            break
        bodies.setdefault(kind, []).append(body)
    tags = [body[:-1].decode(encoding) for body in bodies[b"C"]] or [""]
    rows = map(messages.read_data_row, bodies[b"D"])
    if columns is None and bodies[b"D"]:
        columns = []  # Rows may have no columns.
    kept = columns if with_rows else None
    stored = results.to_stored(results.Result(kept, rows, tags[-1]), encoding)
    if len(bodies.get(b"2", ())) > 1 and "count" in stored:  # It was bound to many rows.
        stored["count"] = sum(int(tag.rpartition(" ")[2]) for tag in tags)
    if kept is not None:
        stored.setdefault("count", len(stored["rows"]))
        if needed := known.rows_for(column.oid for column in kept):
            stored["types"] = needed
            stored["rows"] = _convert_fields(stored, kept, to_names=True)
    elif columns or bodies[b"T"]:
        stored[_UNREAD] = True
    if with_notices and bodies[b"N"]:
        stored["notices"] = [messages.read_error(body, encoding) for body in bodies[b"N"]]
    return stored


def _convert_fields(
    stored: Mapping[str, Any], columns: Sequence[Column], *, to_names: bool
) -> list[dict[str, Any]]:
    catalog = {row["oid"]: row for row in stored["types"]}
    oids = dict(zip(row_keys([c.name for c in columns]), (c.oid for c in columns), strict=True))
    return [
        {k: types.convert_fields(oids.get(k, 0), catalog, row[k], to_names=to_names) for k in row}
        for row in stored.get("rows", ())
    ]


def require_fit(
    stored: Mapping[str, Any], known: types.KnownTypes, limit: int, *, with_rows: bool
) -> None:
    """Raise if a recorded result lacks something that the program now asks for."""
    if with_rows and _UNREAD in stored:
        raise ValueError("The program now asks for its rows, which it did not when recorded.")
    count = len(stored.get("rows", ()))
    if count and stored.get("command") == "" and not 0 < limit <= count:
        raise ValueError("The program now asks for more rows than it did when recorded.")
    for row in filter(known.lacks_codec, stored.get("types", ())):
        raise ValueError(
            f"The program had set a codec for the type {row['name']}, and has not now."
        )


def decode(
    stored: Mapping[str, Any], state: Any, owner: Any, known: types.KnownTypes, limit: int
) -> Answer:
    """Have the driver decode a stored result, with the codecs of the protocol `owner`.

    `state` is the prepared statement. `limit`, unless 0, is the most rows that are wanted.
    """
    settings = known.settings
    encoding = settings.get_text_codec().name
    columns = [Column(*column) for column in stored.get("columns", ())]
    if not columns and stored.get("rows"):
        columns = list(results.to_wire(stored, state.query, encoding).columns or ())
    known.register((column.oid for column in columns), stored.get("types", []))
    columns = [c._replace(binary=is_binary(settings, c.oid, state)) for c in columns]
    fitted = {**stored, "columns": columns}
    if "types" in stored:
        fitted["rows"] = _convert_fields(stored, columns, to_names=False)
    result = results.to_wire(fitted, state.query, encoding)
    rows, tag, columns = list(result.rows), result.tag, list(result.columns or ())
    if 0 < limit < len(rows):
        rows, tag = rows[:limit], ""
    return Answer(columns, _records(columns, rows, state, owner, encoding) if rows else [], tag)


def _records(
    columns: Sequence[Column], rows: list[Any], state: Any, owner: Any, encoding: str
) -> list[Any]:
    """Play the server's part to a protocol that has no socket, and return its Records."""
    spare, real = stand_in.connected_protocol(asyncio.get_running_loop()), protocol.BaseProtocol
    fresh = protocol.PreparedStatementState(
        "", state.query, owner, state.record_class, state.ignore_custom_codec
    )
    described = messages.row_description(columns, encoding)
    preparing = real.prepare(spare, "", "", NO_TIMEOUT, state=fresh, record_class=None)
    _answer(preparing, spare, described)
    fresh._init_codecs()
    data = b"".join([*map(messages.data_row, rows), messages.ready_for_query(b"I")])
    return list(_answer(real.execute(spare, fresh, "", 0, False, NO_TIMEOUT), spare, data))


def _answer(operation: Any, spare: Any, data: bytes) -> Any:
    """Run a protocol's coroutine to its end at once, so that the event loop takes no turn."""
    try:
        operation.send(None)
        spare.data_received(data)
        operation.send(None)
    except StopIteration as stop:
        return stop.value
    raise RuntimeError("asyncpg did not take a recorded result as whole")
