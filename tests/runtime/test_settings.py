from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

import playhead
from tests.support.programs import cli, python, write

echo = playhead.tool(lambda value: value, name="echo")


def build_id():
    echo(1)
    return playhead.load("last").root.attributes["playhead.run.build_id"]


def test_an_argument_beats_the_environment_which_beats_the_project(monkeypatch):
    write("pyproject.toml", '[tool.playhead]\nbuild-id = "project"\n')
    playhead.init()
    assert build_id() == "project"
    monkeypatch.setenv("PLAYHEAD_BUILD_ID", "environment")
    playhead.init()
    assert build_id() == "environment"
    playhead.init(build_id="argument")
    assert build_id() == "argument"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
def test_a_projects_log_is_found_from_any_folder_below_it(tmp_path, monkeypatch, encoding):
    Path("pyproject.toml").write_text('[tool.playhead]\r\nlog = "runs"\r\n', encoding)
    Path("src").mkdir()
    monkeypatch.chdir("src")
    playhead.init()
    monkeypatch.chdir(tmp_path.parent)
    echo("found")
    assert playhead.load("last", log=tmp_path / "runs").output == "found"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"log": 3}, "log= must be a path"),
        ({"skip": [3]}, "skip= must be a list of strings"),
        ({"disable": ["thread"]}, "Did you mean 'threads'"),
        ({"disable": ["guard"]}, "unknown hook"),
        ({"redact": ["shoe size"]}, "unknown rule"),
        ({"redact": ["emial"]}, 'Did you mean "email"'),
        ({"redact": ["pattern:("]}, "no regular expression"),
        ({"redact": [3]}, "cannot be of type int"),
        ({"redact": ["email"], "pseudonym_key": "short"}, "shorter than"),
        ({"redact": ["email"], "pseudonym_key": "./missing.key"}, "missing.key"),
        ({"pseudonym_key": Path("a key file that is missing")}, "is no file"),
        ({"pseudonym_key": 3}, "pseudonym_key= must be a path"),
        ({"signing_key": "missing.pem"}, "missing.pem"),
    ],
)
def test_a_wrong_setting_raises_at_init_and_records_nothing(settings, message):
    with pytest.raises(playhead.PlayheadError, match=message):
        playhead.init(**settings)
    with playhead.run("idle") as run:
        assert run.id is None


@pytest.mark.parametrize(
    ("text", "message"),
    [("[tool.playhead]\nlogs = 'x'", "Did you mean 'log'"), ("[tool.playhead\n", "cannot be read")],
)
def test_a_fault_in_the_project_file_names_that_file(text, message):
    write("pyproject.toml", text)
    with pytest.raises(playhead.PlayheadError, match=f"pyproject.toml.*{message}"):
        playhead.init()


def test_rules_and_their_key_come_from_the_project_or_the_environment(monkeypatch):
    def stored():
        playhead.init()
        echo(["ann@posteo.de", "EMP-123"])
        return playhead.load("last").output

    write("team-secret", "one key for all of the team")
    write("pyproject.toml", '[tool.playhead]\nredact = ["email"]\npseudonym-key = "team-secret"\n')
    Path("src").mkdir()
    monkeypatch.chdir("src")
    address, number = stored()
    assert (address[:15], number) == ("redacted-email-", "EMP-123")
    monkeypatch.setenv("PLAYHEAD_REDACT", r"pattern:EMP-\d{2,4}, email")
    monkeypatch.setenv("PLAYHEAD_PSEUDONYM_KEY", "one key for all of the team")
    same, number = stored()
    assert (same, number[:17]) == (address, "redacted-pattern-")
    monkeypatch.setenv("PLAYHEAD_PSEUDONYM_KEY", "the key of another team")
    assert stored()[0] != address


def test_every_hook_can_be_switched_off_and_taken_out_again():
    script = """
        import asyncio, concurrent.futures as futures, multiprocessing, threading, time, httpx
        import playhead
        from playhead.runtime.hook_table import switches

        def hooked():
            return [
                time.sleep, time.time, threading.Thread.start, threading.Condition.wait,
                futures.ThreadPoolExecutor.submit, futures.wait, asyncio.as_completed,
                asyncio.BaseEventLoop.create_task, asyncio.BaseEventLoop.call_at,
                multiprocessing.Process.start, httpx.Client._transport_for_url,
            ]

        originals = [id(each) for each in hooked()]
        kept = hooked()
        playhead.init(disable=switches())
        assert [id(each) for each in hooked()] == originals
        playhead.init()
        assert not set(map(id, hooked())) & set(originals)
        playhead.init(disable=switches())
        assert [id(each) for each in hooked()] == originals
    """
    done = python(write("switches.py", script))
    assert (done.returncode, done.stderr) == (0, "")


def test_importing_playhead_loads_neither_the_cli_nor_a_client_nor_grpc():
    loaded = python("-c", "import sys, playhead; print(*sys.modules)").stdout.split()
    assert "playhead.boundary.seam" in loaded
    assert not {"playhead.cli", "typer", "rich", "grpc", "httpx", "sqlite3"} & set(loaded)


def test_a_key_named_in_the_project_signs_bundles_and_is_trusted():
    pem = Ed25519PrivateKey.generate().private_bytes(
        Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()
    )
    Path("ours.pem").write_bytes(pem)
    write("pyproject.toml", '[tool.playhead]\nsigning_key = "ours.pem"\n')
    playhead.init()
    echo(1)
    assert playhead.load("last").trusted
    cli("export", "last", "-o", "run.playhead")
    cli("verify", "run.playhead")
    Path("ours.pem").unlink()  # As in CI, which reads with public keys only.
    assert not playhead.load("run.playhead").trusted
