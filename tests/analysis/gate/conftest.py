import sys

import pytest


@pytest.fixture(autouse=True)
def one_hash_seed(monkeypatch, tmp_path):
    """With none, the gate starts a process for each of three."""
    monkeypatch.setenv("PYTHONHASHSEED", "1")
    monkeypatch.syspath_prepend(tmp_path)
    yield
    for name, module in list(sys.modules.items()):
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]
