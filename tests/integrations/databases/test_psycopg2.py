"""psycopg2 and its pools, recorded against a real PostgreSQL and replayed with none."""

import contextlib
import io
import uuid

import psycopg2
import psycopg2.pool
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from psycopg2 import extras, sql

import playhead
from tests.integrations.databases import shop as shops
from tests.integrations.databases.shop import MANY_TYPES, attempt, queries
from tests.support.replays import divergence, replayed

ORDER = "insert into orders values (%s, %s)"
FACTORIES = [None, extras.RealDictCursor, extras.DictCursor, extras.NamedTupleCursor]


@pytest.fixture(scope="module")
def running():
    with shops.running() as running:
        yield running


@pytest.fixture
def shop(running, log):
    running.reset()
    return running


def connected(use, **options):
    def program(url):
        with contextlib.closing(psycopg2.connect(url, **options)) as connection:
            result = use(connection)
            if not connection.closed:
                connection.commit()
            return result

    return program


def execute(connection, statement, parameters=None):
    cursor = connection.cursor()
    cursor.execute(statement, parameters)
    return cursor.fetchall() if cursor.description else cursor.rowcount


def place(connection, id=7):
    return execute(connection, ORDER, (id, 1))


def test_the_driver_builds_its_own_rows(shop):
    def use(connection):
        extras.register_uuid(conn_or_curs=connection)
        cursor = connection.cursor()
        cursor.execute(MANY_TYPES)
        row = [bytes(x) if isinstance(x, memoryview) else x for x in cursor.fetchone()]
        return row, cursor.description, cursor.statusmessage, connection.server_version

    row, *_ = shop.alike(connected(use))
    assert (row[3], row[7], type(row[9])) == ("é'\\", {"k": [1]}, uuid.UUID)


@pytest.mark.parametrize("name", [None, "pages"])
@pytest.mark.parametrize("factory", FACTORIES)
def test_each_cursor_factory_with_and_without_a_name(shop, factory, name):
    def use(connection):
        with connection.cursor(name, cursor_factory=factory, scrollable=name and True) as cursor:
            assert isinstance(cursor, factory or psycopg2.extensions.cursor)
            cursor.itersize = 2
            cursor.execute("select generate_series(1, %(last)s) n", {"last": 7, "unused": use})
            seen = [cursor.fetchone(), *cursor.fetchmany(2)]
            cursor.scroll(1)
            return [*seen, *cursor, *cursor.fetchall()]

    assert len(shop.alike(connected(use))) == 6
    assert queries()[0].input["parameters"] == {"last": 7}


def test_parameters_are_adapted_once_and_a_changed_one_is_named(shop):
    adapted = []

    def program(text):
        document = extras.Json({"k": text}, dumps=lambda value: adapted.append(1) or f'"{text}"')
        statement = sql.SQL("select %s::jsonb, %s, %s {}").format(sql.Identifier("name"))
        return connected(lambda c: execute(c, statement, (document, [1, 2], "é")))

    assert shop.alike(program("before")) == [("before", [1, 2], "é")]
    assert len(adapted) == 3
    assert "changed" in divergence(lambda: program("changed")(shop.nowhere))


def test_transactions_errors_and_notices(shop):
    def use(connection):
        connection.set_session(isolation_level="SERIALIZABLE")
        with connection:
            place(connection)
            execute(connection, "drop table if exists absent")
        try:
            place(connection)
        except psycopg2.errors.UniqueViolation as error:
            seen = [error.pgcode, error.pgerror, connection.get_transaction_status()]
        connection.rollback()
        execute(connection, ORDER, (8, 99))
        seen += [attempt(connection.commit), attempt(execute, connection, "select %s, %s", [1])]
        connection.reset()
        return [*seen, connection.status, connection.notices]

    seen = shop.alike(connected(use))
    assert (seen[0], seen[3][0], seen[4][0]) == ("23505", "ForeignKeyViolation", "IndexError")
    assert seen[-1] == ['NOTICE:  table "absent" does not exist, skipping\n']
    assert queries()[3].error_text.startswith("psycopg2.errors.UniqueViolation: duplicate key")


def test_executemany_counts_rows_and_stops_at_an_error(shop):
    def use(connection):
        cursor, taken = connection.cursor(), []
        cursor.executemany(ORDER, [(1, 1), (2, 1)])
        counts = [cursor.rowcount]
        extras.execute_values(cursor, "insert into orders values %s", [(3, 1), (4, 1)])
        counts += [cursor.rowcount, cursor.callproc("abs", [-5]), cursor.fetchall()]
        failed = attempt(cursor.executemany, ORDER, (taken.append(n) or (n, 1) for n in (5, 1, 6)))
        return counts, failed[0], taken

    assert shop.alike(connected(use)) == ([2, 2, [-5], [(5,)]], "UniqueViolation", [5, 1])


def test_an_older_connection_sends_nothing_and_keeps_its_transaction(shop):
    def program(url=None):
        with connection:
            return place(connection), execute(connection, "select count(*) from orders")

    with contextlib.closing(psycopg2.connect(shop.url)) as connection:
        assert shop.record(program) == (1, [(1,)])
        shop.reset()
        place(connection, 1)
        assert replayed(program) == (1, [(1,)])
        assert shop.orders() == []
        connection.commit()
    assert shop.orders() == [1]


@pytest.mark.parametrize("kind", ["SimpleConnectionPool", "ThreadedConnectionPool"])
def test_a_pool_drops_a_connection_that_was_made_in_a_replay(shop, kind):
    pools = []

    def program(url):
        pools.append(pool := getattr(psycopg2.pool, kind)(1, 2, url))
        found = execute(connection := pool.getconn(), "select 1 + 1")
        pool.putconn(connection)
        return found

    shop.record(program)
    assert replayed(lambda: program(shop.url)) == [(2,)]
    assert [node.name for node in queries()] == ["SELECT"]
    assert execute(pools[1].getconn(), "select 3") == [(3,)]
    for pool in pools:
        pool.closeall()


def test_a_server_that_was_down_or_went_away(shop):
    @playhead.tool
    def restart():
        others = "from pg_stat_activity where application_name = 'doomed'"
        shop.admin.execute(f"select pg_terminate_backend(pid, 5000) {others}")

    def use(connection):
        down = attempt(psycopg2.connect, shop.nowhere)
        restart()
        return down[0], attempt(place, connection), bool(connection.closed)

    down, _, is_closed = shop.alike(connected(use, application_name="doomed"))
    assert (down, is_closed) == ("OperationalError", True)


@pytest.mark.parametrize("live", ["db", "db:INSERT orders"])
def test_live_statements_follow_the_programs_transaction(shop, live):
    def use(connection):
        place(connection, 1)
        connection.rollback()
        connection.cursor().executemany(ORDER, [(2, 1), (3, 1)])

    shop.record(connected(use))
    shop.reset()
    with playhead.replay("last", live=live):
        connected(use)(shop.url)
    assert shop.orders() == [2, 3]


def test_copy_works_but_is_listed_and_refused(shop):
    program = connected(lambda c: c.cursor().copy_from(io.StringIO("7\t1\n"), "orders"))
    shop.record(program)
    address = f"127.0.0.1:{shop.server.port}"
    assert playhead.load("last").unsupported == (f"psycopg2's copy_from(), to reach {address}",)
    shop.reset()
    assert "copy_from" in divergence(lambda: program(shop.url))
    assert shop.orders() == []
    replayed(lambda: program(shop.url), allow_hosts=address)
    assert shop.orders() == [7]


ACTIONS = st.one_of(
    st.tuples(st.just("insert"), st.integers(0, 3), st.integers(1, 3)),
    st.tuples(st.just("many"), st.lists(st.integers(0, 5), max_size=3)),
    st.tuples(st.just("echo"), st.none() | st.text() | st.floats() | st.lists(st.integers())),
    st.tuples(st.sampled_from(["commit", "rollback", "select", "update"])),
)


@settings(max_examples=25, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(ACTIONS, max_size=6), st.booleans())
def test_any_statements_give_the_same_unrecorded_recorded_and_replayed(shop, actions, autocommit):
    def act(connection, action, *args):
        cursor = connection.cursor()
        match action:
            case "insert":
                cursor.execute(ORDER, args)
            case "many":
                cursor.executemany(ORDER, ((n, 1) for n in args[0]))
            case "echo":
                cursor.execute("select %s", args)
            case "select":
                cursor.execute("select * from orders order by id")
            case "update":
                cursor.execute("update orders set customer = 2")
            case _:
                return getattr(connection, action)()
        return cursor.rowcount, cursor.statusmessage, cursor.query, attempt(cursor.fetchall)

    def use(connection):
        connection.autocommit = autocommit
        execute(connection, "select 1")
        seen = [(attempt(act, connection, *a), connection.info.transaction_status) for a in actions]
        return seen, attempt(connection.commit)

    shop.alike(connected(use))


def test_a_result_past_the_limit_is_whole_and_marks_the_run(shop):
    def program(url):
        with contextlib.closing(psycopg2.connect(url)) as connection, connection.cursor() as cursor:
            cursor.execute("select repeat('x', 9000000)")
            return len(cursor.fetchone()[0])

    assert shop.record(program) == 9_000_000
    assert "over 8 MB" in playhead.load("last").unsupported[0]
    assert "over 8 MB" in divergence(lambda: program(shop.nowhere))
