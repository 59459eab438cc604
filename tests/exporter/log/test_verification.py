import json
import shutil
from dataclasses import asdict

import pytest

from playhead_exporter.errors import PlayheadError
from playhead_exporter.log import Log, TamperedError, verify
from playhead_exporter.log.storage import append
from playhead_exporter.log.writer import Writer
from tests.exporter.log.making import failed_steps, interleaved_log, new_pem, node, run_id, sql


def flip(folder, column, number, offset):
    ((value,),) = sql(folder, f"SELECT {column} FROM entries WHERE number = ?", number)
    changed = bytearray(value)
    changed[offset] ^= 3
    sql(folder, f"UPDATE entries SET {column} = ? WHERE number = ?", bytes(changed), number)


def test_an_untouched_log_passes_every_step(folder):
    key = interleaved_log(folder).verifier_key
    report = verify(folder)
    names = [step.name for step in report.steps]
    assert names == ["chain", "tree", "signatures", "index", "completeness"]
    assert (report.intact, report.trusted, report.signers) == (True, True, (key,))
    assert (report.entries, report.runs, report.first_bad_entry) == (36, 4, None)
    assert "a trusted key" in json.dumps(asdict(report)["proven"])
    assert any("rewrite" in claim for claim in report.not_proven)


def test_a_strangers_log_is_intact_but_not_trusted(folder):
    key = interleaved_log(folder, new_pem()).verifier_key
    (folder / "playhead.keys").write_text(key)
    report = verify(folder)
    assert (report.intact, report.trusted) == (True, False)
    assert report.not_proven[0].startswith("Who signed")
    assert verify(folder, [key]).trusted
    assert verify(folder, [folder / "playhead.keys"]).trusted


def test_with_keys_given_the_users_own_do_not_count(folder, tmp_path):
    interleaved_log(folder)
    assert not verify(folder, [Writer(tmp_path / "other").verifier_key]).trusted
    with pytest.raises(PlayheadError, match="neither a file nor a verifier key"):
        verify(folder, ["nonsense"])


@pytest.mark.parametrize(
    ("column", "offset"), [("body", -3), ("bases", 0), *(("leaf", at) for at in (0, 2, 9, 30, 40))]
)
@pytest.mark.parametrize("number", [5, 15, 16, 34])
def test_a_changed_entry_is_named_and_cannot_be_read(folder, column, offset, number):
    interleaved_log(folder)
    flip(folder, column, number, offset)
    report = verify(folder)
    assert (report.intact, report.proven, report.first_bad_entry) == (False, (), number)
    assert report.runs_affected == (run_id(number % 4 + 1),)
    with pytest.raises(TamperedError, match="playhead verify"):
        Log.open(folder).read(run_id(number % 4 + 1))


@pytest.mark.parametrize(
    ("edit", "step"),
    [
        ("DELETE FROM entries WHERE number = 7", "chain"),
        ("DELETE FROM entries WHERE number = 35", "tree"),
        ("DELETE FROM entries", "tree"),
        ("UPDATE entries SET number = 99 WHERE number = 3", "chain"),
        ("UPDATE entries SET number = -1 WHERE number = 0", "chain"),
        ("UPDATE entries SET leaf = 'text' WHERE number = 3", "chain"),
        ("UPDATE entries SET body = NULL WHERE number = 3", "completeness"),
        ("UPDATE entries SET run = NULL WHERE number = 35", "index"),
        ("UPDATE entries SET run = 1 WHERE number = 35", "index"),
        ("INSERT INTO entries SELECT 36, leaf, run, bases, body FROM entries LIMIT 1", "tree"),
        ("UPDATE tree SET hash = zeroblob(32)", "tree"),
        ("DELETE FROM tree", "tree"),
        ("INSERT INTO tree VALUES (1, zeroblob(32))", "tree"),
        ("DELETE FROM head", "signatures"),
        ("INSERT INTO head SELECT * FROM head", "signatures"),
        ("UPDATE head SET checkpoint = 'x' || checkpoint", "signatures"),
        ("DELETE FROM runs WHERE run = 2", "index"),
        ("UPDATE runs SET id = zeroblob(16) WHERE run = 2", "index"),
        ("UPDATE runs SET seed = zeroblob(32) WHERE run = 2", "chain"),
        ("UPDATE runs SET status = 'error'", "index"),
        ("UPDATE runs SET root_digest = 'v1:0'", "index"),
        ("UPDATE runs SET started_ns = 'soon'", "index"),
        ("DELETE FROM nodes WHERE run = 2", "index"),
        ("INSERT INTO nodes VALUES (9, x'00')", "index"),
        ("DROP TABLE nodes", "index"),
    ],
)
def test_an_edit_to_any_table_fails_its_step(folder, edit, step):
    interleaved_log(folder)
    sql(folder, edit)
    report = verify(folder)
    assert step in failed_steps(report)
    assert not report.intact


def test_a_log_cannot_borrow_the_name_of_a_trusted_key(folder, tmp_path):
    interleaved_log(folder, new_pem())
    sql(folder, "UPDATE head SET key = ?", Writer(tmp_path / "mine").verifier_key)
    report = verify(folder)
    assert (report.trusted, report.signers, failed_steps(report)) == (False, (), {"signatures"})
    with pytest.raises(TamperedError, match="no signature"):
        Log.open(folder).read(run_id(1))


def test_a_received_run_cannot_be_passed_off_as_recorded(folder):
    Writer(folder).append([node(1, 0)], origin="received")
    flip(folder, "leaf", 0, 2)
    with pytest.raises(TamperedError, match="not in the signed tree"):
        Log.open(folder).read(run_id(1))


def test_a_flipped_byte_in_the_file_is_caught_or_changes_nothing(folder, tmp_path):
    def everything(path):
        log = Log.open(path)
        return [(run, log.read(run.id)) for run in log.runs()]

    interleaved_log(folder)
    expected, data = everything(folder), (folder / "log.db").read_bytes()
    copy = shutil.copytree(folder, tmp_path / "copy")
    for offset in [at for at, byte in enumerate(data) if byte][::37]:
        (copy / "log.db").write_bytes(
            data[:offset] + bytes([data[offset] ^ 1]) + data[offset + 1 :]
        )
        try:
            intact = verify(copy).intact
        except PlayheadError:
            continue
        assert not intact or everything(copy) == expected


def test_a_signed_entry_of_a_later_format_asks_for_an_upgrade(folder, monkeypatch):
    monkeypatch.setattr(append, "FORMAT_VERSION", 2)
    interleaved_log(folder)
    with pytest.raises(PlayheadError, match="Upgrade"):
        verify(folder)
    with pytest.raises(PlayheadError, match="Upgrade"):
        Log.open(folder).read(run_id(1))
