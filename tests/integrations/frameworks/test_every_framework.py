"""What holds on each framework, whether it is called plainly, awaited or streamed."""

import gc
import os
import sys
import threading
from functools import partial

import pytest

import playhead
from tests.integrations.frameworks import bank
from tests.support.programs import PYTHON, cli, write
from tests.support.replays import replayed
from tests.support.shared import REPOSITORY

ALL = ("sync", "async", "stream")
WAYS = {
    "langchain": ALL,
    "langgraph": ALL,
    "openai_agents": ALL,
    "pydantic_ai": ALL,
    "llama_index": ("async", "stream"),
    "smolagents": ("sync", "stream"),
    "crewai": ALL,
}
CHANGES = ({"prompt": "Be brusque."}, {"branch": "York"}, {"user": "bob"})
ENVIRONMENT = {
    "OPENAI_API_KEY": "unused",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_TRACKING": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "CREWAI_TESTING": "true",
}

pytestmark = pytest.mark.parametrize(
    ("framework", "way"),
    [
        pytest.param(name, way, marks=[pytest.mark.crewai] if name == "crewai" else [])
        for name, ways in WAYS.items()
        for way in ways
    ],
)


@pytest.fixture(autouse=True)
def _model(config, server, monkeypatch, tmp_path):
    places = {"OPENAI_BASE_URL": f"{server.url}/v1", "CREWAI_STORAGE_DIR": str(tmp_path / "crew")}
    for name, value in (ENVIRONMENT | places).items():
        monkeypatch.setenv(name, value)
    server.respond = bank.respond
    bank.ran.clear()


def in_a_run(framework, way, **changes):
    with playhead.run("bank"):
        return bank.ask(framework, way, **changes)


def test_a_changed_input_is_a_divergence_and_nothing_else(
    log, framework, way, monkeypatch, caplog, capfd
):
    program = partial(in_a_run, framework, way)
    lookups = program()
    assert bank.ran
    bank.ran.clear()
    assert replayed(program) == lookups

    gc.collect()
    reports = []
    monkeypatch.setattr(threading, "excepthook", reports.append)
    monkeypatch.setattr(sys, "unraisablehook", reports.append)
    usual = set(caplog.messages)
    capfd.readouterr()
    for change in CHANGES:
        with pytest.raises(playhead.Divergence) as raised, playhead.replay("last"):
            program(**change)
        assert next(iter(change.values())).split()[-1].rstrip(".") in str(raised.value)
        assert raised.value.__cause__ is None
        del raised
        gc.collect()
    assert bank.ran == reports == []
    assert set(caplog.messages) <= usual
    assert capfd.readouterr() == ("", "")


@pytest.mark.slow
def test_a_command_reports_its_divergence_and_nothing_else(framework, way):
    write(
        "app.py",
        f"""
        import json, sys
        from tests.integrations.frameworks import bank

        sys.excepthook = lambda *error: print("Crash:", error)
        bank.ask({framework!r}, {way!r}, **json.loads(sys.argv[1]))
        """,
    )
    env = {"PYTHONPATH": os.fspath(REPOSITORY)}
    cli("record", "--", PYTHON, "app.py", "{}", env=env)
    for change in ('{"prompt": "Be brusque."}', '{"branch": "York"}'):
        done = cli("replay", "last", "--", PYTHON, "app.py", change, status=1, env=env)
        assert done.stdout == ""
        assert "differs" in done.stderr
        assert not any(word in done.stderr for word in ("Unwind", "Traceback", "Error"))
