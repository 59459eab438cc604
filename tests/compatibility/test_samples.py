"""What a released version wrote must always open. Mend the code, never these files."""

import gzip
import json
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import playhead
from playhead_exporter.log import ErasedRunError, Gap, Log, verify
from playhead_exporter.log.writer import Writer
from tests.compatibility.write import sample_key
from tests.exporter.log.independent_verifier import verify_bundle, verify_log
from tests.support.commands import command
from tests.support.disk import snapshot

HERE = Path(__file__).parent
# Each folder, and the number of the key that signs it last.
SAMPLES = {"v1-first": 1, "v1-rotated": 2, "v1-effects": 2, "v2-effects": 2, "v2-tags": 2}


@pytest.fixture(params=SAMPLES)
def sample(request, tmp_path):
    """The log as `.playhead`, beside its other files, with its key trusted."""
    shutil.copytree(HERE / request.param, tmp_path, dirs_exist_ok=True)
    (log := tmp_path / ".playhead").mkdir()
    (log / "log.db").write_bytes(gzip.decompress(Path("log.db.gz").read_bytes()))
    shutil.copy("key.pub", "playhead.keys")
    return SimpleNamespace(
        log=log,
        key=Path("key.pub").read_text().strip(),
        signing_key=sample_key(SAMPLES[request.param]),
        **json.loads(Path("expected.json").read_text()),
    )


@pytest.fixture
def agent(tmp_path, monkeypatch, server):
    monkeypatch.setenv("DESK_MODEL", server.url)
    monkeypatch.syspath_prepend(tmp_path)
    shutil.copy(HERE / "returns_desk.py", tmp_path)
    yield __import__("returns_desk")
    del sys.modules["returns_desk"]


def as_json(*arguments):
    status, output = command(*arguments, "--json")
    assert status == 0, output
    return json.loads(output)


def readable(sample):
    return [run for run in sample.runs.values() if run["status"] != "erased"]


def assert_shown_whole(run, *where):
    shown = as_json("show", *where)
    shown["nodes"] = [{key: node[key] for key in run["nodes"][0]} for node in shown["nodes"]]
    assert {key: shown[key] for key in run} == run


def test_the_present_format_has_a_sample(log):
    playhead.tool(name="ping")(lambda: None)()
    assert any(name.startswith(f"v{playhead.load('last').format}-") for name in SAMPLES)


def test_the_log_and_the_bundle_verify_and_stay_as_they_are(sample):
    before = (sample.log / "log.db").read_bytes()
    report = as_json("verify", "--key", "key.pub")
    assert (report["entries"], report["runs"]) == (sample.entries, len(sample.runs))
    assert as_json("verify", "stream.playhead", "--key", "key.pub")["signers"] == [sample.key]
    assert (sample.log / "log.db").read_bytes() == before


def test_the_format_page_still_describes_them(sample):
    key, bodies = verify_log(sample.log / "log.db")
    assert (key, len(bodies)) == (sample.key, sample.entries)
    stream = Log.open(sample.log).read(sample.runs["stream"]["id"])
    assert verify_bundle(Path("stream.playhead").read_bytes()) == (key, list(stream.bodies))


def test_every_run_is_listed_and_shown_as_it_was(sample):
    keys = "id", "name", "status", "digest"
    listed = [[run[key] for key in keys] for run in as_json("runs")]
    assert listed[::-1] == [[run[key] for key in keys] for run in sample.runs.values()]
    for run in readable(sample):
        assert_shown_whole(run, run["id"])
    assert_shown_whole(sample.runs["stream"], "stream.playhead")
    assert "tool:track#1" in command("show", "last")[1]


@pytest.mark.parametrize("form", ["bundle", "otlp-json", "otlp-proto"])
def test_every_run_is_exported_whole(sample, form, monkeypatch):
    monkeypatch.setenv("PLAYHEAD_SIGNING_KEY", sample.signing_key)
    for run in readable(sample):
        assert command("export", run["id"], "-o", "exported", "--format", form)[0] == 0
        assert_shown_whole(run, "exported")


def test_a_reader_exports_every_finished_run_and_derives_from_any(sample):
    for run in readable(sample):
        if run["status"] != "incomplete":
            command("export", run["id"], "-o", "exported")
            assert as_json("verify", "exported", "--key", "key.pub")["holds"]
            assert verify_bundle(Path("exported").read_bytes())[0] == sample.key
            assert_shown_whole(run, "exported")
        assert not as_json("export", run["id"], "-o", "derived", "--redact", "iban")["replaced"]
        derived = playhead.load("derived")
        assert (derived.digest, derived.trusted) == (run["digest"], True)


def test_every_whole_run_replays_to_its_digest(sample, agent, server):
    runs = [run for label, run in sample.runs.items() if label != "linked"]
    whole = [(run["id"], run) for run in runs if run["digest"]]
    before = snapshot()
    for ref, run in [*whole, ("stream.playhead", sample.runs["stream"])]:
        with playhead.replay(ref) as replay:
            if run["status"] == "error":
                with pytest.raises(LookupError, match="no order -1"):
                    replay.run()
            else:
                replay.run()
        assert replay.result.digest == run["digest"]
    assert (agent.performed, server.requests, snapshot()) == ([], [], before)


@pytest.mark.parametrize("sample", ["v2-effects"], indirect=True)
@pytest.mark.parametrize("name", ["children", "children-without-list", "children-derived"])
def test_a_bundle_with_a_linked_run_verifies_and_replays_alone(sample, agent, name):
    shutil.rmtree(sample.log)
    assert as_json("verify", f"{name}.playhead", "--key", "key.pub")["runs"] == 2
    with playhead.replay(f"{name}.playhead") as replay:
        assert replay.run() == ("shipped 13\n", 0)
    assert replay.result.digest == sample.runs["children"]["digest"]
    assert replay.report.proven


@pytest.mark.parametrize("sample", ["v2-effects"], indirect=True)
def test_a_dead_journal_is_recovered(sample, monkeypatch):
    shutil.copy("playhead-0.journal", sample.log)
    monkeypatch.setenv("PLAYHEAD_SIGNING_KEY", sample.signing_key)
    recording = playhead.load("last")
    assert (recording.origin, recording.output) == ("recovered", 14)
    assert as_json("verify", "--key", "key.pub")["entries"] == sample.entries + 1


@pytest.mark.parametrize("sample", ["v2-tags"], indirect=True)
def test_the_index_finds_a_user_and_a_link(sample):
    tagged = sample.runs["tagged"]["id"]
    assert [run["id"] for run in as_json("runs", "--user", "42")] == [tagged]
    assert [run["id"] for run in as_json("show", sample.runs["plain"]["id"])["linked"]] == [tagged]


def test_the_incomplete_run_replays_up_to_its_unfinished_node(sample, agent):
    with (
        pytest.raises(playhead.Divergence, match="tool:refund#1"),
        playhead.replay(sample.runs["incomplete"]["id"]) as replay,
    ):
        replay.run()
    assert agent.performed == []


def test_the_log_takes_new_entries_and_still_verifies(sample, agent):
    Path("before.txt").write_text(command("checkpoint")[1])
    playhead.init(signing_key=sample.signing_key)
    assert agent.desk(12)["answer"] == "Hello."
    Writer(sample.log, sample.signing_key).append([], [Gap(sample.runs["incomplete"]["id"], "cut")])
    report = as_json("verify", "--key", "key.pub", "--checkpoint", "before.txt")
    assert (report["covered"], report["runs"]) == (sample.entries, len(sample.runs) + 1)
    assert [file.name for file in Log.open(sample.log).files()] == ["log.db"]
    assert len(verify_log(sample.log / "log.db")[1]) == report["entries"] > sample.entries
    assert_shown_whole(sample.runs["plain"], sample.runs["plain"]["id"])


@pytest.mark.parametrize("sample", ["v1-rotated"], indirect=True)
def test_the_rotation_the_erasure_and_an_earlier_checkpoint_hold(sample):
    first_key = HERE / "v1-first" / "key.pub"
    report = verify(sample.log, [first_key], checkpoints=["checkpoint.txt"])
    assert (report.intact, report.trusted) == (True, True)
    assert report.covered == int(Path("checkpoint.txt").read_text().split("\n")[1])
    assert report.retired_keys == (first_key.read_text().strip(),)
    assert report.erased == (sample.runs["erased"]["id"],)
    with pytest.raises(ErasedRunError):
        playhead.load(sample.runs["erased"]["id"])


@pytest.mark.parametrize("name", ["session", "session-without-list", "session-derived"])
def test_a_bundle_of_a_session_with_its_start_up_verifies_and_is_shown(name):
    bundle, key = HERE / "v2-session" / f"{name}.playhead", HERE / "v2-session" / "key.pub"
    assert as_json("verify", bundle, "--key", key)["runs"] == 3
    assert verify_bundle(bundle.read_bytes())[0] == key.read_text().strip()
    first, second = as_json("show", bundle)["turns"]
    assert (first["user"], first["answer"]) == ("Hello", "You said: Hello")
    assert ("ann@example.com" in second["user"]) == (name != "session-derived")
    assert len(playhead.load(second["id"], log=bundle).startup_runs) == 1
