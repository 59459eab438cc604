"""A replay's writes go to a scratch area, and the program reads back what it wrote."""

import asyncio
import gc
import importlib
import io
import logging
import os
import random
import shutil
import sqlite3
import subprocess
import sys
import tarfile
import tempfile
from os import remove as imported_early
from pathlib import Path

import pytest

import playhead
from tests.support.disk import snapshot
from tests.support.programs import python, write

NAMES = ["a", "b", "d", "d/a", "d/e", "d/e/a", "l", "l/a", "n", "n/a", "d/../b"]
OPERATIONS = {
    "write": lambda a, b: Path(a).write_text(b),
    "append": lambda a, b: _opened(a, "a", lambda file: file.write(b)),
    "update": lambda a, b: _opened(a, "r+", lambda file: (file.read(1), file.write("!"))),
    "create": lambda a, b: _opened(a, "x", lambda file: file.name),
    "read": lambda a, b: Path(a).read_text(),
    "size": lambda a, b: os.path.isfile(a) and os.path.getsize(a),
    "list": lambda a, b: sorted(os.listdir(a)),
    "scan": lambda a, b: sorted((e.path, e.is_dir(), e.is_symlink()) for e in os.scandir(a)),
    "mkdir": lambda a, b: os.mkdir(a),
    "makedirs": lambda a, b: os.makedirs(a, exist_ok=True),
    "unlink": lambda a, b: os.unlink(a),
    "rmdir": lambda a, b: os.rmdir(a),
    "rmtree": lambda a, b: shutil.rmtree(a),
    "rename": lambda a, b: os.rename(a, b),
    "copy": lambda a, b: shutil.copy2(a, b),
    "symlink": lambda a, b: os.symlink(b, a),
    "truncate": lambda a, b: os.truncate(a, 1),
    "chmod": lambda a, b: (
        os.chmod(a, 0o750),
        os.stat(a).st_mode & 0o777 if os.path.isfile(a) else 0,
    ),
    "glob": lambda a, b: sorted(map(str, Path().glob("*/*"))),
}


def _opened(path, mode, use):
    with open(path, mode) as file:
        return use(file)


def _plant(folder):
    (folder / "d/e").mkdir(parents=True)
    for name in ("a", "d/a", "d/e/a"):
        (folder / name).write_text(f"old {name}")
    (folder / "l").symlink_to("d")
    return folder


def _outcomes(steps):
    for name, *paths in steps:
        try:
            yield name, paths, OPERATIONS[name](*paths)
        except OSError as error:
            yield name, paths, type(error).__name__ if name == "rename" else str(error)
    yield {path: entry[0] for path, entry in snapshot().items()}


@pytest.mark.parametrize("seed", range(60))
def test_any_work_on_files_gives_what_it_would_on_the_disk(any_replay, tmp_path, monkeypatch, seed):
    draw = random.Random(seed)
    steps = [(draw.choice(list(OPERATIONS)), *draw.sample(NAMES, 2)) for _ in range(40)]
    monkeypatch.chdir(_plant(tmp_path / "one/real"))
    expected = list(_outcomes(steps))
    monkeypatch.chdir(_plant(tmp_path / "two/real"))
    before = snapshot(tmp_path)
    with any_replay(log=tmp_path / ".playhead"):
        got = list(_outcomes(steps))
    assert got == expected
    assert snapshot(tmp_path) == before


def test_the_replay_gives_each_file_that_was_written(any_replay):
    write("shop/old.txt", "old")
    write("shop/gone.txt", "x")
    with any_replay() as replay:
        Path("shop/new.txt").write_text("new")
        _opened("shop/old.txt", "a", lambda file: file.write("er"))
        imported_early("shop/gone.txt")
    here = Path.cwd()
    expected = {"new.txt": b"new", "old.txt": b"older", "gone.txt": None}
    assert replay.files == {str(here / "shop" / name): data for name, data in expected.items()}
    assert replay.files["shop/new.txt"] == replay.files[here / "shop/new.txt"] == b"new"
    assert sorted(os.listdir("shop")) == ["gone.txt", "old.txt"]


def test_the_scratch_area_goes_with_the_replay(any_replay):
    with any_replay() as replay:
        folder = tempfile.mkdtemp()
    assert os.path.isdir(folder)
    del replay
    gc.collect()
    assert not os.path.exists(folder.partition("/files/")[0])


def test_threads_tasks_and_libraries_are_diverted_too(any_replay):
    write("shop/a.txt", "a")
    before = snapshot()
    with any_replay():
        asyncio.run(asyncio.to_thread(shutil.copy, "shop/a.txt", "shop/b.txt"))
        with tarfile.open("shop/all.tar", "w") as archive:
            archive.add("shop/b.txt")
        with tempfile.NamedTemporaryFile(dir="shop") as draft:
            assert len(os.listdir("shop")) == 4
        assert not os.path.exists(draft.name)
        os.mkdir("shop/made")
        os.chdir("shop/made")
        Path("inside").touch()
        assert (Path.cwd().parent.name, os.listdir("..").count("made")) == ("shop", 1)
        os.chdir("../..")
    assert snapshot() == before


def test_an_allowed_path_is_written_for_real_and_that_is_no_proof(log):
    def program():
        with playhead.run("shop"):
            playhead.tool(lambda: 1, name="one")()
            os.makedirs("out", exist_ok=True)
            for name in ("out/a", "b"):
                _opened(name, "a", lambda file: file.write("x"))

    program()
    with playhead.replay("last", allow_writes=Path("out")) as replay:
        program()
    assert (Path("out/a").read_text(), Path("b").read_text()) == ("xx", "x")
    assert replay.report.let_through == ("a write to out/a",)
    assert not replay.report.proven
    assert replay.report.doubts == ("Something was let through: a write to out/a.",)


def test_a_live_tool_writes_for_real_and_its_caller_does_not(log):
    save = playhead.tool(lambda: _opened("saved", "a", lambda file: file.write("x")), name="save")

    def program():
        with playhead.run("shop"):
            save()
            _opened("own", "a", lambda file: file.write("x"))
            return Path("saved").read_text()

    program()
    with playhead.replay("last", live="tool:save", match="order") as replay:
        assert program() == "xx"
    assert (Path("saved").read_text(), Path("own").read_text()) == ("xx", "x")
    assert not replay.report.proven


def test_sqlite_runs_on_a_copy(any_replay):
    def refund(database, **options):
        connection = sqlite3.connect(database, **options)
        with connection:
            connection.execute("create table if not exists refunds (n)")
            connection.execute("insert into refunds values (40)")
        (count,) = connection.execute("select count(*) from refunds").fetchone()
        connection.close()
        return count

    refund("shop/shop.db")
    before = snapshot()
    with any_replay(fallback="db"):
        assert [refund(Path("shop/shop.db")), refund("file:shop/shop.db?mode=rw", uri=True)] == [
            2,
            3,
        ]
        assert [refund("shop/new.db"), refund(":memory:")] == [1, 1]
    assert snapshot() == before


def test_a_file_that_was_open_before_the_replay_is_diverted(any_replay):
    logger = logging.getLogger("shop.audit")
    logger.addHandler(handler := logging.FileHandler("shop/audit.log"))
    try:
        logger.error("before")
        with any_replay() as replay:
            logger.error("during")
        logger.error("after")
    finally:
        logger.removeHandler(handler)
        handler.close()
    assert Path("shop/audit.log").read_text() == "before\nafter\n"
    assert replay.files["shop/audit.log"] == b"before\nduring\n"


def _attach():
    sqlite3.connect(":memory:").execute("attach 'shop/other.db' as other")


@pytest.mark.parametrize(
    ("write_to", "said"),
    [
        (lambda old: io.FileIO("shop/raw", "w"), "shop/raw through io.FileIO"),
        (lambda old: sys.modules["posix"].mkdir("shop/raw"), "shop/raw through os.mkdir"),
        (lambda old: sqlite3.Connection("shop/raw.db"), "shop/raw.db through sqlite3.connect"),
        (lambda old: _attach(), "shop/other.db through SQLite's ATTACH"),
        (lambda old: old.execute("insert into t values (1)"), "opened before the replay"),
    ],
)
def test_a_write_that_cannot_be_diverted_is_refused_even_if_that_is_swallowed(
    any_replay, write_to, said
):
    old = sqlite3.connect("shop/old.db", isolation_level=None)
    old.execute("create table t (n)")
    before = snapshot()

    def program():
        with any_replay(), playhead.off():  # So that a statement runs, as a library's own does.
            try:
                write_to(old)
            except BaseException:
                pass

    with pytest.raises(playhead.Divergence, match=said):
        program()
    assert snapshot() == before
    old.execute("insert into t values (2)")
    old.close()


def test_a_module_that_the_program_writes_can_be_imported(any_replay, monkeypatch):
    write("shop/solution.py", "ANSWER = 'old'")
    monkeypatch.syspath_prepend("shop")
    before = snapshot()
    with any_replay():
        write("shop/solution.py", "ANSWER = 'newer'")
        write("shop/second.py", "ANSWER = 2")
        answers = [importlib.import_module(name).ANSWER for name in ("solution", "second")]
    del sys.modules["solution"], sys.modules["second"]
    assert answers == ["newer", 2]
    assert snapshot() == before
    assert not os.path.exists("shop/__pycache__")


LOCKED = "import fcntl, sys; fcntl.lockf(open('lock', 'r+'), fcntl.LOCK_EX | fcntl.LOCK_NB)"


def test_recording_drops_none_of_the_programs_locks(log):
    import fcntl

    write("lock", "x")
    grow = playhead.tool(lambda file: (file.write("y"), file.flush()), name="grow", exclude="file")
    with playhead.run("shop"), open("lock", "r+") as file:
        fcntl.lockf(file, fcntl.LOCK_EX)
        grow(file)
        subprocess.run(["true", "lock"], check=True)
        assert "BlockingIOError" in python("-c", LOCKED).stderr
