"""`sqlite3` behaves the same without Playhead, while recording, and in a replay."""

import contextlib
import sqlite3

from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

import playhead

VALUES = (
    st.none() | st.integers(-3, 3) | st.sampled_from([1.5, "", "é", b"\xff", "2026-01-02", [1]])
)
ONE_VALUE = (
    "INSERT INTO t (v) VALUES (?)",
    "INSERT INTO t (day) VALUES (?) RETURNING id, day",
    "UPDATE t SET v = NULL WHERE id > ? RETURNING id",
    "DELETE FROM t WHERE id = ?",
    "SELECT id, id, note(v) FROM t WHERE id > ?",
)
# An `executemany` with `RETURNING` that fails half-way leaves a `description`, which is not stored.
WITHOUT_ROWS = [each for each in ONE_VALUE if not ("RETURNING" in each or "SELECT" in each)]
NO_VALUE = (
    "SELECT * FROM t",
    "SELECT id FROM t WHERE 0",
    "SELECT abs(-9223372036854775805 - id) FROM t",  # It overflows at the third row.
    "SELECT CAST(v AS TEXT) FROM t",
    "SELECT missing",
    "CREATE TABLE u (n)",
    "DROP TABLE u",
    "BEGIN",
    "",
)
STEP = st.one_of(
    st.tuples(st.just("execute"), st.sampled_from(ONE_VALUE), st.tuples(VALUES)),
    st.tuples(st.just("execute"), st.sampled_from(NO_VALUE)),
    st.tuples(st.just("execute"), st.sampled_from(NO_VALUE[:4])),
    st.tuples(
        st.just("executemany"),
        st.sampled_from(WITHOUT_ROWS),
        st.lists(st.tuples(VALUES), max_size=3),
    ),
    st.tuples(st.just("executescript"), st.sampled_from(NO_VALUE)),
    st.tuples(st.just("fetchmany"), st.integers(0, 3)),
    st.tuples(st.sampled_from(["fetchone", "fetchall", "__next__"])),
    st.tuples(st.sampled_from(["fetchone", "commit", "rollback", "close"])),
)
SCHEMA = """
    CREATE TABLE t (id INTEGER PRIMARY KEY, v UNIQUE, day DATE);
    INSERT INTO t VALUES (1, 1, '2026-01-01'), (2, 'é', NULL), (3, 0.5, NULL), (4, x'ff', 'never');
"""


def observe(steps, factory, detect_types):
    """Take the steps on two cursors, and give what each showed and what a user function saw."""
    seen, computed = [], []
    with contextlib.closing(sqlite3.connect(":memory:", detect_types=detect_types)) as db:
        db.row_factory = factory
        db.create_function("note", 1, lambda value: computed.append(len(seen)) or value)
        cursors = db.cursor(), db.cursor()
        # In the replay, the rows can only come from the recording.
        playhead.tool(lambda: db.executescript(SCHEMA) and None, name="fill", exclude=["db"])()
        for which, (method, *args) in steps:
            cursor = cursors[which]
            try:
                result = getattr(db if method in ("commit", "rollback") else cursor, method)(*args)
            except Exception as error:
                result = type(error), str(error), getattr(error, "sqlite_errorcode", None)
            state = cursor.rowcount, cursor.lastrowid, cursor.description, db.in_transaction
            seen.append((method, _shown(result), state))
    return seen, computed


def _shown(value):
    if isinstance(value, sqlite3.Row):
        return "Row", value.keys(), repr(tuple(value))
    if isinstance(value, list):
        return [_shown(item) for item in value]
    return "cursor" if isinstance(value, sqlite3.Cursor) else repr(value)


@settings(
    max_examples=60,
    phases=[Phase.generate],
    derandomize=True,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(
    steps=st.lists(st.tuples(st.sampled_from([0, 0, 0, 1]), STEP), min_size=4, max_size=14),
    factory=st.sampled_from([None, sqlite3.Row]),
    detect_types=st.sampled_from([0, sqlite3.PARSE_DECLTYPES]),
)
def test_rows_counts_laziness_and_errors_are_unchanged(log, steps, factory, detect_types):
    with playhead.off():
        expected, computed = observe(steps, factory, detect_types)
    with playhead.run("steps"):
        assert observe(steps, factory, detect_types) == (expected, computed)
    with playhead.replay("last") as replay:
        assert observe(steps, factory, detect_types)[0] == expected
    assert replay.report.proven
