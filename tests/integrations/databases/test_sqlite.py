"""Statements that `sqlite3` runs are recorded, and served without the database."""

import asyncio
import contextlib
import datetime
import gc
import json
import sqlite3
import threading
from pathlib import Path
from sqlite3 import connect

import aiosqlite
import pytest

import playhead
from tests.support.programs import cli_json, python, write
from tests.support.replays import divergence

pytestmark = pytest.mark.usefixtures("log", "shop")

ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n"


@pytest.fixture
def shop():
    Path("data").mkdir()
    with opened() as db:
        db.executescript("""
            CREATE TABLE orders (id INTEGER PRIMARY KEY, item TEXT UNIQUE, placed DATE);
            INSERT INTO orders VALUES (1, 'tea', '2026-01-02'), (2, 'jam', NULL), (3, 'oil', NULL);
        """)


def opened(**options):
    return contextlib.closing(connect("data/shop.db", **options))


def items():
    with opened() as db:
        return [item for (item,) in db.execute("SELECT item FROM orders ORDER BY id")]


def queries():
    return [node.name for node in playhead.load("last").select("db")]


def round_trip(function):
    """Record a function as a run, replay it without the database's folder, and give its result."""
    agent = playhead.agent(function, name="agent")
    run = (lambda: asyncio.run(agent())) if asyncio.iscoroutinefunction(function) else agent
    result = run()
    Path("data").rename("gone")
    with playhead.replay("last") as replay:
        assert run() == result
    assert replay.report.proven
    assert not Path("data").exists()
    Path("gone").rename("data")
    return result


def test_a_statement_and_its_rows_are_one_node():
    def agent():
        with opened() as db:
            return db.execute("SELECT id, item FROM orders WHERE id = ?", [2]).fetchone()

    assert round_trip(agent) == (2, "jam")
    [node] = playhead.load("last").select("db")
    assert node.input == {
        "statement": "SELECT id, item FROM orders WHERE id = ?",
        "parameters": [2],
    }
    assert node.output == {"columns": [["id"], ["item"]], "rows": [{"id": 2, "item": "jam"}]}


def test_transactions_counters_and_errors_are_served():
    def agent():
        with opened() as db:
            with db:
                cursor = db.execute("INSERT INTO orders (item) VALUES (:item)", {"item": "rye"})
                seen = [cursor.lastrowid, cursor.rowcount, db.in_transaction]
            with pytest.raises(sqlite3.IntegrityError) as raised, db:
                db.execute("UPDATE orders SET item = 'tea'")
            error = raised.value
            return *seen, db.total_changes, str(error), error.sqlite_errorname

    expected = 4, 1, True, 1, "UNIQUE constraint failed: orders.item", "SQLITE_CONSTRAINT_UNIQUE"
    assert round_trip(agent) == expected
    assert queries() == [
        *("INSERT orders", "IN_TRANSACTION", "COMMIT"),
        *("UPDATE orders", "ROLLBACK", "TOTAL_CHANGES"),
    ]


def test_the_programs_own_classes_adapters_and_converters_are_used(monkeypatch):
    class Connection(sqlite3.Connection):
        def cursor(self):
            return super().cursor(Cursor)

    class Cursor(sqlite3.Cursor):
        def __next__(self):
            return dict(super().__next__())

    adapted = []
    monkeypatch.setitem(sqlite3.converters, "JSON", json.loads)
    adapt = lambda value: adapted.append(value) or json.dumps(sorted(value))  # noqa: E731
    monkeypatch.setitem(sqlite3.adapters, (set, sqlite3.PrepareProtocol), adapt)

    def agent():
        detect = sqlite3.PARSE_DECLTYPES | sqlite3.PARSE_COLNAMES
        with opened(factory=Connection, detect_types=detect) as db:
            db.row_factory, db.text_factory = sqlite3.Row, bytes
            return next(db.cursor().execute('SELECT *, ? AS "n [json]" FROM orders', [{2, 1}]))

    expected = {"id": 1, "item": b"tea", "placed": datetime.date(2026, 1, 2), "n": [1, 2]}
    assert round_trip(agent) == expected
    assert len(adapted) == 2
    [node] = playhead.load("last").select("db")
    assert node.output["rows"][0]["placed"] == "2026-01-02"
    assert node.input["parameters"] == ["[1, 2]"]


def test_no_row_is_read_ahead():
    computed = []

    @playhead.agent
    def agent():
        with opened() as db, opened(timeout=0) as other:
            db.create_function("note", 1, computed.append)
            reading = db.execute("SELECT note(id) FROM orders ORDER BY id")
            reading.fetchone()
            other.execute("DELETE FROM orders")
            with pytest.raises(sqlite3.OperationalError, match="locked"):
                other.commit()
            return db.execute(ENDLESS).fetchmany(3)

    assert agent() == [(1,), (2,), (3,)]
    assert computed == [1, 2]
    with playhead.replay("last") as replay:
        assert agent() == [(1,), (2,), (3,)]
    assert replay.report.proven
    assert not replay.report.notes


def test_reading_more_rows_than_were_recorded_diverges():
    @playhead.agent
    def agent():
        with opened() as db:
            return db.execute("SELECT id FROM orders").fetchmany(count)[0]

    count = 2
    agent()
    count = 3
    assert "FETCH" in divergence(agent)
    with playhead.replay("last", override={"db": [[7]]}, match="order"):
        assert agent() == (7,)


def test_a_cursor_that_a_stubbed_tool_reads_goes_on_from_the_right_row():
    take = playhead.tool(lambda cursor: cursor.fetchone(), name="take", exclude=["cursor"])

    def agent():
        with opened() as db:
            cursor = db.execute("SELECT id FROM orders ORDER BY id")
            return [next(cursor), take(cursor), *cursor]

    assert round_trip(agent) == [(1,), (2,), (3,)]


def test_rows_that_are_fetched_after_the_run_are_not_made_up():
    with opened() as db:
        found = []
        agent = playhead.agent(lambda: found.append(db.execute("SELECT * FROM orders")), name="a")
        agent()
        assert len(found[0].fetchall()) == 3
        with playhead.replay("last"):
            agent()
        with pytest.raises(sqlite3.OperationalError, match="does not hold these rows"):
            found[1].fetchall()


def test_a_connection_that_is_older_than_playhead_is_recorded_and_not_written_in_a_replay():
    source = """
        import sqlite3
        import playhead

        cursor = sqlite3.connect("data/shop.db", isolation_level=None).cursor()
        cursor.execute("SELECT 1")

        @playhead.agent
        def agent():
            cursor.execute("INSERT INTO orders (item) VALUES ('rye')")
            return [item for (item,) in cursor.execute("SELECT item FROM orders WHERE id > 2")]

        if __name__ == "__main__":
            playhead.init()
            agent()
            with playhead.replay("last") as replay:
                assert agent() == ["oil", "rye"]
            assert replay.report.proven
    """
    write("shop.py", source)
    done = python("shop.py")
    assert done.returncode == 0, done.stderr
    assert items() == ["tea", "jam", "oil", "rye"]
    Path("data").rename("gone")
    assert cli_json("replay", "last")["proven"]


def test_a_connection_that_failed_fails_in_the_replay():
    @playhead.agent
    def agent():
        try:
            connect("missing/shop.db")
        except sqlite3.OperationalError as error:
            return error.sqlite_errorname

    assert agent() == "SQLITE_CANTOPEN"
    Path("missing").mkdir()
    with playhead.replay("last"):
        assert agent() == "SQLITE_CANTOPEN"


def test_the_settings_of_a_connection_need_not_be_made_again():
    pool = []

    @playhead.agent
    def agent():
        if not pool:
            pool.append(connect("data/shop.db"))
            assert pool[0].execute("PRAGMA journal_mode=WAL").fetchone() == ("wal",)
            pool[0].executescript("PRAGMA foreign_keys = ON; PRAGMA busy_timeout = 100;")
        return pool[0].execute("SELECT count(*) FROM orders").fetchone()

    agent()
    with playhead.replay("last") as replay:
        assert agent() == (3,)
    assert replay.report.proven
    pool.pop().close()


def test_a_database_in_memory_is_served_what_a_stubbed_tool_wrote_and_keeps_the_runs_writes():
    fill = playhead.tool(lambda: bool(db.execute("INSERT INTO t VALUES ('tool')")), name="fill")

    @playhead.agent
    def agent():
        fill()
        db.execute("INSERT INTO t VALUES ('agent')")
        return db.execute("SELECT * FROM t").fetchall()

    (db := connect(":memory:")).execute("CREATE TABLE t (who)")
    agent()
    db.execute("DELETE FROM t")
    with playhead.replay("last"):
        assert agent() == [("tool",), ("agent",)]
    assert db.execute("SELECT * FROM t").fetchall() == [("agent",)]
    db.close()


def test_a_user_function_that_calls_a_tool_does_not_call_it_again():
    paid = []
    pay = playhead.tool(lambda order: paid.append(order), name="pay", exclude=["paid"])

    @playhead.agent
    def agent():
        with opened() as db, db:
            db.create_function("pay", 1, pay)
            db.execute("UPDATE orders SET placed = pay(id)")
            return db.execute("SELECT pay(-id) FROM orders ORDER BY id").fetchall()

    agent()
    with playhead.replay("last") as replay:
        agent()
    assert paid == [1, 2, 3, -1, -2, -3]
    assert replay.report.proven


def test_a_live_tool_runs_against_its_recorded_rows():
    @playhead.tool
    def remove(order):
        with opened() as db, db:
            return db.execute("DELETE FROM orders WHERE id = ? RETURNING item", [order]).fetchall()

    agent = playhead.agent(lambda: remove(2), name="agent")
    agent()
    with opened() as db, db:
        db.execute("INSERT INTO orders VALUES (2, 'new', NULL)")
    with playhead.replay("last", live="tool:remove"):
        assert agent() == [("jam",)]
    assert items() == ["tea", "new", "oil"]


def test_overrides_faults_and_live_queries():
    @playhead.agent
    def agent():
        with contextlib.suppress(sqlite3.OperationalError):
            return items()
        return "locked"

    def answer(**options):
        with playhead.replay("last", match="order", **options):
            return agent()

    agent()
    with opened() as db, db:
        db.execute("DELETE FROM orders WHERE id > 1")
    assert answer(override={"db": {"rows": [{"item": "salt"}]}}) == ["salt"]
    assert answer(faults=["empty@db"]) == []
    assert answer(faults=["timeout@db"]) == "locked"
    assert answer(live="db") == ["tea"]


def test_executemany_takes_as_much_of_a_generator_as_the_driver_does():
    def agent():
        sets = ([item] for item in ("rye", "tea", "fig", "nut"))
        with opened() as db:
            with pytest.raises(sqlite3.IntegrityError):
                db.executemany("INSERT INTO orders (item) VALUES (?)", sets)
            return next(sets), db.executemany("INSERT INTO orders (item) VALUES (?)", sets).rowcount

    assert round_trip(agent) == (["fig"], 1)


def test_a_backup_and_a_dump_are_served():
    def agent():
        with opened() as db, contextlib.closing(connect(":memory:")) as copy:
            db.backup(copy)
            return list(copy.iterdump())

    assert """INSERT INTO "orders" VALUES(2,'jam',NULL);""" in round_trip(agent)


def test_a_blob_is_listed_as_unsupported_and_refused():
    @playhead.agent
    def agent():
        with opened() as db, db.blobopen("orders", "item", 1, readonly=True) as blob:
            return blob.read()

    assert agent() == b"tea"
    assert "sqlite3's blobopen()" in playhead.load("last").unsupported
    assert "BLOBOPEN" in divergence(agent)


def test_a_result_that_is_too_large_reaches_the_program_whole():
    @playhead.agent
    def agent():
        with opened() as db:
            found = db.execute(f"SELECT zeroblob(1 << 20) FROM ({ENDLESS} LIMIT 12)")
            return sum(len(blob) for (blob,) in found)

    assert agent() == 12 << 20
    assert "over 8 MB" in divergence(agent)


def test_a_librarys_own_cache_and_playheads_log_get_no_nodes(monkeypatch):
    source = """
        import sqlite3, time

        def touch():
            db = sqlite3.connect("cache.db", isolation_level=None)
            db.execute("CREATE TABLE IF NOT EXISTS hits (at)")
            db.execute("INSERT INTO hits VALUES (?)", [time.time()])
            db.close()
    """
    write("site-packages/cache_library.py", source)
    monkeypatch.syspath_prepend("site-packages")
    from cache_library import touch

    with playhead.run("earlier") as earlier:
        items()

    def agent():
        touch()
        playhead.load(earlier.id)
        return items()

    round_trip(agent)
    assert queries() == ["SELECT orders"]


def test_threads_get_their_own_answers():
    def agent():
        found = []

        def add(item):
            with opened() as db, db:
                found.append(
                    (item, db.execute("INSERT INTO orders (item) VALUES (?)", [item]).lastrowid)
                )

        threads = [threading.Thread(target=add, args=[item]) for item in "abcd"]
        for step in ("start", "join"):
            for thread in threads:
                getattr(thread, step)()
        return sorted(found)

    assert sorted(key for _, key in round_trip(agent)) == [4, 5, 6, 7]


async def _add(db, item):
    async with db.execute("INSERT INTO orders (item) VALUES (?)", [item]) as cursor:
        await db.commit()
    async with db.execute("SELECT item FROM orders WHERE id >= ?", [cursor.lastrowid]) as cursor:
        return [row["item"] async for row in cursor]


def test_aiosqlite_replays_concurrent_tasks():
    async def agent():
        async with aiosqlite.connect("data/shop.db") as db:
            db.row_factory = aiosqlite.Row
            return await asyncio.gather(*(_add(db, item) for item in "abc"))

    assert round_trip(agent) == [["a", "b", "c"], ["b", "c"], ["c"]]


def test_aiosqlite_queries_belong_to_the_awaiting_node_on_an_older_connection():
    async def main():
        async with aiosqlite.connect("data/shop.db") as db:
            db.row_factory = aiosqlite.Row

            @playhead.tool(exclude=["db"])
            async def add(item):
                return await _add(db, item)

            @playhead.agent
            async def agent():
                return await add("rye")

            await agent()
            with playhead.replay("last", live="tool:add"):
                return await agent()

    assert asyncio.run(main()) == ["rye"]
    recording = playhead.load("last")
    assert {node.parent_id for node in recording.select("db")} == {recording.select("tool")[0].id}
    assert items() == ["tea", "jam", "oil", "rye"]


def test_a_live_tool_leaves_the_real_file_alone_unless_queries_are_live_too():
    @playhead.tool
    def restock():
        with opened() as db, db:
            db.execute("PRAGMA journal_mode = WAL")
            return db.execute("INSERT INTO orders (item) VALUES ('rye')").rowcount

    agent = playhead.agent(lambda: restock(), name="agent")
    file = Path("data/shop.db")
    before = file.read_bytes()
    agent()
    file.unlink()
    for left in ([], [before]):
        with playhead.replay("last", live="tool:restock") as replay:
            assert agent() == 1
        assert replay.report.proven
        assert [each.read_bytes() for each in file.parent.iterdir()] == left
        file.write_bytes(before)
    with playhead.replay("last", live=["tool:restock", "db"]):
        agent()
    assert items()[-1] == "rye"


def test_a_transaction_on_aiosqlite_may_be_tried_again_after_a_fault():
    @playhead.agent
    async def agent():
        async with aiosqlite.connect("data/shop.db") as db:
            for attempt in (1, 2):
                with contextlib.suppress(sqlite3.OperationalError):
                    await db.execute_fetchall("SELECT item FROM orders")
                    await db.execute("DELETE FROM orders")
                    return attempt

    asyncio.run(agent())
    with playhead.replay("last", faults="timeout@db:DELETE orders"):
        assert asyncio.run(agent()) == 2


def test_a_cursor_whose_fetch_failed_frees_its_lock_as_it_is_dropped():
    def agent():
        with opened() as db, opened(timeout=0) as other, other:
            with contextlib.suppress(sqlite3.OperationalError):
                db.execute("SELECT CAST(x'ff' AS TEXT) FROM orders").fetchall()
            return other.execute("UPDATE orders SET placed = NULL").rowcount

    gc.disable()
    try:
        assert round_trip(agent) == 3
    finally:
        gc.enable()
