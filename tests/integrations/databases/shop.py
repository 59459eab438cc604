"""A PostgreSQL with two tables, for the tests of psycopg and psycopg2."""

import contextlib
import os

import psycopg

import playhead
from tests.support import postgres
from tests.support.replays import replayed

SCHEMA = """
    drop table if exists orders, customers;
    create table customers (id int primary key, email text, password_hash text);
    create table orders (
        id int primary key, customer int references customers deferrable initially deferred
    );
    insert into customers values (1, 'ada@example.com', 'hash-of-ada'), (2, null, null);
"""
MANY_TYPES = """
    select 1::int2 a, 2.5::float8 b, 12.50 c, 'é''\\' d, true e, null::text f, '\\x00ff'::bytea g,
    '{"k": [1]}'::jsonb h, array['x', null] i, '0f8fad5b-d9cb-469f-a165-70867728950e'::uuid j,
    '2024-05-01 09:30+02'::timestamptz k, '1 day 2 sec'::interval l, int4range(1, 4) m, 1 a
"""


class Shop:
    def __init__(self, server, admin):
        self.server, self.url, self.admin = server, server.url, admin

    @property
    def nowhere(self):
        """A DSN whose folder has no server."""
        return f"host={os.getcwd()} user=other password=other dbname=other"

    def reset(self):
        self.admin.execute(SCHEMA)

    def orders(self):
        return [id for (id,) in self.admin.execute("select id from orders order by id")]

    def record(self, program):
        with playhead.run("program"):
            return program(self.url)

    def alike(self, program):
        """Give `program(url)`, which must be the same unrecorded, recorded and replayed."""
        self.reset()
        with playhead.off():
            plain = program(self.url)
        written = self.orders()
        self.reset()
        assert repr(self.record(program)) == repr(plain)
        assert self.orders() == written
        assert playhead.load("last").unsupported == ()
        assert repr(replayed(lambda: program(self.nowhere))) == repr(plain)
        return plain


@contextlib.contextmanager
def running():
    with postgres.running() as server, psycopg.connect(server.url, autocommit=True) as admin:
        yield Shop(server, admin)


def queries():
    return [node for node in playhead.load("last").nodes if node.kind == "db"]


def attempt(function, *args):
    """Give what the function returns, or all that its error says."""
    try:
        return function(*args)
    except Exception as error:
        diag = getattr(error, "diag", None)
        fields = [getattr(diag, name, None) for name in ("sqlstate", "constraint_name")]
        return type(error).__name__, str(error), *fields
