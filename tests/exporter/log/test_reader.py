import os
import shutil
import sqlite3
from contextlib import closing

import pytest

import playhead_semconv as semconv
from playhead_exporter.errors import PlayheadError
from playhead_exporter.log import Gap, Log, RunSummary, SignedRun, verify
from playhead_exporter.log.writer import Writer
from tests.exporter.log.making import contents, interleaved_log, node, root, run_id, sql, whole_run


def only_run(folder):
    assert verify(folder).intact
    (run,) = Log.open(folder).runs()
    return run


def test_a_run_comes_back_as_it_was_written(folder):
    writer = interleaved_log(folder)
    log = Log.open(folder)
    run = log.read(run_id(2))
    summary = log.runs()[2]
    assert run == SignedRun(run_id(2), tuple(whole_run(2, 8)), (), "recorded", writer.verifier_key)
    assert summary == RunSummary(run_id(2), "node0", "ok", "v1:2", 2000, 2005, 8, {"task": 2})


def test_runs_are_listed_newest_first_and_can_be_filtered(folder):
    bodies = [*whole_run(3), *whole_run(1, status="error"), node(2, 0, state="open")]
    Writer(folder).append(bodies)
    log = Log.open(folder)
    assert [run.id for run in log.runs(None)] == [run_id(3), run_id(2), run_id(1)]
    assert [run.id for run in log.runs(1)] == [run_id(3)]
    failed = log.newest(("error", "incomplete"), range(2**63))
    assert [run.status for run in failed] == ["incomplete", "error"]


def test_a_run_is_incomplete_until_another_writer_ends_it(folder):
    Writer(folder).append([node(1, 0, state="open"), node(1, 1, state="open")])
    run = only_run(folder)
    assert (run.status, run.digest, run.ended_ns, run.node_count) == ("incomplete", None, None, 2)
    Writer(folder).append([root(1, 2), node(1, 1), node(1, 0, state="open")])
    run = only_run(folder)
    assert (run.status, run.digest, run.node_count) == ("ok", "v1:1", 2)


@pytest.mark.parametrize(("declared", "status"), [(2, "ok"), (3, "incomplete")])
def test_a_gap_takes_the_digest_and_missing_nodes_the_status(folder, declared, status):
    Writer(folder).append([node(1, 1), root(1, declared)], [Gap(run_id(1), "queue full")])
    assert (only_run(folder).status, only_run(folder).digest) == (status, None)
    assert Log.open(folder).read(run_id(1)).gaps == ("queue full",)


def test_one_received_entry_makes_the_whole_run_received(folder):
    writer = Writer(folder)
    writer.append(whole_run(1))
    writer.append([root(1, 4)], origin="received")
    assert Log.open(folder).read(run_id(1)).origin == "received"


def test_last_prefers_a_run_that_is_not_linked(folder):
    writer = Writer(folder)
    with pytest.raises(PlayheadError, match="no runs yet"):
        Log.open(folder).resolve("last")
    writer.append(whole_run(2, extra={semconv.RUN_LINK: run_id(1)}))
    assert Log.open(folder).resolve("last") == run_id(2)
    writer.append(whole_run(1))
    assert Log.open(folder).resolve("last") == run_id(1)


def test_a_prefix_must_name_exactly_one_run(folder):
    Writer(folder).append([*whole_run(0xA1), *whole_run(0xA2)])
    log = Log.open(folder)
    assert log.resolve("A2a") == log.resolve(run_id(0xA2)) == run_id(0xA2)
    with pytest.raises(PlayheadError, match="ambiguous"):
        log.resolve("a")
    for ref in ("b", "", "%", "a1" * 17):
        with pytest.raises(PlayheadError, match=r"no run .*playhead runs"):
            log.resolve(ref)
        with pytest.raises(PlayheadError, match="no run"):
            log.read(ref)


def test_each_thing_that_is_no_log_gets_its_own_message(folder):
    def refusal(path=folder):
        with pytest.raises(PlayheadError) as caught:
            Log.open(path)
        return str(caught.value)

    assert "There is no log" in refusal()
    folder.mkdir()
    assert "has no log.db" in refusal()
    assert not list(folder.iterdir())
    (folder / "log.db").write_text("plain text, long enough to be taken for a header " * 9)
    assert "Cannot read the log" in refusal()
    assert "is a file" in refusal(folder / "log.db")
    (folder / "log.db").unlink()
    sql(folder, "CREATE TABLE other (a)")
    assert "is not a Playhead log" in refusal()
    (folder / "log.db").unlink()
    Writer(folder)
    sql(folder, "PRAGMA user_version = 3")
    assert "Upgrade Playhead" in refusal()


@pytest.mark.parametrize("writable", [True, False])
@pytest.mark.parametrize("with_wal", [True, False])
def test_reading_changes_nothing_stored(folder, tmp_path, monkeypatch, writable, with_wal):
    writer, copy = Writer(folder), tmp_path / "odd ?#% name"
    with closing(sqlite3.connect(folder / "log.db")) as other:
        if with_wal:
            other.execute("SELECT * FROM head").fetchall()
        writer.append(whole_run(1))
        shutil.copytree(folder, copy, ignore=shutil.ignore_patterns("*-shm"))
    before = contents(copy)
    assert ("log.db-wal" in before) == with_wal
    if not writable:
        copy.chmod(0o555)
        # Permissions do not bind the superuser.
        monkeypatch.setattr(os, "access", lambda *_: False)
    assert len(Log.open(copy).read(run_id(1)).bodies) == 5
    assert verify(copy).intact
    copy.chmod(0o755)
    after = contents(copy)
    if writable and with_wal:
        del after["log.db-shm"]
    assert after == before
