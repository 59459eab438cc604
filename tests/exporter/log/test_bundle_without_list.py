"""Bundles that a reader made, without the log's private key."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import playhead_semconv as semconv
from playhead_exporter.errors import PlayheadError
from playhead_exporter.log import Gap, Log, read_bundle, rotate, verify, write_bundle
from playhead_exporter.log.writer import Writer
from tests.exporter.log.forging import Parts
from tests.exporter.log.independent_verifier import verify_bundle
from tests.exporter.log.making import child_of, node, root, run_id, whole_run
from tests.exporter.log.test_linked_bundle import FILE, assert_flips_refused, assert_refused, export

LATE = {semconv.NODE_LATE: True}
UNFINISHED = {
    "root has not ended": whole_run(6)[:-1],
    "has 2 of the 3 nodes": [node(6, 1), root(6, 3)],
    "nodes has not ended": [node(6, 1, state="open"), root(6, 2)],
}


@pytest.fixture
def writer(folder):
    """Run 1 has the children 2 and 4, and 2 has the child 3. Run 5 is no relation."""
    family = {1: {}, 2: child_of(1), 3: child_of(2), 4: child_of(1), 5: {}}
    runs = [whole_run(run, extra=extra) for run, extra in family.items()]
    writer = Writer(folder)
    writer.append([body for bodies in zip(*runs, strict=True) for body in bodies])
    return writer


@pytest.fixture
def as_reader(writer, folder, config):
    def export_as_reader(*runs):
        shutil.rmtree(config, ignore_errors=True)
        return export(Log.open(folder), *runs)

    return export_as_reader


def claims(key):
    report = verify(FILE, [key])
    assert (report.intact, report.trusted) == (True, True)
    return " ".join(report.proven), " ".join(report.not_proven)


def test_it_verifies_under_the_logs_key_and_holds_the_logs_runs(as_reader, folder):
    rotate(folder)
    as_reader(1, 4, 2, 3)

    first, *linked = (Log.open(folder).read(run_id(run)) for run in (1, 2, 3, 4))
    assert FILE.read_bytes().startswith(b"playhead bundle v3\n")
    assert read_bundle(FILE) == replace(first, linked=tuple(linked))
    bodies = [body for run in (first, *linked) for body in run.bodies]
    assert verify_bundle(FILE.read_bytes()) == (first.signer, bodies)
    proven, not_proven = claims(first.signer)
    assert "counted at its end (4)" in proven
    assert "listed" not in proven
    assert all(words in not_proven for words in ("late result", "a gap", "no linked run"))


def test_no_byte_can_change_unnoticed(as_reader):
    as_reader(1, 2)
    assert_flips_refused(every=13)


@pytest.mark.parametrize(
    "order", [[0, 1, 2, 3], [1, 2, 3, 4], [0, 1, 3, 4], [0, 2, 1, 3, 4], [0, 1, 1, 2, 3, 4], [0]]
)
def test_no_entry_can_be_dropped_moved_or_doubled(as_reader, order):
    parts = as_reader(1)
    replace(parts, entries=[parts.entries[place] for place in order]).write(FILE)
    assert_refused()


def test_no_other_run_or_entry_can_be_added_and_no_run_moved(as_reader):
    other, parts = as_reader(5), as_reader(1, 2, 3, 4)
    for forged in (
        replace(parts, entries=[*parts.entries, other.entries[-1]]),
        replace(parts, linked=[*parts.linked, other]),
        replace(parts, linked=parts.linked[::-1]),
        replace(parts, linked=parts.linked[1:]),
    ):
        forged.write(FILE)
        assert_refused()


def test_stripping_the_list_gains_no_claim(writer, folder):
    writer.append([], [Gap(run_id(1), "lost after the end")])
    parts = export(Log.open(folder), 1, 2, 3, 4)
    assert "all that the run had" in claims(writer.verifier_key)[0]

    Parts(parts.texts[:2], parts.run_id, parts.entries[:-1]).write(FILE)

    proven, not_proven = claims(writer.verifier_key)
    assert "all that the run had" not in proven
    assert "a gap" in not_proven
    assert "no linked run" in not_proven


@pytest.mark.parametrize("lack", UNFINISHED)
def test_an_unfinished_run_needs_the_key(writer, folder, as_reader, lack):
    writer.append(UNFINISHED[lack])
    parts = export(Log.open(folder), 6)
    replace(parts, texts=parts.texts[:2]).write(FILE)
    assert_refused(lack)
    FILE.unlink()

    with pytest.raises(PlayheadError, match=f"not finished: .*{lack}.*private key"):
        as_reader(6)
    assert not FILE.exists()


def test_a_late_node_and_a_child_that_was_killed_do_not_stand_in_the_way(writer, as_reader):
    writer.append([node(6, 1, state="open", extra=LATE), root(6, 2), node(6, 1, extra=LATE)])
    writer.append([node(7, 0, state="open", extra=child_of(6))])
    as_reader(6, 7)

    assert "incomplete (1)" in claims(writer.verifier_key)[1]
    assert len(verify_bundle(FILE.read_bytes())[1]) == 4


def test_a_setting_that_names_the_writers_key_is_no_obstacle(writer, folder, config):
    assert write_bundle(folder, run_id(5), FILE)
    shutil.rmtree(config)
    assert not write_bundle(folder, run_id(5), FILE, signing_key=Path("absent.pem"))
    claims(writer.verifier_key)
