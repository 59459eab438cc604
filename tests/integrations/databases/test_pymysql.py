"""Statements that PyMySQL sends are recorded, and served with no server."""

import contextlib
import datetime
import socket
import warnings
from decimal import Decimal
from pathlib import Path

import pymysql
import pytest
import sqlalchemy
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from pymysql.constants import CLIENT
from pymysql.cursors import Cursor, DictCursor, SSCursor, SSDictCursor

import playhead
from tests.support import mysql
from tests.support.programs import PYTHON, cli, cli_json, write
from tests.support.replays import divergence

pytestmark = [pytest.mark.mysql, pytest.mark.usefixtures("log")]


@pytest.fixture(scope="module")
def server():
    with mysql.running() as running:
        yield running


@pytest.fixture
def connect(server):
    def connect(**options):
        return pymysql.connect(**server.options | options)

    _fill(connect)
    return connect


def _fill(connect):
    with connect(autocommit=True) as db, db.cursor() as cursor:
        cursor.execute("""
            CREATE OR REPLACE TABLE orders (
                id INT PRIMARY KEY AUTO_INCREMENT, item VARCHAR(20) UNIQUE, price DECIMAL(5, 2),
                placed DATETIME, code BLOB, password_hash TEXT
            ) CHARSET utf8mb4
        """)
        cursor.execute("""
            INSERT INTO orders (item, price, placed, code)
            VALUES ('thé', 1.5, '2026-01-02 03:04:05', X'ff00'), ('jam', 2, NULL, ''),
                ('oil', NULL, NULL, NULL)
        """)


def items(connect):
    with connect() as db, db.cursor() as cursor:
        cursor.execute("SELECT item FROM orders ORDER BY id")
        return [item for (item,) in cursor]


def round_trip(function):
    agent = playhead.agent(function, name="agent")
    result = agent()
    with playhead.replay("last") as replay:
        assert agent() == result
    assert replay.report.proven
    assert not playhead.load("last").unsupported
    return result


def test_rows_are_stored_readably_and_served_with_their_types(connect):
    def agent():
        with connect(cursorclass=DictCursor) as db, db.cursor() as cursor:
            cursor.execute("SELECT id, item, price, placed, code FROM orders WHERE id = %s", [1])
            return cursor.fetchone()

    placed = datetime.datetime(2026, 1, 2, 3, 4, 5)
    row = {"id": 1, "item": "thé", "price": Decimal("1.50"), "placed": placed, "code": b"\xff\0"}
    assert round_trip(agent) == row
    [node] = playhead.load("last").select("db")
    assert (node.name, node.input["parameters"]) == ("SELECT orders", [1])
    assert node.output["rows"] == [row | {"price": "1.50", "placed": "2026-01-02 03:04:05"}]


def test_transactions_and_errors_are_served_and_not_repeated(connect):
    def agent():
        with connect() as db, db.cursor() as cursor:
            count = cursor.executemany("INSERT INTO orders (item) VALUES (%s)", [["a"], ["b"]])
            key = cursor.lastrowid
            db.commit()
            with pytest.raises(pymysql.IntegrityError) as raised:
                cursor.execute("UPDATE orders SET item = 'a'")
            db.rollback()
            return count, key, raised.value.args, raised.value.sqlstate, db.get_server_info()

    assert round_trip(agent)[:4] == (2, 4, (1062, "Duplicate entry 'a' for key 'item'"), "23000")
    nodes = playhead.load("last").select("db")
    assert [node.name for node in nodes] == ["INSERT orders", "COMMIT", "UPDATE orders", "ROLLBACK"]
    assert nodes[0].input["parameters"] == [["a"], ["b"]]
    assert items(connect) == ["thé", "jam", "oil", "a", "b"]


def test_a_credential_is_redacted_in_parameters_and_rows(connect):
    @playhead.agent
    def agent():
        with connect() as db, db.cursor() as cursor:
            insert = "INSERT INTO orders (item, password_hash) VALUES (%s, %s)"
            cursor.executemany(insert, [["a", "planted-hash-value"]])
            return cursor.execute("SELECT password_hash FROM orders")

    agent()
    assert "planted" not in cli("show", "last", "--json").stdout
    with playhead.replay("last"):
        assert agent() == 4


def test_an_unbuffered_cursor_stores_only_the_rows_that_were_read(connect):
    @playhead.agent
    def agent():
        with connect() as db, db.cursor(SSCursor) as cursor:
            cursor.execute("SELECT seq FROM seq_1_to_5000")
            return min(playhead.tool(abs)(-row) for (row,) in cursor.fetchmany(count))

    count = 2
    agent()
    assert playhead.load("last").select("db")[0].output["rows"] == [{"seq": 1}, {"seq": 2}]
    with playhead.replay("last") as replay:
        assert agent() == 1
    assert replay.report.proven
    count = 3
    assert "FETCH" in divergence(agent)


def test_a_cursor_that_a_stubbed_tool_reads_is_unsupported_and_refused(connect):
    take = playhead.tool(lambda cursor: cursor.fetchone(), name="take", exclude=["cursor"])

    @playhead.agent
    def agent():
        with connect() as db, db.cursor(SSCursor) as cursor:
            cursor.execute("SELECT id FROM orders ORDER BY id")
            return take(cursor), cursor.fetchone()

    assert agent() == ((1,), (2,))
    assert "opened outside the tool" in playhead.load("last").unsupported[0]
    assert "FETCH" in divergence(agent)


def test_a_real_connection_sends_nothing_in_a_replay_and_works_after_it(connect):
    with connect() as db, db.cursor() as cursor:

        def agent():
            db.ping()
            db.autocommit(True)
            cursor.execute("INSERT INTO orders (item) VALUES (UUID_SHORT())")
            db.autocommit(False)

        round_trip(agent)
        assert cursor.execute("SELECT * FROM orders") == 4
        cursor.execute("SELECT @@autocommit")
        assert cursor.fetchone() == (0,)


def test_a_connection_that_outlives_its_replay_is_closed(connect):
    opened = []
    round_trip(lambda: opened.append(connect()) or opened[-1].cursor().execute("SELECT 1"))
    real, stand_in = opened
    assert (real.open, stand_in.open) == (True, False)
    with pytest.raises(pymysql.InterfaceError):
        stand_in.cursor().execute("SELECT 1")
    real.close()


def test_a_connection_that_failed_fails_in_the_replay(connect):
    def agent():
        with pytest.raises(pymysql.OperationalError) as raised:
            connect(port=port)
        return raised.value.args[0]

    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        port = unused.getsockname()[1]
        assert round_trip(agent) == 2003


def test_overrides_faults_and_live_queries(connect):
    look_up = playhead.tool(lambda: items(connect), name="look_up")

    @playhead.agent
    def agent():
        try:
            return look_up()
        except pymysql.OperationalError as error:
            return error.args[0]

    def answer(live=(), **options):
        with playhead.replay("last", match="order", live=["tool", *live], **options):
            return agent()

    agent()
    with connect(autocommit=True) as db:
        db.cursor().execute("DELETE FROM orders WHERE id > 1")
    assert answer() == ["thé", "jam", "oil"]
    assert answer(override={"db": [{"item": "a much longer name"}]}) == ["a much longer name"]
    assert answer(faults=["empty@db"]) == []
    assert answer(faults=["timeout@db"]) == 2013
    assert answer(live=["db"]) == ["thé"]


def test_loading_a_local_file_is_unsupported_and_refused(connect):
    @playhead.agent
    def agent():
        with connect(local_infile=True, autocommit=True) as db, db.cursor() as cursor:
            return cursor.execute("LOAD DATA LOCAL INFILE 'items' INTO TABLE orders (item)")

    Path("items").write_text("fig\n")
    assert agent() == 1
    assert playhead.load("last").unsupported == ("MySQL's LOAD DATA LOCAL",)
    assert "LOAD" in divergence(agent)


def test_sqlalchemy_replays_with_a_cold_pool_what_a_warm_one_recorded(server, connect):
    def agent():
        with engine.begin() as db:
            db.execute(sqlalchemy.text("DELETE FROM orders WHERE id = :id"), {"id": 2})
            streamed = db.execution_options(stream_results=True)
            return streamed.scalars(sqlalchemy.text("SELECT item FROM orders ORDER BY id")).all()

    agent = playhead.agent(agent)
    engine = sqlalchemy.create_engine(server.url, pool_pre_ping=True)
    agent()
    agent()
    engine.dispose()
    engine = sqlalchemy.create_engine(server.url, pool_pre_ping=True)
    with playhead.replay("last") as replay:
        assert agent() == ["thé", "oil"]
    assert replay.report.proven
    assert agent() == ["thé", "oil"]
    engine.dispose()


def test_django_replays_in_a_new_process(server, connect):
    source = f"""
        import django, pymysql
        from django.conf import settings

        pymysql.install_as_MySQLdb()
        login = dict(NAME="shop", USER="shop", PASSWORD="{mysql.PASSWORD}", HOST="127.0.0.1")
        database = dict(login, ENGINE="django.db.backends.mysql", PORT={server.port})
        settings.configure(DATABASES=dict(default=database))
        django.setup()
        from django.db import models, transaction

        class Order(models.Model):
            item = models.CharField(max_length=20)

            class Meta:
                app_label, db_table = "shop", "orders"

        with transaction.atomic(), transaction.atomic():
            print(Order.objects.create(item="rye").id, Order.objects.count())
    """
    write("shop.py", source)
    assert cli("record", "--", PYTHON, "shop.py").stdout == "4 4\n"
    assert cli_json("replay", "last")["proven"]
    assert items(connect) == ["thé", "jam", "oil", "rye"]


VALUES = st.sampled_from([None, 1, 2.5, "", "é'\\", "jam", b"\xc3\xa9", datetime.date(2026, 1, 2)])
FAILS_AT_THE_THIRD_ROW = "SELECT id, 9223372036854775805 + id FROM orders ORDER BY id"
STATEMENTS = (
    "SELECT *, id, price / 3e0 FROM orders ORDER BY orders.id",
    "SELECT CAST(item AS INT) FROM orders ORDER BY id",
    "SELECT 1; UPDATE orders SET price = 3; SELECT item FROM orders ORDER BY id",
    "SELECT 1; SELECT missing",
    "SELECT id FROM orders WHERE 0",
    FAILS_AT_THE_THIRD_ROW,
    "SELECT missing",
)
WRITES = "INSERT INTO orders (item) VALUES (%s)", "UPDATE orders SET code = %s"
STEP = st.one_of(
    st.tuples(st.just("execute"), st.sampled_from(STATEMENTS)),
    st.tuples(st.just("execute"), st.sampled_from(WRITES), st.tuples(VALUES)),
    st.tuples(st.just("executemany"), st.sampled_from(WRITES), st.lists(st.tuples(VALUES))),
    st.tuples(st.sampled_from(["fetchone", "fetchall", "fetchmany", "nextset"])),
    st.tuples(st.sampled_from(["fetchone", "commit", "rollback", "show_warnings", "ping"])),
)


def observe(connect, steps, kind):
    seen = []
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        db = connect(client_flag=CLIENT.MULTI_STATEMENTS, cursorclass=kind)
        cursor = db.cursor()
        for method, *args in [*steps, ["close"]]:
            try:
                result = getattr(cursor if hasattr(cursor, method) else db, method)(*args)
            except Exception as error:
                result = error, getattr(error, "sqlstate", None)
            state = cursor.rowcount, getattr(cursor, "lastrowid", 0), cursor.description
            status = db.server_status & 3  # In a transaction, and autocommit.
            seen.append(repr((result, state, cursor.warning_count, status, len(warned))))
        with contextlib.suppress(pymysql.Error):
            db.close()
    return seen


@settings(
    max_examples=150,
    phases=[Phase.generate],
    derandomize=True,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(
    steps=st.lists(STEP, min_size=3, max_size=10),
    kind=st.sampled_from([Cursor, DictCursor, SSCursor, SSDictCursor]),
)
def test_rows_counts_laziness_and_errors_are_unchanged(connect, steps, kind):
    _fill(connect)
    expected = observe(connect, steps, kind)
    _fill(connect)
    with playhead.run("steps"):
        assert observe(connect, steps, kind) == expected
    with playhead.replay("last") as replay:
        assert observe(connect, steps, kind) == expected
    assert replay.report.proven


def test_a_result_past_the_limit_is_whole_and_marks_the_run(connect):
    @playhead.agent
    def agent():
        with connect() as db, db.cursor() as cursor:
            cursor.execute("SELECT REPEAT('x', 9000000)")
            return len(cursor.fetchone()[0])

    assert agent() == 9_000_000
    assert "over 8 MB" in playhead.load("last").unsupported[0]
    assert "over 8 MB" in divergence(agent)


@pytest.mark.filterwarnings("ignore:The 'reconnect' argument")
def test_a_ping_that_reconnects_replays(connect):
    def agent():
        db = connect()
        db.close()
        db.ping(reconnect=True)
        with db, db.cursor() as cursor:
            return cursor.execute("SELECT item FROM orders")

    assert round_trip(agent) == 3


def test_sqlalchemy_parameters_are_stored_and_redacted_by_plain_names(server, connect):
    engine = sqlalchemy.create_engine(server.url, connect_args={"ssl_disabled": True})
    orders = sqlalchemy.Table("orders", sqlalchemy.MetaData(), sqlalchemy.Column("password_hash"))

    def agent():
        with engine.begin() as db:
            return db.execute(orders.insert(), [{"password_hash": "swordfish"}] * 2).rowcount

    assert round_trip(agent) == 2
    [insert] = playhead.load("last").select("db:INSERT orders")
    assert "swordfish" not in str(insert.input_data)
    engine.dispose()


def test_a_value_that_its_column_cannot_hold_is_served_as_text(connect):
    @playhead.agent
    def agent():
        with connect() as db, db.cursor() as cursor:
            cursor.execute("SELECT id, price FROM orders WHERE id = 1")
            return cursor.fetchone()

    agent()
    with playhead.replay("last", override={"db": [("redacted", "redacted")]}):
        assert agent() == ("redacted", "redacted")
