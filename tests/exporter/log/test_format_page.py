import pytest

from playhead_exporter.log import Gap, erase, rotate, write_bundle
from playhead_exporter.log.journal.layout import JournalRecord
from tests.exporter.log.independent_verifier import read_journal, verify_bundle, verify_log
from tests.exporter.log.making import interleaved_log, node, run_id, sql, whole_run


def test_the_page_is_enough_to_verify_a_log(folder):
    writer = interleaved_log(folder)
    far_apart = [node(9, 1), *whole_run(8, 140), node(9, 2)]
    writer.append(far_apart, [Gap(run_id(9), "lost")])
    key, bodies = verify_log(folder / "log.db")
    assert key == writer.verifier_key
    assert bodies[36:] == [*far_apart, b"lost"]


def test_the_page_is_enough_to_verify_a_bundle(folder, tmp_path):
    writer = interleaved_log(folder)
    writer.append([], [Gap(run_id(4), "lost")])
    write_bundle(folder, run_id(4), tmp_path / "run")
    found = verify_bundle((tmp_path / "run").read_bytes())
    assert found == (writer.verifier_key, [*whole_run(4, 8), b"lost"])


def test_the_page_is_enough_for_erasures_and_rotations(folder, tmp_path):
    interleaved_log(folder)
    rotate(folder)
    erase(folder, [run_id(2)])
    newest = rotate(folder).key
    key, bodies = verify_log(folder / "log.db")
    assert (key, bodies[1:36:4]) == (newest, [None] * 9)
    write_bundle(folder, run_id(4), tmp_path / "run")
    assert verify_bundle((tmp_path / "run").read_bytes()) == (newest, whole_run(4, 8))


def test_the_page_is_enough_for_an_erasure_that_a_sibling_records(folder, config):
    interleaved_log(folder)
    next(config.rglob("*.pem")).unlink()
    erase(folder, [run_id(2)])
    _, in_sibling = verify_log(folder / "log-2.db")
    assert verify_log(folder / "log.db", in_sibling)[1][1:36:4] == [None] * 9
    with pytest.raises(ValueError, match="completeness"):
        verify_log(folder / "log.db")


def test_the_page_is_enough_to_read_a_journal(folder):
    writer = interleaved_log(folder)
    records = [
        JournalRecord(1, bytes([7] * 16), node(7, 1)),
        JournalRecord(3, bytes([8] * 16), b""),
    ]
    journal = writer.new_journal(timeout=1)
    for record in records:
        journal.append(record)
    private = writer.open().key.private_bytes_raw()
    assert read_journal(journal.path.read_bytes(), private) == records


def test_the_independent_verifier_rejects_a_cut_log(folder):
    interleaved_log(folder)
    sql(folder, "DELETE FROM entries WHERE number = 35")
    with pytest.raises(ValueError, match="tree"):
        verify_log(folder / "log.db")
