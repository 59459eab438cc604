"""The runs of child processes are loaded, exported, kept and verified with their parent."""

import json
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

import playhead
import playhead_semconv as semconv
from playhead.analysis import audit
from playhead.runtime.sources import span_files
from playhead_exporter import log as signed_log
from playhead_exporter import otlp
from playhead_exporter.log import Log, TamperedError
from playhead_exporter.log.writer import Writer
from tests.exporter.log.forging import repack, unpacked
from tests.exporter.log.making import new_pem
from tests.support.commands import command

SECOND = 10**9
FORMATS = ["bundle", "otlp-json", "otlp-proto"]

echo = playhead.tool(lambda text: text, name="echo")


@playhead.agent
def agent(text):
    return echo(text)


def add(text, at, *, of=None, log=".playhead", key=None, ended=True, stated=None):
    """Put a run in a log, `at` seconds into a day. `of` is the run whose child recorded it."""
    playhead.init("draft")
    agent(text)
    run = playhead.load("last")
    facts = {semconv.RUN_LINK: of, semconv.RUN_STARTED_BY: f"{1:016x}/job#1"} if of else {}
    facts |= {semconv.RUN_HAS_CHILDREN: True} if ended else {}
    facts = {name: value for name, value in (facts | (stated or {})).items() if value is not None}
    bodies, start = [], (1_800_000_000 + at) * SECOND
    for span in map(otlp.decode_span, Log.open("draft").read(run.id).bodies):
        attributes = dict(span.attributes)
        if semconv.NODE_PARENT not in attributes:
            attributes |= facts
            if not ended:
                attributes.pop(semconv.RUN_STATUS, None)
        moved = replace(span, attributes=attributes, start_ns=start, end_ns=start + SECOND)
        bodies.append(otlp.encode_data(moved))
    Writer(Path(log), key).append(bodies)
    playhead.init(".playhead")
    return run.id


def linked(ref, **where):
    return [run.output for run in playhead.load(ref, **where).linked]


@pytest.fixture
def parent():
    """Its linked runs are `first`, `grandchild` and `second`, in that order."""
    parent = add("parent", 0)
    add("second", 3, of=parent)
    add("grandchild", 2, of=add("first", 1, of=parent))
    thread = add("thread", 1, of=parent, stated={semconv.RUN_STARTED_BY: None})
    add("the thread's child", 2, of=thread)
    add("another's child", 1, of=add("another", -1))
    return parent


FAMILY = ["first", "grandchild", "second"]


def test_a_run_comes_with_the_runs_of_its_children_and_theirs(parent):
    recording = playhead.load("last")
    assert (recording.id, linked(parent)) == (parent, FAMILY)
    assert {(x.signer, x.trusted, x.linked) for x in recording.linked} == {
        (recording.signer, True, ())
    }
    assert linked(recording.linked[0].id) == ["grandchild"]


def test_only_a_run_that_had_children_or_broke_off_is_searched_for_them():
    add("child", 1, of=(childless := add("a", 0, stated={semconv.RUN_HAS_CHILDREN: None})))
    add("child", 1800, of=(killed := add("b", 0, ended=False)))
    assert (linked(childless), linked(killed)) == ([], ["child"])


def test_children_that_outlive_their_parent_are_followed():
    parent = add("parent", 0)
    for at in 50, 100, 150:
        add(at, at, of=parent)
    assert linked(parent) == [50, 100, 150]


def test_linked_runs_of_other_times_are_not_read(parent):
    others = [add("other", at, of="ab" * 16) for at in (-7200, 7200)]
    with closing(sqlite3.connect(".playhead/log.db")) as database, database:
        for other in others:
            database.execute(
                "UPDATE entries SET body = x'00' WHERE run = (SELECT run FROM runs WHERE id = ?)",
                [bytes.fromhex(other)],
            )
            database.commit()
            with pytest.raises(TamperedError):
                playhead.load(other)
    assert linked(parent) == FAMILY


def test_in_a_folder_of_logs_each_run_keeps_its_signer_and_trust():
    parent = add("parent", 0, log="fleet/a")
    add("child", 1, of=parent, log="fleet/b", key=new_pem())
    recording = playhead.load(parent, log="fleet")
    (child,) = recording.linked
    assert (recording.trusted, child.trusted) == (True, False)
    assert child.signer not in (None, recording.signer)
    with pytest.raises(playhead.PlayheadError, match="a bundle has one signer"):
        command("export", parent, "--log", "fleet", "-o", "run")
    command("export", parent, "--log", "fleet", "-o", "run", "--format", "otlp-json")
    assert linked("run") == ["child"]


def test_a_bundle_does_not_vouch_for_an_unsigned_child():
    parent = add("parent", 0)
    child = add("child", 1, of=parent, log="other")
    command("export", child, "--log", "other", "-o", "spans", "--format", "otlp-json")
    assert [run.signer for run in playhead.load(parent, log=[".playhead", "spans"]).linked] == [
        None
    ]
    with pytest.raises(playhead.PlayheadError, match="no bundle can vouch"):
        command("export", parent, "--log", ".playhead", "--log", "spans", "-o", "run")


def test_nothing_is_added_to_a_bundle_from_elsewhere():
    command("export", parent := add("parent", 0), "-o", "run")
    add("child", 1, of=parent, log="other")
    assert linked(parent, log=["run", "other"]) == []


@pytest.mark.parametrize("format", FORMATS)
def test_an_exported_file_carries_them_and_counts_as_one_run(parent, format):
    assert "and 3 linked runs" in command("export", parent, "-o", "run", "--format", format)[1]
    original, loaded = playhead.load(parent), playhead.load("run")
    assert (loaded.id, loaded.digest) == (parent, original.digest)
    assert [(x.id, x.digest) for x in loaded.linked] == [(x.id, x.digest) for x in original.linked]
    assert {run.trusted for run in loaded.linked} == {format == "bundle"}
    assert linked("last", log="run") == linked(parent[:8], log="run") == FAMILY
    assert len(json.loads(command("runs", "--log", "run", "--json")[1])) == 4
    child = original.linked[0].id
    assert linked(child, log="run") == ["grandchild"]

    command("export", "run", "-o", "copy", "--format", format)
    assert linked("copy") == FAMILY
    command("export", child, "-o", "part", "--format", format)
    assert playhead.load("part").id == playhead.load("last", log="part").id == child


def test_a_linked_run_of_a_bundle_is_not_exported_as_the_whole(parent):
    command("export", parent, "-o", "run")
    child = playhead.load(parent).linked[0].id
    for arguments in ("export", child, "-o", "part"), ("keep", child, "part"):
        with pytest.raises(playhead.PlayheadError, match="signed as a whole"):
            command(*arguments, "--log", "run")


def test_a_span_file_too_large_to_hold_gives_them_too(parent, monkeypatch):
    command("export", parent, "-o", "run", "--format", "otlp-json")
    monkeypatch.setattr(span_files, "_MAX_CACHED_CHARACTERS", 0)
    assert linked("run") == FAMILY


def test_verify_checks_every_run_of_a_bundle(parent):
    command("export", parent, "-o", "run")
    status, said = command("verify", "run")
    assert (status, ", 4 runs" in said) == (0, True)
    assert len(json.loads(command("verify", "run", "--links", "--json")[1])["links"]) == 4
    data = unpacked("run")
    for word in "parent", *FAMILY:
        repack("run", data.replace(f'"{word}"'.encode(), f'"{word.upper()}"'.encode()))
        assert command("verify", "run")[0] == 1


@pytest.mark.parametrize("target", ["run", ".playhead"])
def test_verify_replays_a_run_with_its_linked_runs(parent, target):
    def execute(recording):
        return audit.Execution(recording.id, "equal", str([x.output for x in recording.linked]))

    command("export", parent, "-o", "run")
    trust, report = signed_log.trust_for((), Path.cwd(), None), signed_log.verify(target)
    found = audit.audit(report, [Path(target)], [parent], trust=trust, links=False, execute=execute)
    assert [(each.run_id, each.detail) for each in found.executions] == [(parent, str(FAMILY))]


@pytest.mark.parametrize("source", [".playhead", "spans"])
def test_keep_carries_them_and_warns_of_their_personal_data(source):
    parent = add("parent", 0)
    add("ann@example.org", 1, of=parent)
    command("export", parent, "-o", "spans", "--format", "otlp-json")
    keep = "keep", parent, "case", "--log", source, "--force"
    status, said = command(*keep, "--as-is", "--", "python", "app.py")
    assert (status, "holds personal data: email" in said) == (0, True)
    assert linked("tests/recordings/case.playhead") == ["ann@example.org"]

    command(*keep, "--", "python", "app.py")
    assert [name[:15] for name in linked("tests/recordings/case.playhead")] == ["redacted-email-"]
