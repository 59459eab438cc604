"""The progress bar of `verify`, on a real terminal."""

import contextlib
import json
import os
import pty
import sys
import threading
import time
from pathlib import Path

import pytest

from playhead.cli import app, terminal
from playhead_exporter import log as signed_log
from playhead_exporter.log import write_bundle
from playhead_exporter.log.writer import Writer
from tests.exporter.log.making import new_pem, run_id, sql, whole_run
from tests.support.commands import command

HIDE_CURSOR, SHOW_CURSOR = "\x1b[?25l", "\x1b[?25h"


@pytest.fixture
def verify(monkeypatch, capsys):
    """Runs the command, with a pty as standard error. Gives what each stream got."""
    Writer(Path(".playhead")).append(whole_run(1))
    for name in ("TTY_COMPATIBLE", "TTY_INTERACTIVE", "FORCE_COLOR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("TERM", "xterm")

    def run(*arguments):
        screen, device = pty.openpty()
        seen = bytearray()

        def watch():
            with contextlib.suppress(OSError):  # Linux ends a pty with an error.
                while data := os.read(screen, 4096):
                    seen.extend(data)

        (watcher := threading.Thread(target=watch)).start()
        with open(device, "w", encoding="utf-8") as stream, contextlib.redirect_stderr(stream):
            status = app(["verify", *arguments], standalone_mode=False)
            assert sys.stderr is stream
        watcher.join()
        os.close(screen)
        return status, capsys.readouterr().out, seen.decode()

    return run


@pytest.fixture
def slow(monkeypatch):
    """Makes the check outlast the time for which the bar holds back."""
    real = signed_log.verify

    def slowly(*arguments, **options):
        for timer in threading.enumerate():
            if isinstance(timer, threading.Timer) and timer.interval == terminal._QUIET_SECONDS:
                timer.join()
        time.sleep(0.01)
        return real(*arguments, **options)

    monkeypatch.setattr(terminal, "_QUIET_SECONDS", 0.001)
    monkeypatch.setattr(signed_log, "verify", slowly)


def test_a_terminal_shows_a_bar_and_is_left_as_it_was(verify, slow):
    status, output, screen = verify()
    assert (status, output.splitlines()[-1]) == (0, "Verified.")
    assert "Verifying" not in output
    assert screen.index(HIDE_CURSOR) < screen.index("Verifying") < screen.index("100%")
    assert screen.index("100%") < screen.rindex(SHOW_CURSOR)
    assert screen.endswith("\x1b[2K")  # It erases its line.


def test_an_interrupted_bar_gives_the_cursor_back(verify, slow, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("playhead_exporter.log.verification.verifier.audit_database", interrupt)
    status, _, screen = verify()
    assert status == 130
    assert screen.index(HIDE_CURSOR) < screen.rindex(SHOW_CURSOR)


def test_a_quick_check_shows_nothing(verify, monkeypatch):
    monkeypatch.setattr(terminal, "_QUIET_SECONDS", 600)
    assert verify()[::2] == (0, "")


def test_json_has_no_bar(verify, slow):
    _, output, screen = verify("--json")
    assert (json.loads(output)["holds"], screen) == (True, "")


def test_a_dumb_terminal_has_no_bar(verify, slow, monkeypatch):
    monkeypatch.setenv("TERM", "dumb")
    assert verify()[::2] == (0, "")


def test_a_pipe_has_no_bar_even_with_colour_forced(verify, slow, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    status, output = command("verify")
    assert (status, "Verifying" in output, "\x1b" in output) == (0, False, False)


def test_progress_rises_through_logs_and_bundles_and_ends_at_one(tmp_path):
    key = new_pem()
    for name in "ab":
        Writer(tmp_path / name, key).append(whole_run(1, 1)[:1] * 600)
    write_bundle("a", run_id(1), "run.playhead", signing_key=key)
    sql(tmp_path / "b", "UPDATE head SET checkpoint = ''")
    for target in ["a"], ["a", "b"], ["run.playhead"]:
        parts = []
        signed_log.verify(target, progress=parts.append)
        assert parts == sorted(parts)
        assert (parts[0], parts[-1]) == (0, 1)
        assert any(0.3 < part < 0.9 for part in parts)
