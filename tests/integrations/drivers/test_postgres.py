"""An account in a real PostgreSQL is not charged again by a replay.

These recordings are of format 1, which has no `db` nodes, so the drivers are only guarded.
"""

import asyncio
import contextlib

import psycopg
import psycopg2
import psycopg2.extras
import pytest

import playhead
from tests.integrations.older import in_format_1
from tests.support import postgres
from tests.support.programs import python, write
from tests.support.replays import divergence, replayed

CHARGE = "insert into charges values (40)"


@pytest.fixture(autouse=True)
def format_1():
    with in_format_1():
        yield


@pytest.fixture(scope="module")
def database():
    with postgres.running() as running:
        yield running


@pytest.fixture
def charges(database):
    with psycopg.connect(database.url, autocommit=True) as connection:
        connection.execute("drop table if exists charges; create table charges (amount int)")
        yield lambda: connection.execute("select count(*) from charges").fetchone()[0]


def with_psycopg(url):
    with psycopg.connect(url) as connection:
        connection.execute(CHARGE)


def with_async_psycopg(url):
    async def main():
        async with await psycopg.AsyncConnection.connect(url) as connection:
            await connection.execute(CHARGE)

    asyncio.run(main())


def with_a_pool(url):
    pools = pytest.importorskip("psycopg_pool")
    with pools.ConnectionPool(url, min_size=1) as pool, pool.connection() as connection:
        connection.execute(CHARGE)


def with_an_async_pool(url):
    pools = pytest.importorskip("psycopg_pool")

    async def main():
        pool = pools.AsyncConnectionPool(url, min_size=1, open=False)
        async with pool, pool.connection() as connection:
            await connection.execute(CHARGE)

    asyncio.run(main())


def with_psycopg2(url):
    with contextlib.closing(psycopg2.connect(url)) as connection, connection:
        connection.cursor().execute(CHARGE)


CLIENTS = [with_psycopg, with_async_psycopg, with_a_pool, with_an_async_pool, with_psycopg2]


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
@pytest.mark.parametrize("charge", CLIENTS)
def test_a_charge_is_refused_though_the_error_is_swallowed(database, charges, listed, charge, host):
    def program():
        with contextlib.suppress(BaseException):
            charge(database.url.replace("127.0.0.1", host))

    if "pool" in charge.__name__:
        pytest.importorskip("psycopg_pool")
    listed(program)
    message = divergence(program)
    assert f":{database.port}" in message
    assert postgres.PASSWORD not in message
    assert charges() == 1


@pytest.mark.parametrize("charge", CLIENTS)
def test_a_tool_is_not_listed_and_charges_again_only_when_it_is_live(
    database, charges, listed, charge
):
    tool = playhead.tool(name="charge")(lambda: charge(database.url))

    def program():
        with playhead.run("program"):
            tool()

    assert listed(tool) == []
    replayed(program)
    assert charges() == 1
    replayed(program, live="tool")
    assert charges() == 2


@pytest.mark.parametrize("charge", CLIENTS)
def test_allow_hosts_lets_a_charge_through(database, charges, empty_run, charge):
    divergence(lambda: charge(database.url), allow_hosts=f"127.0.0.1:{database.port + 1}")
    replayed(lambda: charge(database.url), allow_hosts=f"127.0.0.1:{database.port}")
    assert charges() == 1


@pytest.mark.parametrize("charge", [with_psycopg, with_psycopg2])
def test_a_unix_socket_from_the_environment_is_known_by_its_path(
    database, charges, empty_run, charge, monkeypatch
):
    monkeypatch.setenv("PGHOST", database.folder)
    monkeypatch.setenv("PGPORT", str(database.port))
    path = f"{database.folder}/.s.PGSQL.{database.port}"
    assert path in divergence(lambda: charge("user=shop dbname=postgres"))
    replayed(lambda: charge("user=shop dbname=postgres"), allow_hosts=path)
    assert charges() == 1


def copy_in(connection):
    with connection.cursor().copy("copy charges from stdin") as copy:
        copy.write_row([40])


@pytest.mark.parametrize(
    ("driver", "use"),
    [
        (psycopg, lambda connection: connection.execute(CHARGE)),
        (psycopg, lambda connection: connection.cursor().executemany(CHARGE, [()])),
        (psycopg, lambda connection: connection.commit()),
        (psycopg, copy_in),
        (psycopg2, lambda connection: connection.cursor().execute(CHARGE)),
        (psycopg2, lambda connection: connection.commit()),
        (psycopg2, lambda connection: connection.__exit__(None, None, None)),
        (
            psycopg2,
            lambda connection: connection.cursor(
                cursor_factory=psycopg2.extras.RealDictCursor
            ).execute(CHARGE),
        ),
    ],
)
def test_a_connection_from_before_the_replay_is_refused_and_still_works_afterwards(
    database, charges, empty_run, driver, use
):
    with contextlib.closing(driver.connect(database.url)) as connection:
        connection.cursor().execute(CHARGE)
        assert driver.__name__ in divergence(lambda: use(connection))
        assert charges() == 0
        connection.commit()
    assert charges() == 1


def test_pyodbc_is_listed_and_its_older_connection_is_refused(database, charges, listed):
    pyodbc = pytest.importorskip("pyodbc", exc_type=ImportError)
    if "PostgreSQL Unicode" not in pyodbc.drivers():
        pytest.skip("PostgreSQL's ODBC driver is not installed")
    settings = f"Server=127.0.0.1;Port={database.port};Uid=shop;Database=postgres"
    with contextlib.closing(pyodbc.connect(f"Driver=PostgreSQL Unicode;{settings}")) as older:
        found = listed(lambda: older.execute(CHARGE).commit())
        assert found == [f"pyodbc, to reach 127.0.0.1:{database.port}"]
        assert "pyodbc" in divergence(lambda: older.cursor().execute(CHARGE).commit())
    assert charges() == 1


def test_an_older_pool_does_not_have_its_workers_connect(database, empty_run):
    pools = pytest.importorskip("psycopg_pool")
    with pools.ConnectionPool(database.url, min_size=0, max_size=1) as pool:
        assert "psycopg" in divergence(pool.getconn)
        assert pool.get_stats().get("connections_num", 0) == 0


def test_what_was_imported_and_opened_before_any_hook_is_refused(database, charges, empty_run):
    source = f"""
        from psycopg import connect
        from psycopg2 import connect as connect2
        import playhead

        cursors = [each({database.url!r}).cursor() for each in (connect, connect2)]
        attempts = [lambda each=each: each({database.url!r}) for each in (connect, connect2)]
        attempts += [lambda each=each: each.execute("{CHARGE}; commit") for each in cursors]
        for attempt in attempts:
            try:
                with playhead.replay("last"):
                    attempt()
            except playhead.Divergence as divergence:
                print(":{database.port}" in str(divergence))
    """
    done = python(write("early.py", source))
    assert (done.stdout.split(), done.stderr) == (["True"] * 4, "")
    assert charges() == 0
