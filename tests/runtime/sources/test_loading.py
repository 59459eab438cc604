import sys
from pathlib import Path

import pytest

import playhead
from tests.support import witness
from tests.support.programs import cli, python, write

APP = """
    import dataclasses, os, pathlib, playhead

    pathlib.Path(os.environ["WITNESS"]).write_text("imported ")

    @dataclasses.dataclass
    class Order:
        total: int

    @playhead.tool
    def find(number):
        return Order(40)

    @playhead.agent
    def answer(number, *notes, tone="plain", **more):
        return [find(number).total, notes, tone, more]

    if __name__ == "__main__":
        playhead.init()
        answer(7, "a", "b", tone="warm", language="en")
"""


@pytest.fixture
def recorded(monkeypatch):
    """A run of a script, recorded by another process of the same user."""
    monkeypatch.setattr(sys, "path", sys.path[:])
    python(write("scripts/shop_app.py", APP))
    assert witness.seen() == ["imported"]
    yield playhead.load("last")
    sys.modules.pop("shop_app", None)


def test_a_run_is_found_by_id_prefix_last_or_itself(recorded):
    for ref in (recorded.id, recorded.id[:6].upper(), "last", recorded):
        assert playhead.load(ref).id == recorded.id
    assert witness.seen() == []


@pytest.mark.parametrize("format", ["bundle", "otlp-json", "otlp-proto"])
def test_a_file_is_known_by_what_it_holds(recorded, format):
    cli("export", "last", "-o", "run.txt", "--format", format)
    loaded = playhead.load(Path("run.txt"))
    assert (loaded.id, loaded.digest) == (recorded.id, recorded.digest)
    assert loaded.trusted == (format == "bundle")


def test_run_imports_a_script_under_its_own_name_and_gives_it_the_recorded_input(recorded):
    with playhead.replay(recorded) as replay:
        assert replay.run() == [40, ("a", "b"), "warm", {"language": "en"}]
    assert replay.result.digest == recorded.digest
    assert sys.modules["shop_app"].__name__ == "shop_app"


@pytest.mark.parametrize("format", ["bundle", "otlp-json"])
def test_an_untrusted_recording_imports_and_runs_nothing(recorded, monkeypatch, tmp_path, format):
    cli("export", "last", "-o", "theirs", "--format", format)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "another user"))
    monkeypatch.syspath_prepend("scripts")
    recording = playhead.load("theirs")
    assert "Order" in repr(recording.select("tool")[0].output)
    with pytest.raises(playhead.PlayheadError, match="is not run"):
        playhead.replay(recording).run()
    assert witness.seen() == []

    import shop_app

    assert playhead.replay(recording).run(shop_app.answer)[0] == 40


def test_listing_a_signer_in_the_project_trusts_it(recorded, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "another user"))
    assert not playhead.load("last").trusted
    write("playhead.keys", recorded.signer)
    assert playhead.replay("last").run()[0] == 40


def test_an_entry_point_that_lost_its_mark_is_not_run(recorded):
    write("scripts/shop_app.py", APP.replace("@playhead.agent", "").replace("@playhead.tool", ""))
    with pytest.raises(playhead.PlayheadError, match="no longer marked"):
        playhead.replay("last").run()


def test_run_says_what_it_lacks_for_a_method_or_a_block(log):
    class Desk:
        @playhead.agent
        def answer(self):
            return 1

    Desk().answer()
    with pytest.raises(playhead.PlayheadError, match="needs the argument self"):
        playhead.replay("last").run()
    assert playhead.replay("last").run(Desk().answer) == 1
    with playhead.run("block"):
        pass
    with pytest.raises(playhead.PlayheadError, match="no entry point"):
        playhead.replay("last").run()


def test_a_span_file_that_was_edited_or_cut_is_refused(recorded):
    cli("export", "last", "-o", "run.json", "--format", "otlp-json")
    text = Path("run.json").read_text()
    Path("run.json").write_text(text.replace("warm", "cold"))
    with pytest.raises(playhead.PlayheadError, match=r"playhead\.\w+ was changed"):
        playhead.load("run.json")
    Path("run.json").write_text(text.replace("warm", "cold").replace("content.checks", "gone"))
    with pytest.raises(playhead.PlayheadError, match="changed them since"):
        playhead.load("run.json")
    Path("run.json").write_text(text.replace('\\"en\\"}"', '"'))
    with pytest.raises(playhead.PlayheadError, match=r"playhead\.input is cut off"):
        playhead.load("run.json")


def test_a_path_that_does_not_exist_says_so_and_how_to_record():
    with pytest.raises(playhead.PlayheadError, match=r"does not exist.*playhead record"):
        playhead.replay("tests/recordings/refund.playhead")


def test_the_result_of_a_replay_can_be_replayed(recorded):
    (first := playhead.replay(recorded)).run()
    (second := playhead.replay(first.result)).run(sys.modules["shop_app"].answer)
    assert second.result.digest == recorded.digest
