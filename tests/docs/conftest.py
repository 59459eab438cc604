import importlib
import os
import sys
from pathlib import Path

import pytest

import playhead
from tests.docs.model import refunding_too_much
from tests.support.programs import write


@pytest.fixture(autouse=True)
def activated(config, monkeypatch):
    """`python` and `pytest` are this environment's, and pytest loads no plugin but Playhead's."""
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTEST_ADDOPTS", "-p playhead")


@pytest.fixture
def module(tmp_path, monkeypatch):
    """Writes a module into the test's folder, where commands find it too, and imports it."""
    monkeypatch.syspath_prepend(tmp_path)
    names = []

    def imported(name, source):
        write(f"{name}.py", source)
        importlib.invalidate_caches()
        monkeypatch.delitem(sys.modules, name, raising=False)
        names.append(name)
        return importlib.import_module(name)

    yield imported
    for name in names:
        sys.modules.pop(name, None)


@pytest.fixture
def app(module, server, monkeypatch):
    """The shop's agent, as `app.py` in the test's folder, with `server` as its model."""
    server.respond = refunding_too_much
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "test")
    return module("app", Path(__file__).with_name("shop.py").read_text())


@pytest.fixture
def recording(app, log):
    """A run of that agent, which is the last in the log."""
    app.support("Where is my money?")
    return playhead.load("last")
