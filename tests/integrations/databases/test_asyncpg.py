"""asyncpg's statements are `db` nodes, and replay with no server."""

import asyncio
import contextlib
import datetime
import io
import json
import os
import socket
import uuid
from decimal import Decimal
from pathlib import Path

import asyncpg
import pytest
import sqlalchemy
import uvloop
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

import playhead
from tests.support import certificates, postgres
from tests.support.programs import PYTHON, cli, write
from tests.support.redis_server import UNUSED_PORT
from tests.support.replays import divergence, recorded, replayed

NOWHERE = f"postgresql://nobody:another@127.0.0.1:{UNUSED_PORT}/none"
SCHEMA = """
    drop schema public cascade; create schema public;
    create type mood as enum ('sad', 'glad');
    create domain price as numeric(8, 2);
    create type login as (name text, password text, moods mood[], paid price);
    create table orders (id int primary key, item text not null, state mood default 'sad');
    create table lines (id int references orders deferrable initially deferred);
    insert into orders values (1, 'lamp', 'glad'), (2, 'desk', 'sad'), (3, 'rug', 'sad');
"""
ITEM = "select item from orders where id = $1"
LOOPS = pytest.mark.parametrize("loop", [asyncio, uvloop], ids=["asyncio", "uvloop"])


@pytest.fixture(scope="module")
def database():
    with postgres.running() as running:
        yield running


@pytest.fixture
def url(database, log):
    directly(database.url, "execute", SCHEMA)
    return database.url


@pytest.fixture
def down():
    """The URL of a port that this test holds, and does not listen on."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"postgresql://shop@127.0.0.1:{held.getsockname()[1]}/postgres"


def connected(use, loop=asyncio, **options):
    """Turn `use(connection)` into a program that takes a URL."""

    async def main(url):
        connection = await asyncpg.connect(url, **options)
        try:
            return await use(connection)
        finally:
            await connection.close()

    return lambda url: loop.run(main(url))


def directly(url, method, *args):
    with playhead.off():
        return connected(lambda connection: getattr(connection, method)(*args))(url)


def round_trip(program, url):
    """Record `program(url)`, replay it with no server, and give what both returned."""
    result = recorded(program, url)
    assert repr(replayed(lambda: program(NOWHERE))) == repr(result)
    return result


def replayed_with(program, **options):
    with playhead.replay("last", **options):
        return program()


def queries():
    return [node for node in playhead.load("last").nodes if node.kind == "db"]


async def outcome(awaitable):
    try:
        return await awaitable
    except Exception as error:
        fields = error.as_dict() if isinstance(error, asyncpg.PostgresError) else {}
        return type(error), str(error), sorted(fields.items())


@LOOPS
@pytest.mark.parametrize("cache", [0, 100])
def test_each_way_to_run_a_statement_replays(url, loop, cache):
    async def use(c):
        add = "insert into orders values ($1, $2)"
        return [
            await c.fetch("select * from orders where id < $1 order by id", 3),
            await c.fetchrow("select id, id + 1 as id from orders order by 1"),
            await c.fetchval(ITEM, 3),
            await c.fetchval(ITEM, 9),
            await c.execute(add, 4, "cup"),
            await c.execute("select 1; update orders set item = upper(item)"),
            await c.executemany(add, [(5, "pen"), (6, "ink")]),
            await c.fetchmany(f"{add} returning id", ((n, str(uuid.uuid4())) for n in (7, 8))),
            await c.fetch("select from orders"),
            c.get_server_version(),
        ]

    result = round_trip(connected(use, loop, statement_cache_size=cache), url)
    assert [tuple(row) for row in result[0]] == [(1, "lamp", "glad"), (2, "desk", "sad")]
    assert result[2:7] == ["rug", None, "INSERT 0 1", "UPDATE 4", None]
    assert len(nodes := queries()) == 9
    assert (nodes[2].name, nodes[2].input) == (
        "SELECT orders",
        {"statement": ITEM, "parameters": [3]},
    )
    assert nodes[1].output["rows"] == [{"id": 1, "id#2": 2}]
    assert nodes[6].output["count"] == 2


def test_a_parameter_is_stored_as_it_was_sent(url):
    async def use(c):
        ids = [1, 2]
        found = await c.fetchval("select gen_random_uuid() where 1 = any($1)", ids)
        ids.clear()
        given = found, asyncpg.Range(1, 5), asyncpg.BitString("101"), memoryview(b"ab")
        return await c.fetchrow("select $1::uuid, $2::int4range, $3::varbit, $4::bytea", *given)

    row = round_trip(connected(use), url)
    assert [node.input["parameters"] for node in queries()] == [
        [[1, 2]],
        [row[0], [1, 5, "[)"], "101", b"ab"],
    ]


@pytest.mark.parametrize(
    ("changed", "named"),
    [
        (lambda c: c.fetchrow("select item from orders where id > $1", 2), "parameters"),
        (lambda c: c.fetchrow("select id from orders where id > $1", 1), "{+id+}"),
        (lambda c: c.fetch("select item from orders where id > $1", 1), "more rows"),
    ],
)
def test_a_changed_query_diverges_and_is_named(url, changed, named):
    recorded(connected(lambda c: c.fetchrow("select item from orders where id > $1", 1)), url)
    message = divergence(lambda: connected(changed)(NOWHERE))
    assert "SELECT orders" in message
    assert named in message


def test_rows_that_were_not_read_are_not_taken_to_be_none(url):
    recorded(connected(lambda c: c.execute("select item from orders")), url)
    changed = connected(lambda c: c.fetch("select item from orders"))
    assert "asks for its rows" in divergence(lambda: changed(NOWHERE))


def test_transactions_savepoints_and_errors_replay(url):
    async def use(c):
        seen = []
        async with c.transaction(isolation="serializable"):
            with contextlib.suppress(asyncpg.UniqueViolationError):
                async with c.transaction():
                    await c.execute("insert into orders values ($1, 'twice')", 1)
            seen.append(c.is_in_transaction())
        await (late := c.transaction()).start()
        await c.execute("insert into lines values (99)")
        seen += [await outcome(late.commit()), c.is_in_transaction()]
        seen += [await c.execute("select 1; begin"), c.is_in_transaction(), await c.execute("end")]
        for failing in (
            c.execute("insert into orders values ($1, 'twice')", 1),
            c.fetch("select * from missing"),
            c.prepare("selec 1"),
            c.fetch(ITEM, "one"),
            c.executemany(ITEM, iter([(1,), ("two",), (3,)])),
        ):
            seen.append(await outcome(failing))
        return seen

    seen = round_trip(connected(use), url)
    assert (seen[0], seen[2], seen[4]) == (True, False, True)
    assert [each[0].__name__ for each in (seen[1], *seen[6:])] == [
        *("ForeignKeyViolationError", "UniqueViolationError", "UndefinedTableError"),
        *("PostgresSyntaxError", "DataError", "DataError"),
    ]
    assert ("constraint_name", "orders_pkey") in seen[6][2]
    assert "UniqueViolationError" in queries()[2].error_text


def test_prepared_statements_and_cursors_replay(url):
    async def use(c):
        prepared = await c.prepare("select id, state from orders where id >= $1 order by id")
        seen = [prepared.get_attributes(), prepared.get_parameters(), await prepared.fetch(2)]
        seen += [prepared.get_statusmsg(), await prepared.fetchmany([(1,), (3,)])]
        async with c.transaction():
            seen.append([row async for row in prepared.cursor(1, prefetch=2)])
            one, two = [await c.cursor("select generate_series($1, 99)", n) for n in (1, 50)]
            seen.append([await one.fetch(2), await two.forward(5), await two.fetchrow()])
            seen.append([await one.forward(500), await one.fetch(1)])
        return seen

    seen = round_trip(connected(use), url)
    assert [row["id"] for row in seen[5]] == [1, 2, 3]
    assert (seen[6][2][0], seen[7]) == (55, [97, []])


def test_a_statement_that_the_driver_prepares_again_is_one_node(url):
    async def use(c):
        await c.fetch("select * from lines")
        await c.execute("alter table lines add note text; insert into lines values (1, 'new')")
        return await c.fetch("select * from lines")

    assert round_trip(connected(use), url)[0]["note"] == "new"
    assert [node.state for node in queries()] == ["returned"] * 3


TYPED = """
    select ('ann', 'hunter2-planted', '{sad,glad}', 1.5)::login as one, '{glad}'::mood[] as moods,
        array[('bob', null, null, 2)::login] as many, '{{1,2},{3,4}}'::int[] as grid
"""


@LOOPS
@pytest.mark.parametrize("hooked", [True, False])
def test_a_connection_that_was_warm_when_recorded_replays_cold(url, loop, hooked):
    async def use(c):
        row = await c.fetchrow(TYPED)
        return row["one"]["moods"], row["one"]["paid"], *row[1:]

    async def main():
        playhead.init(disable=[] if hooked else ["asyncpg"])
        connection = await asyncpg.connect(url)
        await use(connection)
        playhead.init()
        with playhead.run("program"):
            found = await use(connection)
        await connection.close()
        return found

    found = loop.run(main())
    assert found[:3] == (["sad", "glad"], Decimal("1.50"), ["glad"])
    assert repr(replayed(lambda: connected(use)(NOWHERE))) == repr(found)
    assert queries()[0].output["rows"][0]["one"]["fields"]["name"] == "ann"
    assert "hunter2" not in json.dumps(queries()[0].output_data)


async def set_codecs(c):
    await c.set_type_codec("jsonb", encoder=json.dumps, decoder=json.loads, schema="pg_catalog")
    await c.set_type_codec(
        "mood",
        encoder=lambda x: x.lower().encode(),
        decoder=lambda x: x.decode().upper(),
        format="binary",
    )
    await c.set_type_codec("login", encoder=tuple, decoder=list, format="tuple")


def test_custom_codecs_decode_the_recorded_rows(url):
    async def use(c):
        await set_codecs(c)
        query = "select $1::jsonb, $2::mood, json '[1,  2]', array[$1::jsonb], "
        query += "('ann', '', '{sad}', 1)::login"
        return tuple(await c.fetchrow(query, {"a": [1]}, "SAD"))

    *plain, login = round_trip(connected(use), url)
    assert plain == [{"a": [1]}, "SAD", "[1,  2]", [{"a": [1]}]]
    assert login == ["ann", "", ["SAD"], 1]


def test_a_vector_search_replays(url):
    vectors = pytest.importorskip("pgvector.asyncpg")
    if not directly(url, "fetch", "select from pg_available_extensions where name = 'vector'"):
        pytest.skip("PostgreSQL has no pgvector")
    notes = "create table notes as select vector '[1,2]' as v union select '[5,5]'"
    directly(url, "execute", f"create extension vector; {notes}")

    async def search(c):
        return await c.fetchval("select v from notes order by v <-> $1", [4.0, 4.5])

    async def use(c):
        await vectors.register_vector(c)
        return await search(c)

    assert round_trip(connected(use), url).to_list() == [5, 5]
    assert "codec" in divergence(lambda: connected(search)(NOWHERE))


@LOOPS
def test_a_timeout_and_a_cancellation_replay(url, loop):
    async def use(c):
        return [
            await outcome(c.fetch("select pg_sleep(60)", timeout=0.05)),
            await c.fetchval(ITEM, 1),
            await outcome(asyncio.wait_for(c.execute("select pg_sleep(60)"), 0.2)),
            await c.fetchval(ITEM, 2),
        ]

    timeout = (TimeoutError, "", [])
    assert round_trip(connected(use, loop), url) == [timeout, "lamp", timeout, "desk"]
    assert [node.state for node in queries()] == ["raised", "returned", "cancelled", "returned"]


@LOOPS
def test_a_connection_with_tls_replays_without_its_certificate(url, database, loop):
    certificate, key = certificates.self_signed()
    for name, content in {"server.crt": certificate, "server.key": key}.items():
        (path := Path(database.folder, "data", name)).write_bytes(content)
        path.chmod(0o600)
        os.chown(path, path.parent.stat().st_uid, -1)
    directly(url, "execute", "alter system set ssl = on")
    directly(url, "execute", "select pg_reload_conf()")
    query = "select ssl, repeat('x', 300000) from pg_stat_ssl where pid = pg_backend_pid()"
    while not directly(url, "fetchval", query):
        pass
    program = connected(lambda c: c.fetchrow(query), loop)
    row = recorded(program, f"{url}?sslmode=require")
    assert row == (True, "x" * 300000)
    assert replayed(lambda: program(f"{NOWHERE}?sslmode=verify-full&sslrootcert=gone.crt")) == row


def test_notices_reach_their_listener(url):
    async def use(c):
        heard = asyncio.Queue()
        c.add_log_listener(lambda _, notice: heard.put_nowait(notice.message))
        await c.execute("do $$ begin raise notice 'low stock'; end $$")
        return await heard.get()

    assert round_trip(connected(use), url) == "low stock"


@LOOPS
def test_a_pool_replays_however_many_connections_it_opens(url, loop):
    async def init(c):
        await set_codecs(c)
        assert await c.fetchval("select 7") == 7

    async def setup(c):
        await c.execute("set application_name = 'shop'")

    async def reset(c):
        await c.execute("reset all")

    async def main(url, **options):
        async with asyncpg.create_pool(url, init=init, setup=setup, **options) as pool:
            query = "select state from orders where id = $1"
            return await asyncio.gather(*(pool.fetchval(query, n) for n in (1, 2, 3)))

    for options in ({}, {"reset": reset}):
        found = recorded(lambda o=options: loop.run(main(url, min_size=1, max_size=3, **o)))
        assert found == ["GLAD", "SAD", "SAD"]
        assert sorted(node.name for node in queries()) == ["SELECT orders"] * 3 + ["SET"] * 3
        assert replayed(lambda o=options: loop.run(main(NOWHERE, min_size=5, **o))) == found


def test_a_replay_sends_nothing_on_a_real_pool_and_leaves_no_stand_in(url):
    async def add(pool):
        async with pool.acquire() as c, c.transaction():
            return await c.fetchval("insert into lines values ($1) returning id", 1)

    async def main():
        async with asyncpg.create_pool(url, min_size=1) as real:
            with playhead.run("program"):
                await add(real)
            with playhead.replay("last"):
                assert await add(real) == 1
            async with asyncpg.create_pool(url, min_size=0) as empty:
                with playhead.replay("last"):
                    assert await add(empty) == 1
                    stand_in = await asyncpg.connect(url)
                assert stand_in.is_closed()
                return [await p.fetchval("select count(*) from lines") for p in (real, empty)]

    assert asyncio.run(main()) == [1, 1]


def test_a_server_that_was_down_is_down_in_the_replay(url, down):
    async def main(url):
        await (await asyncpg.connect(url)).close()
        async with asyncpg.create_pool(down, min_size=0) as pool:
            attempts = asyncpg.connect(down), asyncpg.create_pool(down), pool.fetch(ITEM, 1)
            return [await outcome(each) for each in attempts]

    found = round_trip(lambda url: asyncio.run(main(url)), url)
    assert [each[0] for each in found] == [ConnectionRefusedError] * 3


def test_a_connection_that_was_lost_is_lost_in_the_replay(url):
    async def main(url):
        busy, idle, admin = [await asyncpg.connect(url) for _ in range(3)]
        seen = [await outcome(busy.execute("select pg_terminate_backend(pg_backend_pid())"))]
        await admin.execute(
            "select pg_terminate_backend(pid, 60000) from pg_stat_activity "
            "where backend_type = 'client backend' and pid != pg_backend_pid()"
        )
        await admin.close()
        return [*seen, await outcome(idle.fetch(ITEM, 1)), busy.is_closed(), idle.is_closed()]

    seen = round_trip(lambda url: asyncio.run(main(url)), url)
    assert [seen[0][0], seen[1][0]] == [asyncpg.ConnectionDoesNotExistError, asyncpg.InterfaceError]
    assert seen[2:] == [True, True]


def test_faults_and_overrides_reach_the_program(url):
    async def use(c):
        return await outcome(c.fetch("select id, state from orders", timeout=0.9)), c.is_closed()

    def replay(**options):
        return replayed_with(lambda: connected(use)(NOWHERE), **options)

    recorded(connected(use), url)
    assert replay(faults=["timeout@db"]) == ((TimeoutError, "", []), False)
    assert replay(faults=["delay=60s@db"]) == ((TimeoutError, "", []), False)
    [(kind, *_), is_closed] = replay(faults=["connection_lost@db"])
    assert (kind, is_closed) == (asyncpg.ConnectionDoesNotExistError, True)
    assert replay(faults=["empty@db"]) == ([], False)
    [row], _ = replay(override={"db": [{"id": 70, "state": "furious"}]})
    assert (type(row), tuple(row)) == (asyncpg.Record, (70, "furious"))


def test_a_live_tool_is_served_its_queries_and_live_queries_reach_the_server(url):
    @playhead.tool
    def look_up(order):
        async def use(c):
            await set_codecs(c)
            return await c.fetchval("select state from orders where id = $1", order)

        return connected(use)(url)

    assert recorded(look_up, 1) == "GLAD"
    assert replayed(lambda: look_up(1), live=["tool:look_up", "db"]) == "GLAD"
    directly(url, "execute", "update orders set state = 'sad'")
    assert replayed(lambda: look_up(1), live="tool:look_up") == "GLAD"
    assert replayed_with(lambda: look_up(1), live=["tool:look_up", "db"]) == "SAD"


@pytest.mark.parametrize(("end", "kept"), [("commit", [1, 2]), ("rollback", [])])
def test_a_live_statement_belongs_to_the_transaction_that_was_served(url, end, kept):
    def program(order):
        async def use(c):
            await (transaction := c.transaction()).start()
            await c.execute("insert into lines values ($1)", order)
            await getattr(transaction, end)()

        return lambda: connected(use)(url)

    recorded(program(1))
    replayed_with(program(2), fallback="db")
    assert [row["id"] for row in directly(url, "fetch", "table lines")] == kept


@pytest.mark.parametrize(
    ("what", "use"),
    [
        ("COPY", lambda c: c.copy_records_to_table("lines", records=[(1,)])),
        ("COPY", lambda c: c.copy_from_query(ITEM, 1, output=io.BytesIO())),
        ("LISTEN", lambda c: c.add_listener("orders", print)),
    ],
)
def test_what_is_not_supported_works_and_is_listed_and_refused(url, database, what, use):
    with playhead.run("program"):
        assert connected(use)(url) == ("COPY 1" if what == "COPY" else None)
    [listed] = [each for each in playhead.load("last").unsupported if "asyncpg" in each]
    assert listed == f"asyncpg's {what}, to reach 127.0.0.1:{database.port}"
    assert f"asyncpg's {what}" in divergence(lambda: connected(use)(url))
    assert directly(url, "fetchval", "select count(*) from lines") <= 1


def test_an_agent_that_a_notification_starts_is_recorded(url):
    @playhead.agent
    def on_order(payload):
        return payload

    async def use(c):
        done = asyncio.Queue()
        await c.add_listener("orders", lambda *given: done.put_nowait(on_order(given[-1])))
        await c.execute("notify orders, 'seven'")
        await done.get()

    connected(use)(url)
    assert playhead.load("last").root.output == "seven"


class Base(DeclarativeBase):
    pass


class Order(Base):
    __tablename__ = "orders"
    id: Mapped[int] = mapped_column(primary_key=True)
    item: Mapped[str]


async def with_sqlalchemy(engine, wanted=1):
    async with AsyncSession(engine) as session:
        seen = [(await session.get(Order, wanted)).item]
        with contextlib.suppress(sqlalchemy.exc.IntegrityError):
            async with session.begin_nested():
                session.add(Order(id=2, item="twice"))
        session.add_all([Order(id=8, item="pen"), Order(id=9, item="ink")])
        seen.append((await session.execute(sqlalchemy.delete(Order).filter(Order.id < 3))).rowcount)
        rows = await session.stream_scalars(sqlalchemy.select(Order.item).order_by(Order.id))
        seen.append([item async for item in rows])
        seen.append(await session.scalar(sqlalchemy.text("""select jsonb '{"a": 1}'""")))
        with pytest.raises(sqlalchemy.exc.ProgrammingError, match="missing"):
            await session.execute(sqlalchemy.text("select * from missing"))
    return seen


def engine_for(url):
    return create_async_engine(url.replace("://", "+asyncpg://"), pool_pre_ping=True)


def test_sqlalchemy_replays_whether_its_engine_is_warm_or_cold(url):
    expected = ["lamp", 2, ["rug", "pen", "ink"], {"a": 1}]

    async def main():
        warm = engine_for(url)
        await with_sqlalchemy(warm)
        with playhead.run("program"):
            assert await with_sqlalchemy(warm) == expected
        for engine in (engine_for(NOWHERE), warm):
            with playhead.replay("last"):
                assert await with_sqlalchemy(engine) == expected
        with pytest.raises(playhead.Divergence, match="parameters"), playhead.replay("last"):
            await with_sqlalchemy(engine_for(NOWHERE), wanted=3)
        assert await with_sqlalchemy(warm) == expected
        await warm.dispose()

    asyncio.run(main())


def test_sqlalchemy_reads_the_columns_of_a_changed_query_that_runs_live(url):
    async def main(statement):
        engine = engine_for(url)
        async with engine.connect() as connection:
            found = (await connection.execute(sqlalchemy.text(statement))).mappings().first()
        await engine.dispose()
        return found

    assert recorded(lambda: asyncio.run(main("select id from orders"))) == {"id": 1}
    changed = "select item, state from orders"
    found = replayed_with(lambda: asyncio.run(main(changed)), fallback="db")
    assert found == {"item": "lamp", "state": "glad"}


def test_sqlalchemy_meets_the_lost_connection_and_the_server_that_was_down(url, down):
    async def attempt(engine, statement):
        async with engine.connect() as connection:
            return await connection.scalar(sqlalchemy.text(statement))

    async def main(url):
        engine, kill = engine_for(url), "select pg_terminate_backend(pg_backend_pid())"
        attempts = [(engine, kill), (engine, "select 1"), (engine_for(down), "select 2")]
        seen = [await outcome(attempt(*each)) for each in attempts]
        await engine.dispose()
        return seen

    lost, again, refused = round_trip(lambda url: asyncio.run(main(url)), url)
    assert ("closed in the middle" in lost[1], again) == (True, 1)
    assert refused[0] is ConnectionRefusedError


@LOOPS
def test_without_its_hook_the_driver_is_listed_and_refused(url, database, loop):
    add = connected(lambda c: c.execute("insert into lines values (1)"), loop)
    playhead.init(disable=["asyncpg"])
    with playhead.run("program"):
        add(url)
    assert f"a connection to 127.0.0.1:{database.port}" in playhead.load("last").unsupported
    assert f":{database.port}" in divergence(lambda: add(url))
    assert directly(url, "fetchval", "select count(*) from lines") == 1


def test_a_command_replays_from_its_bundle_as_another_user(url, tmp_path):
    source = f"""
        import asyncio, os, asyncpg

        async def main():
            async with asyncpg.create_pool(os.environ["DATABASE_URL"], min_size=2) as pool:
                await pool.execute("insert into lines values (1)")
                try:
                    await pool.execute("insert into orders values (1, 'twice')")
                except asyncpg.UniqueViolationError as error:
                    print(error.constraint_name)
                print(await pool.fetchval({ITEM!r}, 2))

        asyncio.run(main())
    """
    done = cli("record", "--", PYTHON, write("shop.py", source), env={"DATABASE_URL": url})
    assert done.stdout == "orders_pkey\ndesk\n"
    cli("export", "last", "-o", "run.playhead")
    elsewhere = {"XDG_CONFIG_HOME": str(tmp_path / "other")}
    again = cli("replay", "run.playhead", "--", PYTHON, "shop.py", env=elsewhere)
    assert again.stdout.startswith(done.stdout)
    assert directly(url, "fetchval", "select count(*) from lines") == 1


_TEXT = st.text(st.characters(exclude_characters="\0", exclude_categories=["Cs"]), max_size=6)
_INT = st.integers(-(2**31), 2**31 - 1)
_VALUES = {
    "int": _INT,
    "text": _TEXT,
    "bool": st.booleans(),
    "bytea": st.binary(max_size=6),
    "float8": st.floats(),
    "numeric": st.decimals(-(10**9), 10**9, places=3),
    "uuid": st.uuids(),
    "date": st.dates(),
    "timestamptz": st.datetimes(datetime.datetime(1900, 1, 1), timezones=st.just(datetime.UTC)),
    "interval": st.timedeltas(datetime.timedelta(-999), datetime.timedelta(999)),
    "inet": st.ip_addresses(),
    "jsonb": st.dictionaries(_TEXT, _INT, max_size=2).map(json.dumps),
    "int[]": st.lists(st.none() | _INT, max_size=3),
    "point": st.tuples(_INT, _INT),
    "mood[]": st.lists(st.sampled_from(["sad", "glad", "neither"]), max_size=2),
}
_STEPS = st.tuples(
    st.sampled_from(["fetch", "fetchrow", "fetchval", "execute", "fetchmany", "cursor"]),
    st.one_of(st.tuples(st.just(name), st.none() | each) for name, each in _VALUES.items()),
    st.integers(0, 4),
)


async def take_step(c, method, typed, count):
    query = f"select $1::{typed[0]}, 6 / (4 - n) from generate_series(1, {count}) n"
    if method == "fetchmany":
        return await c.fetchmany(query, (typed[1:] for _ in range(count)))
    if method != "cursor":
        return await getattr(c, method)(query, typed[1])
    async with c.transaction():
        cursor = await c.cursor(query, typed[1])
        return [await outcome(cursor.fetch(2)), await outcome(cursor.fetchrow())]


@settings(
    max_examples=15,
    derandomize=True,
    deadline=None,
    suppress_health_check=list(HealthCheck),
    phases=[Phase.generate],
)
@given(steps=st.lists(_STEPS, min_size=4, max_size=10))
def test_the_driver_does_the_same_without_playhead_while_recording_and_in_replay(url, steps):
    async def use(c):
        return [(await outcome(take_step(c, *step)), c.is_in_transaction()) for step in steps]

    playhead.init(disable=["asyncpg"])
    plain = connected(use)(url)
    playhead.init()
    assert repr(round_trip(connected(use), url)) == repr(plain)


def test_a_result_past_the_limit_is_whole_and_marks_the_run(url):
    program = connected(lambda c: c.fetchval("select repeat('x', 9000000)"))
    with playhead.run("program"):
        assert len(program(url)) == 9_000_000
    assert "over 8 MB" in playhead.load("last").unsupported[0]
    assert "over 8 MB" in divergence(lambda: program(NOWHERE))


def test_a_tool_may_return_records(url):
    @playhead.tool(exclude=["connection"])
    async def look_up(connection):
        return await connection.fetch("select id, item, gen_random_uuid() id from orders")

    program = connected(look_up)
    with playhead.run("program"):
        recorded = program(url)
    served = replayed(lambda: program(NOWHERE))
    assert (served, repr(served)) == (recorded, repr(recorded))
    assert served[0]["id"] == recorded[0]["id"]
