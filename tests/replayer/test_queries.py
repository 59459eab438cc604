"""Faults, overrides, messages and analysis, for `db` nodes."""

import contextlib
import json
import sqlite3

import pytest
import redis

import playhead
from playhead.envelope.statements import summary_of, without_generated_names
from tests.integrations.older import in_format_1
from tests.support import redis_server
from tests.support.commands import command
from tests.support.programs import cli, cli_json, python, write
from tests.support.replays import divergence

ORDER = "SELECT id, item, total FROM orders WHERE id = ?"
TEAPOT = "a teapot with a blue lid"


@pytest.fixture(autouse=True)
def shop(log):
    with contextlib.closing(sqlite3.connect("shop.db")) as db, db:
        db.execute("CREATE TABLE orders (id INTEGER PRIMARY KEY, item TEXT, total REAL)")
        db.execute("INSERT INTO orders VALUES (7, ?, 20.5)", [TEAPOT])


def rows(statement, *parameters):
    with contextlib.closing(sqlite3.connect("shop.db")) as db:
        return db.execute(statement, parameters).fetchall()


def run(body):
    with playhead.run("shop"):
        return body()


def read(statement=ORDER, order=7):
    return run(lambda: rows(statement, order))


def discount(attempts=1):
    def transaction():
        with contextlib.closing(sqlite3.connect("shop.db")) as db:
            for left in reversed(range(attempts)):
                try:
                    with db:
                        changed = db.execute("UPDATE orders SET total = total - 1").rowcount
                        return changed, db.execute("SELECT total FROM orders").fetchall()
                except sqlite3.Error:
                    if not left:
                        raise

    return run(transaction)


@pytest.mark.parametrize("fault", ["timeout", "connection_lost", "lost-connection@db", "error@db"])
def test_a_fault_raises_the_drivers_own_error(fault):
    read()
    with playhead.replay("last", faults=fault), pytest.raises(sqlite3.Error):
        read()


def test_the_empty_fault_finds_and_changes_no_rows():
    assert discount() == (1, [(19.5,)])
    with playhead.replay("last", faults="empty"):
        assert discount() == (0, [])


def test_a_transaction_rolls_back_after_a_fault_and_is_tried_again():
    discount()
    with playhead.replay("last", faults="timeout@db:SELECT orders") as replay:
        assert discount(attempts=2) == (1, [(19.5,)])
    assert "db:ROLLBACK was taken to succeed, and was not recorded." in replay.report.changes
    assert rows("SELECT total FROM orders") == [(19.5,)]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ([{"id": 1, "total": 3.0}], [(1, None, 3.0)]),
        ([(1, "cup", 3.0), [2, "jug", 4.0]], [(1, "cup", 3.0), (2, "jug", 4.0)]),
        ({"item": "cup"}, [(None, "cup", None)]),
        ({"rows": [{"id": 2}]}, [(2, None, None)]),
        ([], []),
    ],
)
def test_an_override_may_be_just_the_rows(given, expected):
    read()
    with playhead.replay("last", override={"db#1": given}):
        assert read() == expected


def test_an_override_of_a_write_is_the_number_of_rows_changed():
    discount()
    with playhead.replay("last", override={"db:UPDATE orders": 5}):
        assert discount()[0] == 5


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([{"totl": 1}], "no column 'totl', only id, item, total"),
        ([(1,)], "one value for each of id, item, total"),
        ("none", "Give a list of rows"),
    ],
)
def test_an_override_that_does_not_fit_the_columns_is_an_error(given, message):
    read()
    with pytest.raises(ValueError, match=message), playhead.replay("last", override={"db": given}):
        read()


def test_redis_takes_an_empty_fault_and_a_bare_reply():
    def visit():
        return cache.set("a", "1"), cache.get("a"), cache.pipeline().mget("a", "a").execute()

    with redis_server.running() as server, redis.from_url(server.url) as cache:
        assert run(visit) == (True, b"1", [[b"1", b"1"]])
        with playhead.replay("last", faults="empty"):
            assert run(visit) == (True, None, [[None, None]])
        with playhead.replay("last", override={"db:GET": "2"}):
            assert run(visit)[1] == b"2"


def test_a_changed_parameter_is_named_with_its_statement():
    read()
    message = divergence(lambda: read(order=8))
    assert "db#1 (SELECT orders)" in message
    assert "parameters[0] differs" in message
    assert f"The statement is: {ORDER}" in message
    with playhead.replay("last", ignore="parameters[0]@db"):
        assert read(order=8) == [(7, TEAPOT, 20.5)]


@pytest.mark.parametrize(("old", "new"), [("orders", "returns"), ("total", "price")])
def test_a_changed_table_or_column_is_marked(old, new):
    read()
    message = divergence(lambda: read(ORDER.replace(old, new)))
    assert "db#1 (SELECT orders)" in message
    assert "statement differs" in message
    assert f"[-{old}-]" in message
    assert f"{{+{new}+}}" in message


@pytest.mark.parametrize(("option", "order", "found"), [("live", 7, 0.0), ("fallback", 8, 1.0)])
def test_a_query_can_reach_the_database(option, order, found):
    read()
    with contextlib.closing(sqlite3.connect("shop.db")) as db, db:
        db.execute("REPLACE INTO orders VALUES (7, 'x', 0), (8, 'x', 1)")
    with playhead.replay("last", match="order", **{option: "db"}) as replay:
        assert read(order=order) == [(order, "x", found)]
    assert not replay.report.proven


@pytest.mark.parametrize("option", ["live", "fallback"])
def test_naming_queries_is_no_error_for_an_older_recording(option):
    with in_format_1():
        read()
    with playhead.replay("last", **{option: "db"}):
        assert read() == [(7, TEAPOT, 20.5)]


SUPPORT = """
    import os, sqlite3
    import playhead

    @playhead.llm
    def model(prompt):
        return os.urandom(8).hex()

    @playhead.agent
    def support():
        db = sqlite3.connect("shop.db", isolation_level=None)
        [(email,)] = db.execute("SELECT item FROM orders")
        db.execute("INSERT INTO orders (item) VALUES (?)", [f"{email}: {model(email)}"])
        return "saved"

    if __name__ == "__main__":
        playhead.init()
        support()
"""


def test_vary_keep_and_the_gate_take_a_run_that_stores_its_answer():
    with contextlib.closing(sqlite3.connect("shop.db")) as db, db:
        db.execute("UPDATE orders SET item = 'ann@example.com'")
    assert python(write("support.py", SUPPORT)).returncode == 0

    varied = command("vary", "last", "-n", "1", "--layer", "model")[1]
    assert "tool path changed  0 of 1" in varied
    assert "outcome changed    0 of 1" in varied

    cli("keep", "last", "bug", "--redact", "email")
    kept = playhead.load("tests/recordings/bug.playhead")
    assert "ann@" not in repr([vars(node) for node in kept.nodes])

    [gated] = cli_json("gate", "tests/recordings", "--limit", "0", status=1)["recordings"]
    assert {x["fault"]: x["outcome"] for x in gated["scenarios"] if x["node"] == "db#1"} == {
        "timeout": "failed",
        "connection_lost": "failed",
        "empty": "failed",
        "delay": "survived",
    }
    assert len(rows("SELECT * FROM orders")) == 2


def test_show_prints_the_statement_its_parameters_and_the_rows():
    read()
    shown = command("show", "last")[1]
    assert f"→ {ORDER}\n" in shown
    assert "→ [7]\n" in shown
    assert '← 1 row: [{"id": 7' in shown
    discount()
    assert "← 1 row changed" in command("show", "last")[1]


def test_diff_blames_the_environment_for_changed_rows():
    read()
    before = playhead.load("last").id
    discount()
    read()
    found = json.loads(command("diff", before, "last", "--json")[1])
    assert (found["selector"], found["cause"]) == ("db#1", "environment")


def test_stats_places_a_failure_at_the_query_that_a_wrapped_error_came_from():
    def wrapping():
        try:
            rows("INSERT INTO orders (id) VALUES (7)")
        except sqlite3.Error as error:
            raise RuntimeError(f"Could not save: {error}") from error

    with pytest.raises(RuntimeError):
        run(wrapping)
    assert "db:INSERT orders" in command("stats")[1]


def test_provenance_leads_through_a_tool_to_its_rows():
    @playhead.tool
    def lookup():
        return rows(ORDER, 7)[0][1]

    playhead.agent(lambda: f"You bought {lookup()}.")()
    feeds = json.loads(command("show", "last", "--provenance", "--json")[1])
    assert [(each["selector"], each["into"][:5]) for each in feeds["provenance"][0]["feeds"]] == [
        ("tool:lookup#1", "agent"),
        ("db#1", "tool:"),
    ]


@pytest.mark.parametrize(
    ("statement", "summary"),
    [
        ('select "o"."id" from "shop"."orders" o', "SELECT shop.orders"),
        ("SELECT extract(year FROM day), (SELECT 1 FROM b) FROM a", "SELECT a"),
        ("SELECT count(*) FROM (SELECT id FROM orders) AS anon_1", "SELECT orders"),
        ("SELECT 'a note from Ann', $x$ from Bob $x$ /* from Cy */", "SELECT"),
        ("SELECT a IS DISTINCT FROM b FROM c", "SELECT c"),
        ("CREATE TABLE IF NOT EXISTS notes (id int)", "CREATE notes"),
        ("", "query"),
    ],
)
def test_a_name_has_the_verb_and_the_table_and_no_value(statement, summary):
    assert summary_of(statement) == summary


def test_a_trace_comment_is_not_compared():
    first, second = (f"SELECT 1 /*traceparent='00-{c * 32}-{c * 16}-01'*/" for c in "ab")
    assert without_generated_names(first) == without_generated_names(second)
