import pytest


@pytest.fixture
def unreached(server, monkeypatch):
    """Sends every client to a server that has to get no request."""
    for name in ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "MODEL_URL"):
        monkeypatch.setenv(name, server.url)
    yield
    assert not server.requests
