"""SQLAlchemy's ORM on each driver. A replay's engine has the address of no database."""

import asyncio
import gc
import uuid
from datetime import datetime

import pytest
import sqlalchemy as sa
from sqlalchemy import orm
from sqlalchemy.ext import asyncio as sa_asyncio

import playhead
from tests.support.programs import cli, python, write
from tests.support.replays import divergence, replayed

SYNC = ["sqlite", "postgresql+psycopg", "postgresql+psycopg2"]
ASYNC = ["sqlite+aiosqlite", "postgresql+psycopg_async", "postgresql+asyncpg"]


class Base(orm.DeclarativeBase):
    pass


labelled = sa.Table(
    "labelled",
    Base.metadata,
    sa.Column("order_id", sa.ForeignKey("orders.id", deferrable=True, initially="DEFERRED")),
    sa.Column("label_id", sa.ForeignKey("labels.id")),
)


class Label(Base):
    __tablename__ = "labels"
    id = sa.Column(sa.Integer, primary_key=True)
    text = sa.Column(sa.String, unique=True)


class Order(Base):
    __tablename__ = "orders"
    id = sa.Column(sa.Uuid, primary_key=True, default=uuid.uuid4)
    made = sa.Column(sa.DateTime, default=datetime.now, onupdate=datetime.now)
    total = sa.Column(sa.Integer)
    details = sa.Column(sa.JSON)
    parent_id = sa.Column(sa.ForeignKey("orders.id"))
    parts = orm.relationship("Order", order_by="Order.total")
    labels = orm.relationship(Label, secondary=labelled, collection_class=set)


class Shop:
    """An engine, and a way to run `work(session)` on it as one run, sync or async."""

    def __init__(self, url):
        self.is_async = url.partition(":")[0] in ASYNC
        make = sa_asyncio.create_async_engine if self.is_async else sa.create_engine
        self.engine = make(url, pool_pre_ping=True)
        self.sync = self.engine.sync_engine if self.is_async else self.engine
        self.runner = asyncio.Runner()
        self.runner.get_loop()
        statement = (
            "PRAGMA foreign_keys = ON" if "sqlite" in url else "SET statement_timeout = 9000"
        )

        @sa.event.listens_for(self.sync, "connect")
        def configure(connection, record):
            cursor = connection.cursor()
            cursor.execute(statement)
            cursor.close()

    def do(self, work):
        async def awaited():
            async with sa_asyncio.AsyncSession(self.engine) as session:
                return await session.run_sync(work)

        if self.is_async:
            return self.runner.get_loop().run_until_complete(awaited())
        with orm.Session(self.engine) as session:
            return work(session)

    def run(self, work):
        with playhead.run("shop"):
            return self.do(work)

    def close(self):
        self.runner.run(self.engine.dispose()) if self.is_async else self.engine.dispose()
        self.runner.close()


@pytest.fixture(params=SYNC + ASYNC)
def shops(request, log):
    """Makes a `Shop` on the database, or with `real=False` on none."""
    driver, made = request.param, []
    if "sqlite" in driver:
        address, nowhere = "/shop.db", "/missing/shop.db"
    else:
        server = request.getfixturevalue("postgres")
        address, nowhere = server.url.partition("://")[2], f"shop@/none?host={server.folder}/none"

    def shop(real=True):
        made.append(Shop(f"{driver}://{address if real else nowhere}"))
        return made[-1]

    def reset(session):
        Base.metadata.drop_all(session.connection())
        Base.metadata.create_all(session.connection())
        session.add_all(Label(id=number, text=f"label {number}") for number in range(6))
        session.commit()

    shop().do(reset)
    yield shop
    for each in made:
        each.close()


def sell(session):
    labels = set(session.scalars(sa.select(Label)))
    parts = [Order(total=total, labels=set(labels)) for total in range(1, 6)]
    session.add(order := Order(total=15, parts=parts, details={"gift": True}))
    session.commit()
    with pytest.raises(sa.exc.IntegrityError) as duplicate, session.begin_nested():
        session.add(Label(id=9, text="label 1"))
    order.total = 14
    session.commit()
    seen = [order.id, order.made, order.details, [len(part.labels) for part in order.parts]]
    streamed = sa.select(Order.total).order_by(Order.total).execution_options(yield_per=2)
    seen += [list(session.scalars(streamed)), str(duplicate.value)]
    for part in order.parts:
        session.delete(part)
    session.commit()
    session.execute(labelled.insert().values(order_id=uuid.UUID(int=1), label_id=1))
    with pytest.raises(sa.exc.IntegrityError) as deferred:
        session.commit()
    session.rollback()
    return [*seen, type(deferred.value.orig), session.scalar(sa.func.count(Order.id))]


def count(session, above=0):
    return session.scalar(sa.select(sa.func.count(Label.id)).where(Label.id > above))


def test_cold_and_warm_pools_record_and_replay_alike(shops):
    recording, replaying = shops(), shops(real=False)
    for _ in ("cold", "warm"):
        sold = recording.run(sell)
        assert sold[2:4] == [{"gift": True}, [6] * 5]
        assert playhead.load("last").unsupported == ()
        for shop in (shops(real=False), replaying, recording):
            with playhead.replay("last") as replay:
                assert shop.run(sell) == sold
            assert (replay.report.proven, list(replay.report.notes)) == (True, [])


def test_set_up_and_pings_are_no_nodes_and_a_changed_query_is_named(shops):
    shop = shops()
    for _ in ("cold", "warm"):
        assert shop.run(count) == 5
        names = [node.name for node in playhead.load("last").select("db")]
        assert [name for name in names if name not in ("BEGIN", "ROLLBACK")] == ["SELECT labels"]
    changed = divergence(lambda: shops(real=False).run(lambda session: count(session, 3)))
    assert "(SELECT labels)" in changed
    assert "parameters" in changed


def test_an_engine_that_connected_in_a_replay_reaches_the_database_afterwards(shops):
    shops().run(count)
    shop = shops()
    shop.sync.pool._pre_ping = False
    assert replayed(lambda: shop.run(count)) == 5
    assert shop.do(lambda session: count(session, 3)) == 2


@pytest.mark.parametrize(("option", "above"), [("live", 0), ("fallback", 1)])
def test_queries_can_reach_the_database(shops, option, above):
    shops().run(count)
    shops().do(lambda session: (session.add(Label(id=7)), session.commit()))
    with playhead.replay("last", match="order", **{option: "db"}):
        assert shops().run(lambda session: count(session, above)) == 6 - above


@pytest.mark.parametrize("fault", ["timeout", "connection_lost"])
def test_a_session_recovers_from_a_fault(shops, fault):
    def retrying(session):
        try:
            return [count(session)]
        except (sa.exc.DBAPIError, TimeoutError):
            session.rollback()
            return ["again", count(session)]

    shops().run(retrying)
    with playhead.replay("last", faults=f"{fault}@db:SELECT labels"):
        assert shops(real=False).run(retrying) == ["again", 5]


def test_an_override_and_an_empty_result_reach_the_orm(shops):
    def texts(session):
        return [label.text for label in session.scalars(sa.select(Label))]

    shops().run(texts)
    for options, expected in (
        ({"override": {"db:SELECT labels": [(1, "mine")]}}, ["mine"]),
        ({"faults": "empty"}, []),
    ):
        with playhead.replay("last", **options):
            assert shops(real=False).run(texts) == expected


@pytest.mark.parametrize("shops", SYNC, indirect=True)
def test_a_fixed_tool_runs_against_its_recorded_rows(shops):
    def agent(shop, fee):
        @playhead.tool
        def refund():
            return shop.do(count) * 10 - fee[0]

        with playhead.run("shop"):
            return refund()

    assert agent(shops(), [1]) == 49
    with playhead.replay("last", live="tool:refund", match="order") as replay:
        assert agent(shops(real=False), [0]) == 50
    assert {node.source for node in replay.result.select("db")} == {"recorded"}


@pytest.mark.parametrize("shops", SYNC, indirect=True)
def test_a_connection_that_the_garbage_collector_returns_makes_no_node(shops):
    def leaking(shop, collects):
        with playhead.run("shop"):
            cycle = [shop.engine.connect()]
            cycle.append(cycle)
            found = count(cycle[0])
            del cycle
            if collects:
                gc.collect()
            return found, shop.do(count)

    leaking(shops(), collects=True)
    assert replayed(lambda: leaking(shops(real=False), collects=False)) == (5, 5)
    leaking(shops(), collects=False)
    assert replayed(lambda: leaking(shops(real=False), collects=True)) == (5, 5)


@pytest.mark.parametrize("shops", SYNC[1:] + ASYNC[1:], indirect=True)
def test_a_server_that_was_down_is_down_in_the_replay(shops):
    def trying(shop):
        with playhead.run("shop"), pytest.raises((sa.exc.OperationalError, OSError)) as raised:
            shop.do(count)
        return raised.type

    failure = trying(shops(real=False))
    assert replayed(lambda: trying(shops())) is failure


LATE = """
    import datetime, os, uuid
    import sqlalchemy as sa
    import playhead

    engine = sa.create_engine(os.environ["URL"])
    made = sa.Column("made", sa.DateTime, default=datetime.datetime.now)
    notes = sa.Table("notes", sa.MetaData(), sa.Column("id", sa.Uuid, default=uuid.uuid4), made)

    @playhead.agent
    def note():
        with engine.begin() as connection:
            return str(connection.execute(notes.insert().returning(notes)).one())

    if __name__ == "__main__":
        notes.create(engine, checkfirst=True)
        playhead.init()
        note()
"""


@pytest.mark.parametrize("driver", SYNC[::2])
def test_an_engine_and_models_that_are_older_than_init_replay(driver, postgres):
    url = "sqlite:///notes.db" if driver == "sqlite" else postgres.url.replace("postgresql", driver)
    done = python(write("late.py", LATE), env={"URL": url})
    assert (done.returncode, done.stderr) == (0, "")
    cli("replay", "last", env={"URL": f"{driver}:///missing/notes"})


@pytest.mark.parametrize("shops", ["postgresql+psycopg"], indirect=True)
def test_reflection_replays_whether_or_not_the_engine_has_reflected_before(shops):
    def reflect(session):
        return sa.inspect(session.connection()).get_indexes("labels")

    warm = shops()
    for _ in ("first", "second"):
        recorded = warm.run(reflect)
        assert replayed(lambda: shops(real=False).run(reflect)) == recorded
        assert replayed(lambda: warm.run(reflect)) == recorded


@pytest.mark.parametrize("shops", ["sqlite"], indirect=True)
def test_a_set_of_strings_is_looked_up_in_a_fixed_order(shops):
    texts = {f"label {number}" for number in range(20)}
    shops().run(lambda session: session.query(Label).filter(Label.text.in_(texts)).count())
    assert playhead.load("last").select("db")[0].input["parameters"] == sorted(texts)


@pytest.mark.parametrize("shops", ["sqlite"], indirect=True)
def test_a_hooked_function_with_optional_arguments_may_be_a_default(shops):
    def insert(session):
        table = sa.Table("orders", sa.MetaData(), sa.Column("id", sa.Uuid, default=uuid.uuid1))
        return session.scalar(table.insert().returning(table.c.id))

    recorded = shops().run(insert)
    assert replayed(lambda: shops(real=False).run(insert)) == recorded
