import logging
import os
import stat
from pathlib import Path

import pytest

from playhead_exporter.errors import PlayheadError
from playhead_exporter.log import Log, TamperedError, read_bundle, rotate, verify, write_bundle
from playhead_exporter.log.writer import Writer
from tests.exporter.log.forging import Parts
from tests.exporter.log.making import interleaved_log, new_pem, run_id, sql, whole_run


def mode(path):
    return stat.S_IMODE(os.stat(path).st_mode)


def test_bundles_from_before_and_after_verify_with_the_first_key(folder, config):
    first = interleaved_log(folder).verifier_key
    write_bundle(folder, run_id(1), "before")
    second, third = rotate(folder).key, rotate(folder).key
    write_bundle(folder, run_id(1), "after")
    for target in "before", "after", folder:
        report = verify(target, [first])
        assert (report.intact, report.trusted) == (True, True)
    assert (report.signers, report.retired_keys) == ((third,), (first, second))
    assert read_bundle("after").bodies == read_bundle("before").bodies
    assert not verify("before", [third]).trusted
    for private in config.rglob("*.pem"):
        private.unlink()
    assert verify("before").trusted


@pytest.mark.parametrize(
    ("listed", "revoked", "trusted"),
    [(0, 0, False), (0, 1, False), (0, 2, False), (1, 0, True), (2, 1, True), (2, 2, False)],
)
def test_trust_passes_neither_to_nor_through_a_revoked_key(folder, listed, revoked, trusted):
    keys = [interleaved_log(folder).verifier_key, rotate(folder).key, rotate(folder).key]
    write_bundle(folder, run_id(1), "run")
    Path("playhead.keys").write_text(f"revoked {keys[revoked]}")
    for target in folder, "run":
        report = verify(target, [keys[listed]])
        assert (report.trusted, report.revoked_keys) == (trusted, (keys[revoked],))
        assert ("revoked key" in " ".join(report.not_proven)) == trusted


def test_a_rotation_cannot_be_dropped_from_a_bundle_or_borrowed_by_another(folder):
    first = interleaved_log(folder).verifier_key
    rotate(folder)
    write_bundle(folder, run_id(1), "run")
    parts = Parts.read("run")
    forged = Parts.signed(run_id(1), whole_run(1))
    forged.entries.insert(0, parts.entries.pop(0))
    for each in parts, forged:
        report = verify(each.write("changed"), [first])
        assert (report.intact, report.trusted) == (False, False)


def test_a_running_writer_takes_up_the_new_key(folder):
    writer = Writer(folder)
    writer.append(whole_run(1)[:2])
    new = rotate(folder).key
    writer.append(whole_run(1)[2:])
    assert (writer.verifier_key, verify(folder).signers) == (new, (new,))
    assert list(Log.open(folder).read(run_id(1)).bodies) == whole_run(1)


def test_a_writer_with_a_key_file_follows_when_that_file_is_replaced(folder):
    Path("key.pem").write_text(new_pem())
    writer = Writer(folder, "key.pem")
    new = rotate(folder, signing_key="key.pem", to="new.pem").key
    assert mode("new.pem") == 0o600
    os.replace("new.pem", "key.pem")
    writer.append(whole_run(1))
    assert verify(folder, [new]).signers == (new,)


def test_a_writer_without_the_new_key_loses_nothing_and_a_new_one_is_told(folder, caplog):
    writer = Writer(folder, old := new_pem())
    rotate(folder, signing_key=old, to=new_pem())
    with pytest.raises(PlayheadError, match="present key"):
        Writer(folder, old)
    with caplog.at_level(logging.WARNING, "playhead"):
        writer.append(whole_run(1))
    assert "Restart it with the new key" in caplog.text
    assert list(Log.open(folder).read(run_id(1)).bodies) == whole_run(1)
    assert verify(folder, [writer.verifier_key]).trusted


def test_a_setting_that_still_names_the_old_key_leads_to_an_automatic_successor(folder):
    Writer(folder, old := new_pem())
    new = rotate(folder, signing_key=old).key
    assert Writer(folder, old).verifier_key == new


def test_only_the_holder_of_an_unchanged_log_rotates_and_only_to_a_new_key(folder):
    interleaved_log(folder, key := new_pem())
    with pytest.raises(PlayheadError, match="present key"):
        rotate(folder)
    with pytest.raises(PlayheadError, match="has had that key"):
        rotate(folder, signing_key=key, to=key)
    sql(folder, "DELETE FROM entries WHERE number = 35")
    with pytest.raises(TamperedError):
        rotate(folder, signing_key=key)


def test_keys_and_log_are_their_owners_alone_unless_the_folder_is_for_a_group(folder, config):
    before = os.umask(0)
    try:
        interleaved_log(folder)
        rotate(folder)
        (shared := Path("shared")).mkdir()
        shared.chmod(0o2750)
        Writer(shared)
    finally:
        os.umask(before)
    keys = config / "playhead" / "keys"
    assert {mode(folder), mode(keys)} == {0o700}
    assert set(map(mode, [*keys.iterdir(), *folder.glob("log*")])) == {0o600}
    assert set(map(mode, shared.glob("log*"))) == {0o640}


def test_a_key_file_that_gives_no_key_is_named(folder):
    interleaved_log(folder)
    Path("empty").touch()
    with pytest.raises(PlayheadError, match="empty holds no key"):
        verify(folder, ["empty"])
    with pytest.raises(PlayheadError, match="Cannot read the new key"):
        rotate(folder, to=".")
