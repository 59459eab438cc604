"""Trouble outside the program gives one warning, or stops it if `strict`, and fails `doctor`."""

import contextlib
import fcntl
import os
import sqlite3
from pathlib import Path

import pytest

import playhead
from playhead_exporter.files import sync_file
from playhead_exporter.log import Log
from playhead_exporter.log.storage import connections, file_system
from tests.support.commands import command
from tests.support.logs import lock_held_elsewhere
from tests.support.programs import PYTHON, cli, cli_json, python, write

PROGRAM = """
    import sys, playhead
    if sys.argv[1:]:
        playhead.init(strict=sys.argv[1] == "strict")
    print(playhead.tool(lambda: "served", name="serve")())
"""


@contextlib.contextmanager
def trouble(kind):
    """Gives the variables under which it shows. A file in a folder's place stops root too."""
    write("file", "")
    os.mkdir("temporary")
    if kind in ("held lock", "damaged log"):
        python("-c", "import playhead; playhead.init(); playhead.tool(abs)(1)")
    if kind == "damaged log":
        with contextlib.closing(sqlite3.connect(".playhead/log.db")) as database, database:
            database.execute("DELETE FROM entries")
    variables = {
        "home": {"HOME": "file", "XDG_CONFIG_HOME": os.path.abspath("file/config")},
        "log": {"PLAYHEAD_LOG": "file/log"},
        "checkpoints": {"PLAYHEAD_CHECKPOINTS": "file/checkpoints"},
        "endpoint": {"OTEL_EXPORTER_OTLP_ENDPOINT": "ftp://127.0.0.1"},
    }
    with lock_held_elsewhere(".playhead") if kind == "held lock" else contextlib.nullcontext():
        yield {"TMPDIR": os.path.abspath("temporary"), **variables.get(kind, {})}


KINDS = {
    "home": "XDG_CONFIG_HOME",
    "log": "file/log",
    "checkpoints": "checkpoints",
    "endpoint": "OTEL_EXPORTER_OTLP_ENDPOINT",
    "held lock": "log.lock",
    "damaged log": "changed after it was signed",
}


@pytest.mark.parametrize(("kind", "named"), KINDS.items())
def test_the_program_goes_on_with_one_warning(kind, named):
    with trouble(kind) as env:
        done = python(write("app.py", PROGRAM), "lenient", env=env)

    assert (done.returncode, done.stdout) == (0, "served\n")
    (warning,) = done.stderr.splitlines()
    assert named in warning
    if kind not in ("log", "damaged log"):
        assert cli_json("show", "last", env=env)["trusted"]


@pytest.mark.parametrize("kind", ["home", "log", "endpoint"])
def test_record_runs_its_command_with_one_warning(kind):
    with trouble(kind) as env:
        done = cli("record", "--", PYTHON, write("app.py", PROGRAM), env=env)

    warning, outcome = done.stderr.splitlines()
    assert (done.stdout, KINDS[kind] in warning) == ("served\n", True)
    assert ("did not reach" if kind == "log" else "recorded run") in outcome


@pytest.mark.parametrize(("kind", "named"), KINDS.items())
def test_strict_stops_the_program_and_doctor_fails(kind, named, monkeypatch):
    monkeypatch.setattr("playhead_exporter.log.storage.lock.TIMEOUT_SECONDS", 0.1)
    monkeypatch.setattr("playhead_exporter.log.folder._LOCK_SECONDS", 0.1)
    monkeypatch.setattr("playhead.admin.doctor._is_installed", lambda hook: False)

    with trouble(kind) as env:
        for name, value in env.items():
            monkeypatch.setenv(name, value)
        status, said = command("doctor")
        with pytest.raises(playhead.PlayheadError, match=named):
            playhead.init(strict=True)
        with pytest.raises(playhead.PlayheadError, match=named):
            command("record", "--strict", "--", PYTHON, "-c", "open('ran', 'w')")

    assert (status, named in said, os.path.exists("ran")) == (1, True, False)


def test_with_no_home_personal_data_is_still_redacted_and_the_run_replays():
    program = write("app.py", PROGRAM.replace('"served"', '"ann@example.org"'))
    with trouble("home") as env:
        cli("record", "--redact", "email", "--", PYTHON, program, env=env)

    assert "ann@" not in cli("show", "last", "--json", env=env).stdout
    assert "digests are equal" in cli("replay", "last", env=env).stderr


def test_a_temporary_keys_folder_that_others_can_change_is_not_used():
    with trouble("home") as env:
        (planted := Path("temporary", f"playhead-keys-{os.getuid()}")).mkdir()
        planted.chmod(0o777)
        done = python(write("app.py", PROGRAM), "lenient", env=env)

    assert (done.stdout, list(planted.iterdir())) == ("served\n", [])
    assert "others could change that folder" in done.stderr


@pytest.mark.parametrize(
    "variable",
    [
        "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT",
        "OTEL_ATTRIBUTE_COUNT_LIMIT",
        "OTEL_EXPERIMENTAL_RESOURCE_DETECTORS",
        "OTEL_RESOURCE_ATTRIBUTES",
        "OTEL_PROPAGATORS",
        "OTEL_PYTHON_CONTEXT",
        "OTEL_PYTHON_TRACER_PROVIDER",
        "OTEL_TRACES_SAMPLER",
    ],
)
def test_no_wrong_opentelemetry_variable_stops_recording(variable):
    done = python(write("app.py", PROGRAM), "lenient", env={variable: "nonsense"})

    assert (done.returncode, done.stdout) == (0, "served\n"), done.stderr
    assert playhead.load("last").output == "served"


def test_a_wrong_key_is_a_wrong_setting(log, signing_key):
    with pytest.raises(playhead.PlayheadError, match="the signing key given"):
        playhead.init(signing_key=signing_key)


def test_under_strict_no_call_is_made_once_the_disk_is_full():
    script = """
        import resource, playhead
        playhead.init(strict=True)
        pay = playhead.tool(lambda amount: print("paid", amount), name="pay")
        pay(1)
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
        try:
            pay(2)
        except playhead.PlayheadError as error:
            print(error)
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        pay(3)
    """
    first, refused, last = python(write("strict.py", script)).stdout.splitlines()

    assert (first, last) == ("paid 1", "paid 3")
    assert "cannot be written: File too large" in refused
    assert [run["status"] for run in cli_json("runs")] == ["ok", "error", "ok"]


def test_a_log_that_becomes_writable_gets_all_that_waited():
    write("place", "")
    playhead.init("place/log")
    playhead.tool(abs)(-1)
    assert not playhead.flush()

    os.remove("place")

    assert playhead.flush()
    assert playhead.load("last", log="place/log").output == 1


def test_a_log_on_a_network_file_system_gives_a_warning(tmp_path, monkeypatch, caplog):
    mounts = [("/", "ext4"), (str(tmp_path), "nfs4"), (str(tmp_path / "local"), "xfs")]
    assert ("/", "nfs4") not in file_system._mounts() != []
    monkeypatch.setattr(file_system, "_mounts", lambda: mounts)

    playhead.init("local/log")
    assert caplog.messages == []
    playhead.init("shared/log")

    (warning,) = caplog.messages
    assert "network file system (nfs4)" in warning


def test_macos_is_asked_for_a_full_sync(log, monkeypatch):
    with connections.writing(Log.open(log).files()[0]) as database:
        assert database.execute("PRAGMA fullfsync").fetchall() == [(1,)]
    asked = []
    with monkeypatch.context() as patch:
        patch.setattr("sys.platform", "darwin")
        patch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
        patch.setattr(fcntl, "fcntl", lambda *arguments: asked.append(arguments))
        sync_file(7)

    assert asked == [(7, 51)]
