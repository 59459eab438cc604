"""Libraries that write files from native code. Each is tried if it is installed."""

import io
import os
import tempfile
from importlib import import_module
from pathlib import Path

import pytest

import playhead
from playhead.boundary.scope import Scope, inside

ROWS = {"amount": [40]}


@pytest.fixture(autouse=True)
def _temporary_folder(tmp_path, monkeypatch):
    """The test's own folder stands for the project, so the temporary one is moved below it."""
    (tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))


class Refused(BaseException):
    pass


class Refusing(Scope):
    def check_write(self, path, client):
        raise Refused(client, os.path.relpath(path))


def table():
    return import_module("pyarrow").table(ROWS)


def arrow(name):
    return import_module(f"pyarrow.{name}")


WRITERS = [
    ("duckdb", lambda db, to: db.connect(to).close()),
    ("duckdb", lambda db, to: db.sql(f"/* to 'x' */ COPY (select ';') TO '{to}' (format csv)")),
    ("duckdb", lambda db, to: db.connect().execute(f"select 1; attach '{to}' as shop")),
    ("duckdb", lambda db, to: db.connect().execute(f"export database '{to}'")),
    ("duckdb", lambda db, to: db.sql("select 40").write_parquet(to)),
    ("polars", lambda pl, to: pl.DataFrame(ROWS).write_csv(to)),
    ("polars", lambda pl, to: pl.DataFrame(ROWS).write_json(file=Path(to))),
    ("polars", lambda pl, to: pl.DataFrame(ROWS).write_parquet(to)),
    ("polars", lambda pl, to: pl.LazyFrame(ROWS).sink_ipc(to)),
    ("pyarrow", lambda pa, to: arrow("parquet").write_table(table(), to)),
    ("pyarrow", lambda pa, to: arrow("parquet").ParquetWriter(to, table().schema).close()),
    ("pyarrow", lambda pa, to: arrow("parquet").write_to_dataset(table(), to)),
    ("pyarrow", lambda pa, to: arrow("csv").write_csv(table(), to)),
    ("pyarrow", lambda pa, to: arrow("csv").CSVWriter(to, table().schema).close()),
    ("pyarrow", lambda pa, to: arrow("feather").write_feather(table(), to)),
    ("pyarrow", lambda pa, to: arrow("orc").write_table(table(), to)),
    ("pyarrow", lambda pa, to: arrow("fs").LocalFileSystem().create_dir(os.path.abspath(to))),
    ("pyarrow", lambda pa, to: pa.ipc.new_file(to, table().schema).close()),
    ("pyarrow", lambda pa, to: pa.OSFile(to, "wb").close()),
    ("pyarrow", lambda pa, to: pa.output_stream(to).close()),
]


@pytest.mark.parametrize(("name", "write"), WRITERS)
def test_a_write_is_checked_first_and_is_listed_unless_it_is_temporary(listed, name, write):
    module = pytest.importorskip(name)
    with pytest.raises(Refused) as refused, inside(Refusing()):
        write(module, "out")
    assert refused.value.args == (name, "out")
    assert not os.path.exists("out")
    assert listed(lambda: write(module, "out")) == [f"{name}, to write out"]
    assert os.path.exists("out")
    assert listed(lambda: write(module, "tmp/out")) == []
    assert listed(playhead.tool(name="save")(lambda: write(module, "saved"))) == []


def test_what_stays_in_memory_or_only_reads_is_left_alone(listed):
    db, pl, pa = map(pytest.importorskip, ("duckdb", "polars", "pyarrow"))
    db.connect("shop.db").execute("create table charges (amount int)").close()
    Path("in.csv").write_text("40")

    def program():
        memory = db.connect()
        memory.execute("create table t (a int); copy t from 'in.csv' (header false)")
        memory.sql("select 2").insert_into("t")
        assert memory.execute("select sum(a) from t").fetchall() == [(42,)]
        assert db.connect("shop.db", read_only=True).sql("from charges").fetchall() == []
        assert pl.DataFrame(ROWS).write_csv() == "amount\n40\n"
        arrow("parquet").write_table(table(), io.BytesIO())
        with pa.OSFile("in.csv") as file:
            assert isinstance(file, pa.OSFile)

    assert listed(program) == []


@pytest.mark.parametrize(
    "change",
    [
        lambda db: db.execute("with new as (select 40) insert into charges from new"),
        lambda db: db.cursor().executemany("insert into charges values (?)", [[40]]),
        lambda db: db.sql("select 40").insert_into("charges"),
    ],
)
@pytest.mark.parametrize("attached", [False, True])
def test_an_open_duckdb_file_is_checked_before_it_is_changed(log, change, attached):
    duckdb = pytest.importorskip("duckdb")
    with duckdb.connect("" if attached else "shop.db") as db:
        if attached:
            db.execute("create table first (a int)")
            db.execute("attach 'shop.db'; use shop")
        db.execute("create table charges (amount int)")
        with pytest.raises(Refused, match=r"shop\.db"), inside(Refusing()):
            change(db)
        with inside(Refusing()):
            assert db.execute("select 'insert' from charges").fetchall() == []


def test_a_duckdb_path_that_cannot_be_read_from_the_statement_is_listed_by_name(listed):
    duckdb = pytest.importorskip("duckdb")

    def program():
        with pytest.raises(duckdb.Error):
            duckdb.connect().execute("copy missing to ('out' || '.csv')")

    assert listed(program) == ["duckdb"]


@pytest.mark.parametrize(
    "change",
    [
        lambda db, rows: rows.add([{"amount": 40}]),
        lambda db, rows: rows.delete("amount = 1"),
        lambda db, rows: rows.update(values={"amount": 40}),
        lambda db, rows: rows.merge_insert("amount").when_not_matched_insert_all().execute(table()),
        lambda db, rows: db.drop_table("charges"),
        lambda db, rows: db.create_table("other", table()),
    ],
)
def test_a_lancedb_table_is_checked_before_it_is_changed(log, change):
    db = pytest.importorskip("lancedb").connect("lance")
    rows = db.create_table("charges", [{"amount": 1}])
    with pytest.raises(Refused, match="'lancedb', 'lance"), inside(Refusing()):
        change(db, rows)
    with inside(Refusing()):
        assert db.open_table("charges").to_arrow().to_pydict() == {"amount": [1]}
