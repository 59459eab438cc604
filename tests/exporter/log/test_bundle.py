import shutil

import pytest

from playhead_exporter.errors import PlayheadError
from playhead_exporter.log import (
    Gap,
    Log,
    TamperedError,
    is_bundle,
    read_bundle,
    verify,
    write_bundle,
)
from playhead_exporter.log.writer import Writer
from tests.exporter.log.forging import repack, unpacked
from tests.exporter.log.making import failed_steps, interleaved_log, node, run_id

FIRST_LINE = b"playhead bundle v1\n"


@pytest.fixture
def bundle(folder, tmp_path):
    interleaved_log(folder).append([], [Gap(run_id(2), "lost")])
    write_bundle(Log.open(folder), run_id(2), tmp_path / "run.txt")
    return tmp_path / "run.txt"


def counts_at(data):
    return data.index(bytes.fromhex(run_id(2))) + 16


def test_a_bundle_verifies_alone_and_shows_no_other_run(bundle, folder, config):
    run = Log.open(folder).read(run_id(2))
    shutil.rmtree(folder)
    shutil.rmtree(config)
    assert read_bundle(bundle) == run
    report = verify(bundle, [run.signer])
    assert (report.kind, report.entries, report.intact, report.trusted) == (
        "bundle",
        10,
        True,
        True,
    )
    assert not verify(bundle).trusted
    assert bytes.fromhex(run_id(1)) not in unpacked(bundle)


def test_a_bundle_is_known_by_its_content(bundle, folder, tmp_path):
    assert is_bundle(bundle)
    assert not any(map(is_bundle, (folder, folder / "log.db", tmp_path / "absent", "a\0b")))
    with pytest.raises(PlayheadError, match="not a Playhead bundle"):
        verify(folder / ".gitignore")


def test_no_byte_can_change_unnoticed(bundle):
    data = unpacked(bundle)
    for offset in [*range(900), *range(900, len(data), 23)]:
        data[offset] ^= 1
        repack(bundle, data)
        data[offset] ^= 1
        with pytest.raises(PlayheadError):
            read_bundle(bundle)


def test_an_edited_body_is_a_failed_step_that_names_its_entry(bundle):
    repack(bundle, unpacked(bundle).replace(b"node3", b"nodeX"))
    report = verify(bundle)
    assert (failed_steps(report), report.first_bad_entry) == ({"chain"}, 13)
    with pytest.raises(TamperedError, match="entry 13"):
        read_bundle(bundle)


def test_dropping_the_last_entry_breaks_the_signed_list(bundle):
    data = unpacked(bundle)
    at = counts_at(data)
    size = int.from_bytes(data[at + 4 : at + 12]) - len("lost")
    data[at : at + 12] = (9).to_bytes(4) + size.to_bytes(8)
    repack(bundle, data[: data.rindex((36).to_bytes(8) + b"\1\2")])
    assert failed_steps(verify(bundle)) == {"index"}


def test_a_cut_off_bundle_says_so(bundle):
    data = bundle.read_bytes()
    for length in (0, 5, 18, 19, 25, len(data) // 2, len(data) - 1):
        bundle.write_bytes(data[:length])
        for read in (read_bundle, verify):
            with pytest.raises(PlayheadError, match="is cut off"):
                read(bundle)


def test_a_bundle_past_the_limits_or_from_a_later_version_is_refused(bundle):
    data = unpacked(bundle)
    data[counts_at(data) + 4] = 1
    repack(bundle, data)
    with pytest.raises(PlayheadError, match="at most 4 GiB"):
        read_bundle(bundle)
    bundle.write_bytes(b"playhead bundle v5\n")
    with pytest.raises(PlayheadError, match="Upgrade"):
        read_bundle(bundle)


def test_a_failed_export_says_why_and_keeps_the_earlier_file(bundle, folder, config):
    before = bundle.read_bytes()
    with pytest.raises(PlayheadError, match="Cannot write"):
        write_bundle(folder, run_id(1), bundle / "below")
    with pytest.raises(PlayheadError, match="the log itself"):
        write_bundle(folder, run_id(1), folder / "log.db")
    Writer(folder).append([node(7, 0, state="open")])
    shutil.rmtree(config)
    with pytest.raises(PlayheadError, match="private key"):
        write_bundle(folder, run_id(7), bundle)
    assert bundle.read_bytes() == before


def test_a_bundle_of_a_recovered_run_says_that_its_journal_may_have_been_cut(folder):
    Writer(folder).append([node(1, 0, state="open"), node(1, 1)], origin="recovered")
    write_bundle(folder, run_id(1), "run.playhead")
    for target in (folder, "run.playhead"):
        assert any("recovered entries (2)" in each for each in verify(target).not_proven)
