import os
import random
import sqlite3
from contextlib import closing

import pytest

import playhead_semconv as semconv
from playhead_exporter.errors import PlayheadError
from playhead_exporter.log import (
    ErasedRunError,
    Log,
    TamperedError,
    erase,
    erasure,
    rotate,
    verify,
    write_bundle,
)
from playhead_exporter.log.journal.layout import JournalRecord, RecordKind
from playhead_exporter.log.journal.reader import unsealed_runs
from playhead_exporter.log.reader import checked_runs
from playhead_exporter.log.writer import Writer
from tests.exporter.log.making import (
    contents,
    failed_steps,
    interleaved_log,
    node,
    root,
    run_id,
    sql,
    whole_run,
)


def traces_of(folder, run):
    """Whatever of a run is stored, as it is stored."""
    ((key, *columns),) = sql(
        folder,
        "SELECT run, seed, name, tags, root_digest FROM runs WHERE id = ?",
        bytes([run] * 16),
    )
    bodies = [body for (body,) in sql(folder, "SELECT body FROM entries WHERE run = ?", key)]
    pieces = [body[at : at + 24] for body in bodies for at in range(20, len(body) - 100, 200)]
    return {*pieces, *(each.encode() if isinstance(each, str) else each for each in columns)}


def found_in(folder, traces):
    return {trace for trace in traces for data in contents(folder).values() if trace in data}


def busy_log(folder, runs):
    """Interleaved runs of text that does not compress, some of it larger than a page."""
    writer, draw = Writer(folder), random.Random(0)
    for number in range(1, 5):
        sizes = (draw.choice([150, 400, 900, 12_000]) for _ in runs)
        payloads = (draw.randbytes(size).hex() for size in sizes)
        writer.append([node(run, number, payload=x) for run, x in zip(runs, payloads, strict=True)])
    for run in runs:
        facts = {semconv.NODE_NAME: f"customer-{run}-name", semconv.RUN_DIGEST: f"v1:of-{run}-only"}
        writer.append([root(run, 5, extra=facts)])
    return writer


def test_no_byte_of_an_erased_run_is_left_in_any_file(folder):
    runs = list(range(1, 41))
    # Another connection keeps the WAL from being removed as the last writer closes.
    Writer(folder)
    with closing(sqlite3.connect(folder / "log.db")) as idle:
        idle.execute("SELECT * FROM head").fetchall()
        busy_log(folder, runs)
        traces = {run: traces_of(folder, run) for run in runs}
        random.Random(1).shuffle(runs)
        for some in runs[:15], runs[15:30], runs[30:38]:
            wanted = set().union(*map(traces.get, some))
            assert len(found_in(folder, wanted)) > len(wanted) * 0.9
            assert erase(folder, map(run_id, some)) == list(map(run_id, some))
            assert found_in(folder, wanted) == set()
    report = verify(folder)
    assert (report.intact, report.trusted, report.erased_runs) == (True, True, 38)
    assert set(report.erased) == set(map(run_id, runs[:38]))


def test_the_other_runs_and_their_earlier_bundles_are_unharmed(folder, tmp_path):
    interleaved_log(folder)
    log = Log.open(folder)
    write_bundle(log, run_id(3), tmp_path / "before")
    (tmp_path / "kept").write_text(log.heads()[0].checkpoint)
    erase(folder, [run_id(4)])
    write_bundle(log, run_id(3), tmp_path / "after")
    assert list(log.read(run_id(3)).bodies) == whole_run(3, 8)
    assert all(verify(tmp_path / name).intact for name in ("before", "after"))
    assert verify(folder, checkpoints=[tmp_path / "kept"]).covered == 36
    assert log.resolve("last") == run_id(3)
    erased = log.summary(run_id(4))
    assert (erased.status, erased.name, erased.digest, erased.tags) == ("erased", "", None, {})
    with pytest.raises(ErasedRunError, match="was erased on 20"):
        log.read(run_id(4))


def test_erasing_twice_adds_nothing_and_an_unknown_run_stops_it_all(folder):
    interleaved_log(folder)
    with pytest.raises(PlayheadError, match="no run"):
        erase(folder, [run_id(1), run_id(9)])
    assert [erase(folder, [run_id(1)]) for _ in range(2)] == [[run_id(1)], []]
    assert verify(folder).entries == 37


def test_what_arrives_for_an_erased_run_is_not_stored(folder):
    writer = Writer(folder)
    writer.append(whole_run(1)[:2])
    erase(folder, [run_id(1)])
    writer.append([*whole_run(1)[2:], *whole_run(2)])
    assert {run.id: run.status for run in Log.open(folder).runs()} == {
        run_id(1): "erased",
        run_id(2): "ok",
    }
    assert (verify(folder).intact, verify(folder).entries) == (True, 3 + 5)


def test_removing_a_run_in_the_way_of_an_erasure_without_its_entry_is_tampering(folder):
    interleaved_log(folder)
    sql(folder, "UPDATE entries SET run = NULL, bases = NULL, body = NULL WHERE run = 2")
    sql(folder, "DELETE FROM nodes WHERE run = 2")
    sql(folder, "UPDATE runs SET status = 'erased' WHERE run = 2")
    assert failed_steps(verify(folder)) == {"completeness"}
    sql(folder, "DELETE FROM runs WHERE run = 2")
    report = verify(folder)
    assert (report.first_bad_entry, report.runs_affected) == (1, (run_id(2),))


@pytest.mark.parametrize(
    "change", ["entries SET body = NULL WHERE number = 5", "runs SET started_ns = 1 WHERE run = 2"]
)
def test_an_erasure_does_not_cover_up_tampering(folder, change):
    interleaved_log(folder)
    sql(folder, f"UPDATE {change}")
    with pytest.raises(TamperedError):
        erase(folder, [run_id(2)])
    assert not verify(folder).intact


def test_a_reader_that_keeps_old_pages_is_reported_and_the_next_erase_finishes(folder, monkeypatch):
    busy_log(folder, [1, 2])
    traces = traces_of(folder, 1)
    monkeypatch.setattr(erasure, "_READER_SECONDS", 0)
    reader = checked_runs([(Log.open(folder), run_id(2))])
    with reader, pytest.raises(PlayheadError, match="may still be"):
        erase(folder, [run_id(1)])
    assert f"`playhead erase {run_id(1)}` finishes" in " ".join(verify(folder).not_proven)
    assert erase(folder, []) == []
    assert "unfinished" not in " ".join(verify(folder).not_proven)
    assert found_in(folder, traces) == set()
    assert contents(folder).keys() == {".gitignore", "log.db", "log.lock"}


def test_runs_whose_given_key_is_absent_are_named_and_the_rest_erased(folder, config):
    interleaved_log(folder)
    os.rename(next(config.rglob("*.pem")), "given.pem")
    Writer(folder, "given.pem")
    Writer(folder).append(whole_run(5))
    with pytest.raises(PlayheadError, match=r"1 of the runs are erased.*in log\.db.*is lost"):
        erase(folder, [run_id(1), run_id(5)])
    assert verify(folder).erased == (run_id(5),)


@pytest.mark.parametrize("moved_first", [False, True])
def test_a_writer_that_moved_to_a_sibling_does_not_bring_an_erased_run_back(folder, moved_first):
    writer = Writer(folder)
    writer.append(whole_run(1)[:2])
    rotate(folder, to="new.pem")
    if moved_first:
        writer.append(whole_run(2))
    erase(folder, [run_id(1)], signing_key="new.pem")
    writer.append([*whole_run(1)[2:], *whole_run(3)])
    listed = [(run.id, run.status) for run in Log.open(folder).runs()]
    assert [status for id, status in listed if id == run_id(1)] == ["erased"]
    assert (run_id(3), "ok") in listed


def test_a_copy_from_before_an_erasure_does_not_pass_for_a_sibling(folder):
    interleaved_log(folder)
    before = (folder / "log.db").read_bytes()
    erase(folder, [run_id(1)])
    (folder / "log-2.db").write_bytes(before)
    assert failed_steps(verify(folder)) == {"index"}


@pytest.mark.parametrize("harm", ["cut short", "damaged"])
def test_erasing_reaches_what_cannot_be_parsed_in_a_dead_journal(folder, harm):
    journal, private = interleaved_log(folder).new_journal(1), b"a private remark"
    for run, body in (5, b"another run"), (2, private), (2, private):
        journal.append(JournalRecord(RecordKind.GAP, bytes.fromhex(run_id(run)), body))
    journal.close()
    data, stored = bytearray(journal.path.read_bytes()), bytes(x ^ 0x80 for x in private)
    if harm == "damaged":
        data[data.index(stored)] ^= 1
    journal.path.write_bytes(data[:-10] if harm == "cut short" else data)
    assert erase(folder, [run_id(2)]) == [run_id(2)]
    assert stored[1:] not in journal.path.read_bytes()
    assert unsealed_runs(folder) == {run_id(5)}
