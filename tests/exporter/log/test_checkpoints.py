import logging
import shutil
from pathlib import Path

import pytest

from playhead_exporter.errors import PlayheadError
from playhead_exporter.log import Log, rotate, verify, write_bundle
from playhead_exporter.log.writer import Writer
from tests.exporter.log.making import failed_steps, interleaved_log, run_id, whole_run


def printed(folder):
    return "".join(head.checkpoint for head in Log.open(folder).heads())


def keep(folder, name):
    Path(name).parent.mkdir(exist_ok=True, parents=True)
    Path(name).write_text(printed(folder))
    return name


def test_a_folder_of_checkpoints_covers_as_much_as_its_newest(folder):
    writer = Writer(folder)
    keep(folder, "kept/empty")
    writer.append(whole_run(1))
    keep(folder, "kept/2026/first")
    rotate(folder)
    writer.append(whole_run(2))
    keep(folder, "kept/second")
    writer.append(whole_run(3))
    Path("kept/README.md").write_text("Do not edit.")
    report = verify(folder, checkpoints=["kept"])
    assert (report.intact, report.covered, report.entries) == (True, 11, 16)
    assert "3 kept elsewhere" in report.steps[-1].detail
    assert "none covers (5)" in " ".join(report.not_proven)
    assert verify(folder).covered is None


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.strip().encode(),
        lambda text: f"\n{text}\n\n{text}".replace("\n", " \n  ").encode(),
    ],
)
def test_a_checkpoint_is_read_however_it_was_saved(folder, saved):
    interleaved_log(folder)
    Path("kept").write_bytes(saved(printed(folder)))
    assert verify(folder, checkpoints=["kept"]).covered == 36


@pytest.mark.parametrize("damage", [lambda text: "", lambda text: text[:60], str.upper])
def test_what_is_no_checkpoint_is_never_taken_for_agreement(folder, damage):
    interleaved_log(folder)
    keep(folder, "kept/good")
    Path("kept/bad.checkpoint").write_text(damage(printed(folder)).replace("—", "-"))
    Path("empty").mkdir()
    for path in "kept", "kept/bad.checkpoint", "empty", "missing":
        with pytest.raises(PlayheadError, match="playhead checkpoint >"):
            verify(folder, checkpoints=[path])


def test_a_checkpoint_with_a_false_signature_fails(folder):
    interleaved_log(folder)
    note = printed(folder)
    Path("kept").write_text(note[:-20] + note[-20:-10].swapcase() + note[-10:])
    report = verify(folder, checkpoints=["kept"])
    assert (failed_steps(report), report.covered) == ({"checkpoint"}, 0)


def test_a_sibling_that_was_removed_is_missed(folder, config):
    interleaved_log(folder)
    shutil.move(config, "elsewhere")
    Writer(folder).append(whole_run(5))
    assert verify(folder, checkpoints=[keep(folder, "kept")]).covered == 41
    (folder / "log-2.db").unlink()
    assert failed_steps(verify(folder, checkpoints=["kept"])) == {"checkpoint"}


def test_a_bundle_is_compared_where_its_proofs_reach_and_refused_where_not(folder):
    writer = Writer(folder)
    shutil.copytree(folder, "rewritten")
    for run in range(1, 8):
        Writer(Path("rewritten")).append(whole_run(run))
        writer.append(whole_run(run))
        keep(folder, f"kept/{run}")
        if run == 6:
            write_bundle(folder, run_id(3), "run")
            write_bundle("rewritten", run_id(3), "other")
    for kept, covered in ("kept/2", 0), ("kept/3", 5), ("kept/6", 5), ("kept", 5):
        report = verify("run", checkpoints=[kept])
        assert (report.intact, report.covered) == (True, covered)
        assert failed_steps(verify("other", checkpoints=[kept])) == {"checkpoint"}
    assert "more could not be compared" in report.steps[-1].detail
    for kept in ["kept/5"], ["kept/7"], ["kept/2", "kept/7"]:
        with pytest.raises(PlayheadError, match="verify the log itself"):
            verify("run", checkpoints=kept)
    assert not verify("other", checkpoints=["kept/2", "kept/7"]).intact
    interleaved_log(Path("unrelated"))
    assert not verify("run", checkpoints=[keep("unrelated", "strange")]).intact


def test_a_writer_keeps_checkpoints_and_replaces_none(folder, tmp_path):
    Writer(folder)
    shutil.copytree(folder, "copy")
    for log in folder, Path("copy"):
        writer = Writer(log, checkpoints=tmp_path / "kept")
        for run in 1, 2, 3:
            writer.append(whole_run(run))
        assert writer.keep_checkpoint()
        report = verify(log, checkpoints=["kept"])
        assert report.covered == (15 if log == folder else 0)


def test_a_folder_that_fails_stops_no_commit(folder, tmp_path, caplog):
    writer = Writer(folder, checkpoints=(kept := tmp_path / "kept"))
    kept.rmdir()
    kept.touch()
    with caplog.at_level(logging.WARNING, "playhead"):
        writer.append(whole_run(1))
        assert not writer.keep_checkpoint()
    assert (caplog.text.count("was not kept"), verify(folder).entries) == (1, 5)
    with pytest.raises(PlayheadError, match="it is a file"):
        Writer(folder, checkpoints=kept)
    kept.unlink()
    assert writer.keep_checkpoint()
