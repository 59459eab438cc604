"""`erase`, `keys` and `checkpoint`."""

import contextvars
import json
import time
import uuid
from pathlib import Path

import pytest

import playhead
from playhead_exporter.errors import PlayheadError
from playhead_exporter.log import erasure
from playhead_exporter.log.writer import Writer
from tests.exporter.log.making import new_pem, run_id, whole_run
from tests.support.commands import command
from tests.support.programs import PYTHON, cli, write

look = playhead.tool(lambda name: f"{name} lives at 4 Elm Row", name="look")


def record(name, **tags):
    with playhead.run(name, tags=tags) as run:
        look(name)
    return run.id


def as_json(*arguments):
    status, output = command(*arguments, "--json")
    assert status == 0, output
    return json.loads(output)


def statuses():
    return {run["id"]: run["status"] for run in as_json("runs")}


def test_erase_asks_first_and_the_log_then_says_what_was_erased(log):
    kept, gone = record("bob"), record("annabel")
    assert "Would erase 1 run" in command("erase", "last", "--dry-run", "--yes")[1]
    for answer in "", "n\n":
        assert "--yes" in cli("erase", gone[:8], stdin=answer, status=2).stderr
    assert statuses() == {kept: "ok", gone: "ok"}
    assert "annabel" in cli("erase", gone[:8], stdin="y\n").stdout
    assert statuses() == {kept: "ok", gone: "erased"}
    assert not any(b"annabel" in file.read_bytes() for file in log.iterdir())
    shown = as_json("show", gone)
    assert (shown["status"], shown["digest"], shown["nodes"]) == ("erased", None, [])
    assert as_json("verify")["erased"] == [gone]
    assert f"Erased: {gone}" in command("verify")[1]
    assert playhead.load("last").id == kept
    assert command("erase", gone)[0] == 0
    for arguments in ("replay", gone), ("export", gone, "-o", "run.playhead"):
        with pytest.raises(PlayheadError, match="was erased"):
            command(*arguments)


def test_a_run_must_meet_every_condition(log, monkeypatch):
    one = uuid.UUID(int=7)
    runs = [record("a", customer=7), record("b", customer="7", eu=True), record("c", customer=one)]

    def chosen(*conditions):
        listed = as_json("erase", "--dry-run", *conditions)["runs"]
        return sorted(runs.index(run["id"]) for run in listed)

    assert chosen("--tag", "customer=7") == [0, 1]
    assert chosen("--tag", "customer=7", "--tag", "eu=true") == [1]
    assert chosen("--tag", f"customer={one}") == [2]
    assert chosen(runs[2], "--tag", "customer=7") == chosen("--older-than", "90d") == []
    later = time.time_ns() + 91 * 86_400 * 10**9
    monkeypatch.setattr("time.time_ns", lambda: later)
    assert chosen("--older-than", "90d") == [0, 1, 2]
    assert chosen("--older-than", "14 weeks") == []
    erased = as_json("erase", "--older-than", "90d", "--tag", "customer=7", "--yes")["erased"]
    assert set(erased) == set(runs[:2])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((), "Name what"),
        (("--older-than", "90"), "and a unit"),
        (("--older-than", ""), "and a unit"),
        (("--older-than", "3mo"), "and a unit"),
        (("--older-than=-1d",), "and a unit"),
        (("--tag", "customer"), "NAME=VALUE"),
        (("",), "no run"),
    ],
)
def test_an_unclear_request_erases_nothing(log, arguments, words):
    run = record("ann", customer=7)
    with pytest.raises(PlayheadError, match=words):
        command("erase", "--yes", *arguments)
    assert statuses() == {run: "ok"}


def test_a_tag_that_was_redacted_is_found_by_its_value():
    playhead.init(redact=["email"])
    ann, _ = record("a", customer="ann@posteo.de"), record("b", customer="bob@posteo.de")
    assert as_json("erase", "--tag", "customer=Ann@posteo.de", "--yes")["erased"] == [ann]


def test_the_work_that_a_run_left_behind_goes_with_it(log):
    with playhead.run("ann") as run:
        context = contextvars.copy_context()
    context.run(look, "ann")
    other = record("bob")
    assert len(as_json("erase", run.id, "--keep-linked", "--dry-run")["runs"]) == 1
    assert len(as_json("erase", run.id, "--yes")["erased"]) == 2
    assert [id for id, status in statuses().items() if status == "ok"] == [other]


def test_keys_prints_what_verify_takes_and_rotation_keeps_old_bundles(log):
    record("ann")
    old = command("keys")[1]
    command("export", "last", "-o", "old.playhead")
    new = json.loads(command("keys", "--json", "rotate")[1])["key"]
    record("bob")
    assert command("keys", "--all")[1] == f"{new}\n{old}"
    for arguments in (), ("old.playhead",), ("old.playhead", "--key", old), ("--key", old):
        assert command("verify", *arguments)[0] == 0
    write("playhead.keys", f"revoked {old}")
    status, output = command("verify", "old.playhead", "--key", old)
    assert (status, "is revoked" in output, command("verify")[0]) == (1, True, 0)


def test_a_key_of_the_settings_is_printed_before_there_is_a_log(monkeypatch):
    with pytest.raises(PlayheadError, match="no log"):
        command("keys")
    Path("key.pem").write_text(new_pem())
    Path("key.pem").chmod(0o644)
    monkeypatch.setenv("PLAYHEAD_SIGNING_KEY", "key.pem")
    output = command("keys")[1]
    assert output.startswith("playhead-")
    assert ("chmod 600" in output, Path(".playhead").exists()) == (True, False)


def test_the_setting_keeps_a_checkpoint_of_all_that_a_command_recorded(monkeypatch):
    monkeypatch.setenv("PLAYHEAD_CHECKPOINTS", "kept")
    write("app.py", "import playhead; playhead.tool(lambda: 1, name='one')()")
    cli("record", "--", PYTHON, "app.py")
    for _ in range(2):
        report = as_json("verify", "--checkpoint", "kept")
        assert report["covered"] == report["entries"] > 1
        command("erase", "--older-than", "0s", "--yes")
    printed = cli("checkpoint", env={"PYTHONIOENCODING": "ascii"}).stdout
    assert printed == max(Path("kept").iterdir()).read_text()


def test_a_tag_that_was_redacted_in_part_is_found_by_its_value():
    playhead.init(redact=["email"])
    ann, _ = record("a", to="Ann <ann@posteo.de>"), record("b", to="Ann <bob@posteo.de>")
    assert as_json("erase", "--tag", "to=Ann <ann@posteo.de>", "--yes")["erased"] == [ann]
    assert as_json("erase", "--tag", "to=Bob <bob@posteo.de>", "--yes")["erased"] == []


def test_an_erase_by_tag_that_was_interrupted_still_finds_the_linked_runs(log, monkeypatch):
    with playhead.run("ann", tags={"customer": 7}):
        context = contextvars.copy_context()
    context.run(look, "ann")
    playhead.flush()
    erase_some = erasure._erase_batch

    def only_one(file, left, *rest):
        erase_some(file, left[-1:], *rest)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(erasure, "_erase_batch", only_one)
        with pytest.raises(PlayheadError, match="Interrupted"):
            command("erase", "--tag", "customer=7", "--yes")
    command("erase", "--tag", "customer=7", "--yes")
    assert list(statuses().values()) == ["erased"] * 2


def test_a_run_that_is_in_two_siblings_is_reported_by_verify_and_erased_from_both():
    Writer(folder := Path(".playhead")).append(whole_run(1)[:2])
    command("erase", "--yes", run_id(1))
    Writer(folder).append(whole_run(2)[:2])
    command("keys", "rotate", "--to", "new.pem")
    assert "warning" not in command("keys")[1]
    Writer(folder).append([*whole_run(1)[2:], *whole_run(2)[2:]])
    status, output = command("verify", "--links", "--run", run_id(2))
    assert (status, "NOT DONE" in output, "signed separately" in output) == (2, True, True)
    assert as_json("erase", "--yes", run_id(1))["erased"] == [run_id(1)]
    assert {run["status"] for run in as_json("runs") if run["id"] == run_id(1)} == {"erased"}


def test_a_checkpoint_that_cannot_be_kept_does_not_hide_what_was_done(monkeypatch):
    Writer(Path(".playhead")).append(whole_run(1))
    Path("kept").touch()
    monkeypatch.setenv("PLAYHEAD_CHECKPOINTS", "kept")
    with pytest.warns(UserWarning, match="No checkpoint"):
        assert as_json("keys", "rotate")["key"] == as_json("keys")["key"]
    with pytest.warns(UserWarning, match="No checkpoint"):
        assert as_json("erase", "last", "--yes")["erased"] == [run_id(1)]


def test_verify_says_how_to_name_a_run(log):
    with pytest.raises(PlayheadError, match="--run last"):
        command("verify", "last")
