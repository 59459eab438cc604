"""Stores with a result what asyncpg must know of its types, and teaches it that in a replay.

The driver looks up each enum, array, range and composite type once for a connection, in the
server's catalog. A node holds the rows of that look-up for its own columns, under `types`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache, partial
from typing import Any

from asyncpg.protocol import protocol

from playhead.integrations.databases.postgres.containers import nested
from playhead.integrations.databases.postgres.values import ELEMENT_OF

TypeRow = dict[str, Any]
_Name = tuple[str, str]

_PARTS = ("basetype", "elemtype", "range_subtype")
_BLANK = dict.fromkeys((*_PARTS, "attrtypoids", "attrnames"))
_CORE = protocol.ConnectionSettings()


class KnownTypes:
    """The types that one connection knows. `settings` holds the driver's codecs for it."""

    def __init__(self, settings: Any) -> None:
        self.settings = settings
        self.oids: dict[_Name, int] = {}
        """The types that the driver has found by their schema and name."""
        self._rows: dict[int, TypeRow] = {}
        self._with_codec: set[int] = set()
        self._codecs: dict[_Name, Mapping[str, Any]] = {}

    def looked_up(self, found: Iterable[Mapping[str, Any]]) -> None:
        """Keep the rows of the driver's look-up."""
        for row in found:
            kept = {key: row[key] for key in ("oid", "ns", "name", *_BLANK) if row[key]}
            letters = {key: row[key].decode() for key in ("kind", "elemdelim") if row[key]}
            self._rows[row["oid"]] = kept | letters

    def codec_set(self, name: str, options: Mapping[str, Any], *, by_name: bool) -> None:
        """Note that the program has set a codec, or has reset it if `options` name none.

        A replay binds it `by_name`, since a type has another OID in each of a process's databases.
        """
        schema = options.get("schema", "public")
        if _is_built_in(oid := self.oids[schema, name]):
            return
        if by_name:
            self.settings.remove_python_codec(oid, name, schema)
            for bound in self._with_codec:
                self.settings.remove_python_codec(bound, name, schema)
        self._codecs.pop((schema, name), None)
        self._with_codec.discard(oid)
        if options.keys() - {"schema"}:
            self._codecs[schema, name] = options
            self._with_codec.add(oid)
            self._rows.setdefault(oid, {"oid": oid, "ns": schema, "name": name, "kind": "b"})

    def unknown(self, oids: Iterable[int]) -> set[int]:
        """Return those types that the driver looked up before it was hooked."""
        return {oid for oid in oids if not (oid in self._rows or _is_built_in(oid))}

    def rows_for(self, oids: Iterable[int]) -> list[TypeRow]:
        """Return the rows that these types need. The types that one is made of come before it."""
        return list({row["oid"]: row for row in self._walk(oids)}.values())

    def _walk(self, oids: Iterable[int]) -> Iterator[TypeRow]:
        for oid in oids:
            if not _is_built_in(oid) and (row := self._rows.get(oid)):
                yield from self._walk(_parts_of(row))
                yield row | {"codec": True} if oid in self._with_codec else row

    def lacks_codec(self, row: TypeRow) -> bool:
        """Return whether a stored type had a codec of the program's, which is not set now."""
        is_set = (row["ns"], row["name"]) in self._codecs
        return "codec" in row and not (is_set or self.settings.get_data_codec(row["oid"]))

    def register(self, oids: Iterable[int], rows: list[TypeRow]) -> None:
        """Give the driver a codec for each of these types, from their stored `rows`."""
        used = {*oids, *(part for row in rows for part in _parts_of(row))}
        arrays = [
            {"oid": oid, "kind": "b", "elemtype": ELEMENT_OF[oid], "elemdelim": ","}
            for oid in used & ELEMENT_OF.keys()
        ]
        found = [_as_looked_up(row) for row in (*arrays, *rows)]
        for at, row in enumerate(found):
            if options := self._codecs.get((row["ns"], row["name"])):
                self._bind(row, found[: at + 1], options)
        self.settings.register_data_types(found)

    def _bind(self, row: TypeRow, needed: list[TypeRow], options: Mapping[str, Any]) -> None:
        named = row["oid"], row["name"], row["ns"]
        self._with_codec.add(row["oid"])
        if "codec_name" in options:
            alias = options["codec_name"], options.get("format")
            self.settings.set_builtin_type_codec(*named, "scalar", *alias)
        else:
            kind = (needed, "composite") if row["kind"] == b"c" else ([], "scalar")
            codec = options["encoder"], options["decoder"], options.get("format", "text")
            self.settings.add_python_codec(*named, *kind, *codec)


@lru_cache(maxsize=1024)
def _is_built_in(oid: int) -> bool:
    """Return whether a replay can decode this type with no row for it."""
    return oid in ELEMENT_OF or _CORE.get_data_codec(oid) is not None


def _parts_of(row: TypeRow) -> list[int]:
    return [*(row[key] for key in _PARTS if key in row), *row.get("attrtypoids", ())]


def _as_looked_up(row: TypeRow) -> TypeRow:
    names = dict.fromkeys(("ns", "name", *(f"{part}_name" for part in _PARTS)), "")
    return _BLANK | names | row | {key: row.get(key, "").encode() for key in ("kind", "elemdelim")}


def convert_fields(oid: int, catalog: Mapping[int, TypeRow], value: Any, *, to_names: bool) -> Any:
    """Key the fields of each composite in a stored value by name, for redaction, or undo that."""
    while (row := catalog.get(oid) or {}).get("basetype"):
        oid = row["basetype"]
    convert = partial(convert_fields, to_names=to_names)
    if type(value) is not dict or not row:
        return value
    if "items" in value and "elemtype" in row:
        return value | {"items": nested(partial(convert, row["elemtype"], catalog), value["items"])}
    if "fields" not in value or "attrnames" not in row:
        return value
    names, fields = row["attrnames"], value["fields"]
    if isinstance(fields, dict):
        fields = [fields.get(name) for name in names]
    fields = [convert(of, catalog, x) for of, x in zip(value["types"], fields, strict=True)]
    return value | {"fields": dict(zip(names, fields, strict=True)) if to_names else fields}
