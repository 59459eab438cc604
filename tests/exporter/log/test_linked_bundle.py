"""Bundles that hold a run and the runs of its child processes."""

from dataclasses import replace
from pathlib import Path

import pytest

import playhead_semconv as semconv
from playhead_exporter.errors import PlayheadError
from playhead_exporter.log import Log, read_bundle, rotate, verify, write_bundle
from playhead_exporter.log.writer import Writer
from tests.exporter.log.forging import STRANGERS_KEY, Parts, repack, unpacked
from tests.exporter.log.independent_verifier import verify_bundle
from tests.exporter.log.making import child_of, failed_steps, new_pem, node, run_id, whole_run

FILE = Path("family.playhead")
FAMILY = {1: {}, 2: child_of(1), 3: child_of(2), 4: child_of(1)}


def export(log, first, *linked, to=FILE):
    write_bundle(log, run_id(first), to, linked=[(log, run_id(run)) for run in linked])
    return Parts.read(to)


@pytest.fixture
def log(folder):
    """Run 1 has the children 2 and 4, and 2 has the child 3. Run 5 is no relation."""
    runs = [whole_run(run, 2, extra=extra) for run, extra in (*FAMILY.items(), (5, {}))]
    Writer(folder).append([body for run in runs for body in run])
    return Log.open(folder)


@pytest.fixture
def parts(log):
    return export(log, 1, 2, 3, 4)


def assert_flips_refused(every):
    data = unpacked(FILE)
    for offset in range(0, len(data), every):
        data[offset] ^= 1
        repack(FILE, data)
        data[offset] ^= 1
        with pytest.raises(PlayheadError):
            read_bundle(FILE)


def assert_refused(words=None):
    with pytest.raises(PlayheadError, match=words):
        read_bundle(FILE)
    try:
        assert not verify(FILE).intact
    except PlayheadError:
        pass
    with pytest.raises(Exception):  # noqa: B017, PT011
        verify_bundle(FILE.read_bytes())


def test_a_bundle_holds_each_run_and_says_how_many(log, parts):
    first, *linked = (log.read(run_id(run)) for run in FAMILY)
    assert FILE.read_bytes().startswith(b"playhead bundle v2\n")
    assert read_bundle(FILE) == replace(first, linked=tuple(linked))
    report = verify(FILE)
    assert (report.intact, report.trusted, report.runs, report.entries) == (True, True, 4, 12)
    bodies = [body for run in (first, *linked) for body in run.bodies]
    assert verify_bundle(FILE.read_bytes()) == (first.signer, bodies)


def test_a_run_with_no_linked_runs_stays_at_version_1(log):
    export(log, 5)
    assert FILE.read_bytes().startswith(b"playhead bundle v1\n")


def test_no_byte_of_any_run_can_change_unnoticed(parts):
    assert_flips_refused(every=11)


@pytest.mark.parametrize("place", range(4))
def test_an_edited_body_fails_and_names_its_run(parts, place):
    run = [parts, *parts.linked][place]
    run.entries[1].body = run.entries[1].body.replace(b"hello", b"HELLO")
    report = verify(parts.write(FILE))
    assert (failed_steps(report), report.runs_affected) == ({"chain"}, (run.run_id.hex(),))
    assert_refused("not the one that was signed")


@pytest.mark.parametrize("kept", [(), (0,), (0, 1), (1, 2), (2, 1, 0), (0, 1, 2, 2)])
def test_no_run_can_be_dropped_moved_or_repeated(parts, kept):
    replace(parts, linked=[parts.linked[place] for place in kept]).write(FILE)
    assert_refused("signed list|twice")


def test_the_first_run_cannot_be_dropped(log):
    parts = export(log, 1, 2, 3)
    child, grandchild = parts.linked
    replace(child, texts=parts.texts, linked=[grandchild]).write(FILE)
    assert_refused("signed list")


def test_a_run_cannot_lose_its_end(parts):
    whole = unpacked(FILE)
    for length in range(len(whole) - 1, 0, -211):
        repack(FILE, whole[:length])
        assert_refused()
    parts.linked[1].entries.pop()
    parts.write(FILE)
    assert_refused("signed list")


def test_the_version_cannot_be_changed(log):
    for runs, old, new in ((1, 2), b"v2", b"v1"), ((5,), b"v1", b"v2"):
        export(log, *runs)
        FILE.write_bytes(FILE.read_bytes().replace(old, new, 1))
        assert_refused()


def test_a_run_cannot_be_spliced_in(log):
    parts = export(log, 1, 2)
    same_signer = export(log, 4, to="child.playhead")
    stranger = Parts.signed(run_id(6), whole_run(6, extra=child_of(1)))
    for spliced, step in (same_signer, "index"), (stranger, "signatures"):
        assert step in failed_steps(
            verify(replace(parts, linked=[*parts.linked, spliced]).write(FILE))
        )
        assert_refused()


@pytest.mark.parametrize(
    "roots",
    [
        [{}],
        [{semconv.RUN_LINK: run_id(1)}],
        [child_of(9)],
        [child_of(2)],
        [child_of(3), child_of(2)],
    ],
    ids=["no link", "no child", "another's child", "its own child", "a ring"],
)
def test_even_the_signer_cannot_add_a_run_that_is_not_linked(roots):
    linked = [Parts.signed(run_id(n), whole_run(n, extra=x)) for n, x in enumerate(roots, 2)]
    Parts.signed(run_id(1), whole_run(1)).with_linked(linked).write(FILE)
    assert failed_steps(verify(FILE, [STRANGERS_KEY])) == {"completeness"}
    assert_refused("not linked")


def test_the_limits_hold_for_all_the_runs_together(parts):
    for stated in {"count": 1_000_000 - 8}, {"size": (4 << 30) - 100}:
        with pytest.raises(PlayheadError, match="1000000 entries and at most 4 GiB"):
            read_bundle(parts.write(FILE, **stated))


def test_a_stranger_cannot_pass_the_limit_on_expansion_in_small_runs(monkeypatch):
    monkeypatch.setenv("PLAYHEAD_UNTRUSTED_MIB", "2")
    first, *linked = (
        Parts.signed(run_id(run), [node(run, 0, payload="x" * 900_000, extra=child_of(1))])
        for run in range(1, 12)
    )
    assert len(read_bundle(first.with_linked(linked[:1]).write(FILE)).linked) == 1
    with pytest.raises(PlayheadError, match=r"expands to.*not trusted"):
        read_bundle(first.with_linked(linked).write(FILE))
    assert verify(FILE, [STRANGERS_KEY]).intact


def test_the_runs_may_come_from_several_logs_of_one_key():
    key = new_pem()
    Writer(Path("a"), key).append(whole_run(1))
    Writer(Path("b"), key).append(whole_run(2, extra=child_of(1)))
    Writer(Path("c"), new_pem()).append(whole_run(3, extra=child_of(1)))
    a, b, c = map(Log.open, "abc")
    write_bundle(a, run_id(1), FILE, signing_key=key, linked=[(b, run_id(2))])
    for log in a, b:
        Path(f"{log.path.name}.txt").write_text(log.heads()[0].checkpoint)

    report = verify(FILE, checkpoints=["a.txt", "b.txt"], signing_key=key)
    assert (report.intact, report.trusted, report.covered) == (True, True, 10)
    assert verify(FILE, checkpoints=["b.txt"], signing_key=key).covered == 5
    assert len(verify_bundle(FILE.read_bytes())[1]) == 10
    with pytest.raises(PlayheadError, match="a bundle has one signer"):
        write_bundle(a, run_id(1), FILE, signing_key=key, linked=[(c, run_id(3))])


def test_trust_follows_a_rotation(log):
    old = log.heads()[0].key
    new = rotate(log.path).key
    export(log, 1, 2, 3)
    report = verify(FILE, [old])
    assert (report.intact, report.trusted, report.signers) == (True, True, (new,))
    assert "At each key rotation (1)" in " ".join(report.proven)
    assert verify_bundle(FILE.read_bytes())[0] == new
