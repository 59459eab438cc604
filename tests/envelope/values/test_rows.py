"""The row objects of database libraries round-trip, so that a tool may return them."""

import contextlib
import sqlite3

import psycopg.rows
import pytest
import sqlalchemy

from playhead.boundary.scope import Call
from playhead.envelope import values
from playhead.recorder.capture.input import capture_call
from playhead_exporter.redact import Redactor

QUERY = """SELECT 1 AS id, 'tea' AS "$type", x'ff' AS "a ""b", 2 AS id, 3 AS "n#2" """


def from_sqlite():
    with contextlib.closing(sqlite3.connect(":memory:")) as db:
        db.row_factory = sqlite3.Row
        return db.execute(QUERY).fetchone()


def from_sqlalchemy(query=QUERY):
    engine = sqlalchemy.create_engine("sqlite://", poolclass=sqlalchemy.NullPool)
    with engine.connect() as db:
        return db.exec_driver_sql(query).one()


@pytest.mark.parametrize(
    ("make", "names"),
    [
        (from_sqlite, lambda row: row.keys()),
        (from_sqlalchemy, lambda row: row._fields),
        (lambda: from_sqlalchemy("SELECT 1 AS id, 'tea' AS item")._mapping, list),
    ],
)
def test_a_row_keeps_its_class_names_and_values(make, names):
    row = make()
    rebuilt = values.decode(values.loads(values.dumps(values.encode(row))), imports=False)
    assert (type(rebuilt), names(rebuilt), rebuilt) == (type(row), names(row), row)


def test_a_row_is_stored_by_column_name():
    row = from_sqlalchemy("SELECT 1 AS id, 'swordfish' AS password, 2 AS id")
    stored = values.plain(Redactor().data(values.encode(row)))
    assert stored == {"id": 1, "password": "[REDACTED:credentials]", "id#2": 2}


def test_a_named_tuple_of_psycopg_needs_no_query_to_have_made_its_class():
    stored = values.encode(psycopg.rows._make_nt("utf-8", b"id", b"item")(1, "tea"))
    stored["fields"] = {"id": 1, "never_selected": "tea"}
    assert repr(values.decode(stored, imports=False)) == "Row(id=1, never_selected='tea')"


def test_a_row_in_an_input_of_format_1_is_opaque_as_it_was_recorded():
    call = Call("tool", "ship", {"orders": [from_sqlite()]})
    opaque = values.encode_opaque(sqlite3.Row)
    assert capture_call(call, Redactor(), None, 1).data == {"orders": [opaque]}
