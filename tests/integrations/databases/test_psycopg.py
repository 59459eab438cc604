"""psycopg 3 and its pools, recorded against a real PostgreSQL and replayed with none."""

import asyncio
import contextlib
import datetime
import os
from concurrent.futures import ThreadPoolExecutor

import psycopg
import psycopg2
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from psycopg.rows import dict_row
from psycopg.types.json import Jsonb
from psycopg_pool import AsyncConnectionPool, ConnectionPool, NullConnectionPool, PoolTimeout

import playhead
from tests.integrations.databases import shop as shops
from tests.integrations.databases.shop import MANY_TYPES, attempt, queries
from tests.support.programs import PYTHON, cli, python, write
from tests.support.replays import divergence, replayed

ORDER = "insert into orders values (%s, %s)"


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
        with psycopg.connect(url, **options) as connection:
            return use(connection)

    return program


def place(connection, id=7):
    return connection.execute(ORDER, (id, 1)).rowcount


def email(connection, id=1):
    return connection.execute("select email from customers where id = %s", (id,)).fetchall()


@pytest.mark.parametrize("binary", [False, True])
def test_the_driver_builds_its_own_rows(shop, binary):
    def use(connection):
        connection.execute("set timezone = 'Asia/Tokyo'")
        cursor = connection.execute(MANY_TYPES, binary=binary)
        described = [tuple(column) for column in cursor.description]
        return cursor.fetchall(), described, cursor.statusmessage, connection.info.server_version

    [row], *_ = shop.alike(connected(use))
    assert str(row[10]) == "2024-05-01 16:30:00+09:00"
    [stored] = queries()[1].output["rows"]
    assert (stored["d"], stored["h"], stored["a#2"]) == ("é'\\", {"k": [1]}, 1)


@pytest.mark.parametrize("factory", [psycopg.Cursor, psycopg.ClientCursor])
def test_parameters_are_stored_as_values_and_a_changed_one_is_named(shop, factory):
    def program(text):
        given = (1, text, None, b"\0", Jsonb({"k": 1}), datetime.date(2024, 5, 1))
        sql = "select %s, %s::text, %s::text, %s, %s, %s"
        return connected(lambda c: c.execute(sql, given).fetchall(), cursor_factory=factory)

    shop.alike(program("it's \\"))
    assert queries()[0].input["parameters"] == [1, "it's \\", None, b"\0", {"k": 1}, "2024-05-01"]
    assert "changed" in divergence(lambda: program("changed")(shop.nowhere))


def test_transactions_savepoints_and_errors(shop):
    def use(connection):
        seen = []
        with connection.transaction():
            place(connection)
            try:
                with connection.transaction():
                    place(connection)
            except psycopg.errors.UniqueViolation as error:
                seen += [error.diag.message_detail, error.pgresult.status]
            seen.append(connection.info.transaction_status.name)
        seen += [attempt(connection.execute, "selec 1"), connection.info.transaction_status.name]
        connection.rollback()
        connection.execute(ORDER, (8, 99))
        return [*seen, attempt(connection.commit)[0], connection.info.transaction_status.name]

    seen = shop.alike(connected(use))
    assert seen[:3] == ["Key (id)=(7) already exists.", 7, "INTRANS"]
    assert seen[4:] == ["INERROR", "ForeignKeyViolation", "IDLE"]
    assert queries()[2].error_text.startswith("psycopg.errors.UniqueViolation: duplicate key")
    assert [node.name for node in queries() if node.state == "raised"][-1] == "COMMIT"


def test_several_statements_notices_and_prepared_statements(shop):
    def use(connection):
        notices = []
        connection.add_notice_handler(lambda notice: notices.append(notice.message_primary))
        cursor = connection.execute("select 1; drop table if exists absent; select 2")
        sets = [each.statusmessage for each in cursor.results()]
        connection.prepared_max = 1
        rows = [connection.execute(f"select {n % 2}", prepare=True).fetchone() for n in range(4)]
        return sets, notices, rows, connection.execute("").statusmessage

    sets, notices, *_ = shop.alike(connected(use))
    assert sets == ["SELECT 1", "DROP TABLE", "SELECT 1"]
    assert notices == ['table "absent" does not exist, skipping']


@pytest.mark.parametrize("binary", [False, True])
def test_a_server_side_cursor_fetches_page_by_page(shop, binary):
    def use(connection):
        with connection.cursor("pages", scrollable=True, binary=binary) as cursor:
            cursor.itersize = 2
            for _ in range(2):
                cursor.execute("select generate_series(1, %s::int) n", (5,))
            seen = [cursor.description[0].name, cursor.fetchone()]
            cursor.scroll(1)
            seen += list(cursor)
        connection.execute("declare theirs cursor for select 9")
        with connection.cursor("theirs") as cursor:
            return seen + cursor.fetchall()

    assert shop.alike(connected(use)) == ["n", (1,), (3,), (4,), (5,), (9,)]


def test_a_pipeline_gives_its_results_when_they_are_asked_for(shop):
    think = playhead.tool(name="think")(lambda: "thought")

    def use(connection):
        with connection.pipeline(), connection.transaction():
            first = connection.execute("select 1")
            seen = [first.rowcount, think()]
            many = connection.cursor()
            many.executemany(f"{ORDER} returning id", [(1, 1), (2, 1)], returning=True)
            return seen + first.fetchall() + [each.fetchone() for each in many.results()]

    assert shop.alike(connected(use)) == [-1, "thought", (1,), (1,), (2,)]


@pytest.mark.parametrize("count", [3, 300])
def test_executemany_fails_in_a_replay_where_it_did(shop, count):
    def use(connection):
        taken = []
        rows = (taken.append(id) or (max(id, 1), 1) for id in range(count))
        failed = attempt(connection.cursor().executemany, ORDER, rows)
        connection.rollback()
        return failed, len(taken), email(connection)

    recorded = shop.record(connected(use))
    assert recorded[0][0] == "UniqueViolation"
    assert replayed(lambda: connected(use)(shop.nowhere)) == recorded


@pytest.mark.parametrize("how", ["whole", "abandoned", "failing", "empty", "in chunks"])
def test_a_stream(shop, how):
    think = playhead.tool(name="think")(lambda row: row)
    sql = {
        "failing": "select 6 / (3 - n) from generate_series(1, 5) n",
        "empty": "select 1 where false",
    }.get(how, "select generate_series(1, 5)")

    def program(wanted):
        def use(connection):
            seen = []
            rows = connection.cursor().stream(sql, size=2 if how == "in chunks" else 1)
            with contextlib.suppress(psycopg.DataError), contextlib.closing(rows):
                while len(seen) != wanted and (row := next(rows, None)):
                    seen.append(think(row))
                seen.append("done")
            return seen, email(connection)

        return connected(use, autocommit=True)

    seen, _ = shop.alike(program(2 if how == "abandoned" else None))
    assert len(seen) == {"abandoned": 3, "failing": 2, "empty": 1}.get(how, 6)
    if how == "abandoned":
        assert "FETCH" in divergence(lambda: program(None)(shop.nowhere))


def test_tasks_that_share_a_pool_replay_in_their_order(shop):
    async def configure(connection):
        await connection.execute("set search_path = public")
        assert await (await connection.execute("select 5")).fetchone() == (5,)
        await connection.commit()

    async def main(url):
        ended = []

        async def work(id, seconds):
            async with pool.connection() as connection:
                await connection.execute("select pg_sleep(%s)::text", (seconds,))
                await connection.cursor().executemany(ORDER, [(id, 1), (id + 10, 2)])
                ended.append(id)

        check = AsyncConnectionPool.check_connection
        pool = AsyncConnectionPool(url, min_size=3, configure=configure, check=check, open=False)
        async with pool:
            await asyncio.gather(work(1, 0.25), work(2, 0), work(3, 0.01))
        return ended

    recorded = shop.record(lambda url: asyncio.run(main(url)))
    assert replayed(lambda: asyncio.run(main(shop.nowhere))) == recorded
    assert {node.name for node in queries()} == {"SELECT", "INSERT orders", "COMMIT"}
    assert shop.orders() == [1, 2, 3, 11, 12, 13]


@pytest.mark.parametrize("in_pipeline", [False, True])
def test_a_query_that_is_cancelled_is_cancelled_again(shop, in_pipeline):
    async def main(url):
        async with await psycopg.AsyncConnection.connect(url, autocommit=True) as connection:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(0.1):
                    async with connection.pipeline() if in_pipeline else contextlib.nullcontext():
                        await connection.execute("select pg_sleep(30)")
            return await (await connection.execute("select 2")).fetchall()

    assert shop.alike(lambda url: asyncio.run(main(url))) == [(2,)]
    assert queries()[0].state == "cancelled"


@pytest.mark.parametrize("kind", [ConnectionPool, NullConnectionPool])
def test_a_warm_pool_sends_nothing_in_a_replay_and_works_afterwards(shop, kind):
    def program(url=None):
        with pool.connection() as connection:
            return [place(connection), *(email(connection) for _ in range(7))]

    reset = lambda connection: connection.execute("reset all") and connection.commit()  # noqa: E731
    with kind(shop.url, min_size=0, max_size=1, open=True, reset=reset) as pool:
        recorded = shop.record(program)
        shop.reset()
        assert replayed(program) == replayed(program) == recorded
        assert shop.orders() == []
        assert program() == recorded
    assert shop.orders() == [7]


def test_a_connection_that_was_made_in_a_replay_is_closed_after_it(shop):
    def program(url=None):
        with pool.connection() as connection:
            return place(connection), connection

    with ConnectionPool(shop.url, min_size=0, max_size=1, open=True) as pool:
        shop.record(program)
    shop.reset()
    with ConnectionPool(shop.url, min_size=0, max_size=1, open=True) as pool:
        _, stand_in = replayed(program)
        assert stand_in.closed
        with pytest.raises(psycopg.OperationalError):
            email(stand_in)
        assert shop.orders() == []
        program()
    assert shop.orders() == [7]


def test_a_server_that_was_down_is_down_in_the_replay(shop):
    def program(url):
        with psycopg.connect(url) as first:
            failed = attempt(psycopg.connect, shop.nowhere)
            with ConnectionPool(shop.nowhere, open=True) as pool, pytest.raises(PoolTimeout):
                pool.getconn(timeout=0.05)
            return failed[0], email(first)

    assert shop.alike(program)[0] == "OperationalError"
    assert [node.name for node in queries()][:2] == ["CONNECT", "CONNECT"]


@pytest.mark.parametrize("autocommit", [False, True])
def test_a_connection_that_was_lost_is_lost_in_the_replay(shop, autocommit):
    @playhead.tool
    def restart():
        others = "from pg_stat_activity where application_name = 'doomed'"
        shop.admin.execute(f"select pg_terminate_backend(pid, 5000) {others}")

    def use(connection):
        restart()
        return attempt(email, connection)[0], connection.broken

    program = connected(use, autocommit=autocommit, application_name="doomed")
    assert shop.alike(program) == ("AdminShutdown", True)


@pytest.mark.parametrize("binary", [False, True])
def test_redacted_and_overridden_rows_are_served(shop, binary):
    playhead.init(redact=["email"])

    def use(connection):
        sql = "select id, email, 1234 as password from customers where id = 1"
        return connection.execute(sql, binary=binary).fetchall()

    program = connected(use, row_factory=dict_row)
    shop.record(program)
    [row] = replayed(lambda: program(shop.nowhere))
    assert row["id"] == 1
    assert row["email"].startswith("redacted-email-")
    with playhead.replay("last", override={"db:SELECT customers": {"rows": [{"id": 300}]}}):
        assert program(shop.nowhere) == [{"id": 300, "email": None, "password": None}]


def test_a_live_tool_runs_against_its_recorded_rows(shop):
    refund = playhead.tool(name="refund")(lambda: connected(place)(url))
    url = shop.url
    shop.record(lambda _: refund())
    shop.reset()
    url = shop.nowhere
    assert replayed(refund, live="tool:refund") == 1
    assert shop.orders() == []


@pytest.mark.parametrize("live", ["db", "db:INSERT orders"])
def test_live_statements_follow_the_programs_transaction(shop, live):
    def use(connection):
        with connection.transaction():
            with connection.transaction(force_rollback=True):
                place(connection, 1)
            connection.cursor().executemany(ORDER, [(2, 1), (3, 1)])
        place(connection, 4)
        connection.rollback()

    shop.record(connected(use))
    shop.reset()
    with playhead.replay("last", live=live) as replay:
        connected(use)(shop.url)
    assert shop.orders() == [2, 3]
    assert replay.report.let_through == (f"a connection to 127.0.0.1:{shop.server.port}",)


def test_copy_works_but_is_listed_and_refused(shop):
    def use(connection):
        with connection.cursor().copy("copy orders from stdin") as copy:
            copy.write_row([7, 1])

    shop.record(connected(use))
    address = f"127.0.0.1:{shop.server.port}"
    assert playhead.load("last").unsupported == (f"psycopg's COPY, to reach {address}",)
    assert shop.orders() == [7]
    shop.reset()
    assert "COPY" in divergence(lambda: connected(use)(shop.url))
    assert shop.orders() == []
    replayed(lambda: connected(use)(shop.url), allow_hosts=address)
    assert shop.orders() == [7]


def test_a_result_past_the_limit_is_whole_but_does_not_replay(shop):
    program = connected(lambda c: len(c.execute("select repeat('x', 9000000)").fetchone()[0]))
    assert shop.record(program) == 9_000_000
    assert "8 MB" in divergence(lambda: program(shop.nowhere))


@pytest.mark.parametrize("binary", [False, True])
def test_a_pgvector_search(shop, binary):
    from pgvector import Vector
    from pgvector.psycopg import register_vector

    if attempt(lambda: shop.admin.execute("create extension if not exists vector") and None):
        pytest.skip("this PostgreSQL lacks pgvector: set POSTGRES_BIN to one that has it")

    def use(connection):
        register_vector(connection)
        sql = "select v from unnest(array['[1,2]', '[9,9]']::vector[]) v order by v <-> %s limit 1"
        return connection.execute(sql, (Vector([8, 8]),), binary=binary).fetchone()[0].to_list()

    assert shop.alike(connected(use)) == [9, 9]


def test_a_command_replays_with_another_address_under_the_kernel_filter(shop):
    source = """
        import os, psycopg2, psycopg_pool
        with psycopg_pool.ConnectionPool(os.environ["DB"], open=True) as pool:
            with pool.connection() as connection:
                cursor = connection.execute("insert into orders values (7, 1) returning id")
                print(cursor.fetchall())
        cursor = psycopg2.connect(os.environ["DB"]).cursor()
        cursor.execute("select count(*) from orders")
        print(cursor.fetchall())
    """
    cli("record", "--", PYTHON, write("order.py", source), env={"DB": shop.url})
    shop.reset()
    env = {"DB": shop.nowhere, "PGSSLMODE": "require", "PGHOST": os.getcwd()}
    assert "[(7,)]\n[(1,)]\n" in cli("replay", "last", env=env).stdout
    assert shop.orders() == []


ACTIONS = st.one_of(
    st.tuples(st.just("insert"), st.integers(0, 3), st.integers(1, 3)),
    st.tuples(st.just("many"), st.lists(st.integers(4, 2**30), max_size=3, unique=True)),
    st.tuples(st.just("echo"), st.none() | st.text() | st.floats() | st.binary(), st.booleans()),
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
                cursor.executemany(f"{ORDER} on conflict do nothing", ((n, 1) for n in args[0]))
            case "echo":
                cursor.execute("select %s", args[:1], binary=args[1])
            case "select":
                cursor.execute("select * from orders order by id")
            case "update":
                cursor.execute("update orders set customer = 2")
            case _:
                return getattr(connection, action)()
        return cursor.rowcount, cursor.statusmessage, attempt(cursor.fetchall)

    def use(connection):
        email(connection)
        seen = [(attempt(act, connection, *a), connection.info.transaction_status) for a in actions]
        return seen, attempt(connection.commit)

    shop.alike(connected(use, autocommit=autocommit))


@pytest.mark.parametrize("driver", [psycopg, psycopg2])
@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ("timeout", ("QueryCanceled", 0)),
        ("connection_lost", ("OperationalError", 1)),
        ("empty", ([], 0)),
    ],
)
def test_a_fault_is_the_drivers_own_error(shop, driver, fault, expected):
    def program(url):
        with contextlib.closing(driver.connect(url)) as connection:
            cursor = connection.cursor()
            failed = attempt(lambda: cursor.execute("select id from customers") and None)
            return failed[0] if failed else cursor.fetchall(), bool(connection.closed)

    shop.record(program)
    with playhead.replay("last", faults=f"{fault}@db"):
        assert program(shop.nowhere) == expected


@pytest.mark.parametrize("driver", [psycopg, psycopg2])
def test_the_agent_ends_a_transaction_that_a_stubbed_tool_began(shop, driver):
    def program(url):
        @playhead.tool
        def order(id, customer):
            connection.cursor().execute(ORDER, (id, customer))

        with contextlib.closing(driver.connect(url)) as connection:
            order(1, 1)
            if driver is psycopg:
                with connection.transaction():
                    email(connection)
            connection.commit()
            order(2, 99)
            return attempt(connection.commit)[:3]

    assert shop.alike(program)[0] == "ForeignKeyViolation"
    assert shop.orders() == [1]


@pytest.mark.parametrize("driver", [psycopg, psycopg2])
def test_threads_that_share_a_connection_get_their_own_rows(shop, driver):
    def program(url):
        def echo(number):
            cursor = connection.cursor()
            cursor.execute("select %s", (number,))
            return cursor.fetchone()[0]

        with contextlib.closing(driver.connect(url)) as connection, ThreadPoolExecutor(4) as pool:
            return list(pool.map(echo, range(12)))

    assert shop.alike(program) == list(range(12))


def test_a_disabled_hook_leaves_the_driver_guarded(shop):
    source = f"""
        import playhead, psycopg
        playhead.init(disable=["psycopg"])
        order = lambda: psycopg.connect({shop.url!r}, autocommit=True).execute("select 1")
        with playhead.run("program"):
            order()
        with playhead.replay("last"):
            order()
    """
    assert "network guard" in python(write("disabled.py", source)).stderr


def test_a_live_statement_is_not_sent_to_an_address_from_the_recording(shop, monkeypatch):
    program = lambda _=None: connected(place)(os.environ["DATABASE_URL"])  # noqa: E731
    monkeypatch.setenv("DATABASE_URL", shop.url)
    shop.record(program)
    shop.reset()
    monkeypatch.delenv("DATABASE_URL")
    assert replayed(program) == 1
    assert "DATABASE_URL" in divergence(program, live="db")
    assert shop.orders() == []


@pytest.mark.parametrize("live", [(), "db"])
def test_a_task_runs_a_stream_and_a_named_cursor(shop, live):
    async def main(url):
        async with await psycopg.AsyncConnection.connect(url) as connection:
            rows = [row async for row in connection.cursor().stream("select generate_series(1, 2)")]
            async with connection.cursor("pages") as cursor:
                await cursor.execute("select id from customers order by id")
                return rows + [row async for row in cursor]

    shop.record(lambda url: asyncio.run(main(url)))
    url = shop.url if live else shop.nowhere
    assert replayed(lambda: asyncio.run(main(url)), live=live) == [(1,), (2,), (1,), (2,)]


def test_an_error_that_quotes_a_row_does_not_store_its_credentials(shop):
    token, key = "q8Jr5Tn0Vw2Yb6Dc9Fg3Hk7L", "0f8fad5b-d9cb-469f-a165-70867728950e"
    shop.admin.execute(f"update customers set password_hash = '{token}', email = '{key}'")
    program = connected(lambda c: attempt(c.execute, "update customers set id = null"))
    assert f"Failing row contains (null, {key}, {token})" in shop.record(program)[1]
    assert token not in str([node.error_data for node in playhead.load("last").nodes])
    served = replayed(lambda: program(shop.nowhere))
    assert f"Failing row contains (null, {key}, [REDACTED:credentials])" in served[1]


def test_an_error_from_a_stubbed_tool_keeps_its_diagnostics(shop):
    @playhead.tool(exclude=["url"])
    def enrol(url):
        connected(lambda c: c.execute("insert into customers values (1)"))(url)

    @playhead.agent(exclude=["url"])
    def agent(url):
        enrol(url)

    recorded = attempt(agent, shop.url)
    assert recorded[2:] == ("23505", "customers_pkey")
    assert replayed(lambda: attempt(agent, shop.nowhere)) == recorded


def test_queries_before_the_agent_succeed_if_they_hold_no_data_and_otherwise_need_a_server(shop):
    @playhead.agent
    def agent():
        return db.execute("select count(*) from customers").fetchone()

    def program(url, *statements):
        nonlocal db
        with psycopg.connect(url) as db:
            found = [db.execute(statement).rowcount for statement in statements]
            return found, agent()

    db, starting = None, ("create table if not exists notes (id int)", "select 1")
    assert program(shop.url, *starting) == ([-1, 1], (2,))
    shop.admin.execute("drop table notes")
    assert replayed(lambda: program(shop.url, *starting)) == ([-1, 1], (2,))
    assert shop.admin.execute("select to_regclass('notes')").fetchone() == (None,)
    said = divergence(lambda: program(shop.url, "select * from customers"))
    assert "outside the run" in said
    assert 'fallback="db"' in said
    with playhead.replay("last", fallback="db"):
        assert program(shop.url, "select * from customers") == ([2], (2,))


def test_a_query_that_is_cancelled_fails_its_transaction(shop):
    async def main(url):
        async with await psycopg.AsyncConnection.connect(url) as connection:
            await connection.execute("select 1")
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(0.1):
                    await connection.execute("select pg_sleep(30)")
            return connection.info.transaction_status.name

    assert shop.alike(lambda url: asyncio.run(main(url))) == "INERROR"
