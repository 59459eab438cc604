import contextlib

import pytest

from tests.acceptance.services import model
from tests.acceptance.services.hosts import Production
from tests.support import postgres, redis_server
from tests.support.server import Server

pytest.register_assert_rewrite("tests.acceptance.services.checks")


@pytest.fixture
def deploy(tmp_path, signing_key, monkeypatch):
    """Opens a `Production` with PostgreSQL, Redis and a model, which all stop when it does."""
    monkeypatch.setenv("PLAYHEAD_SIGNING_KEY", signing_key)

    @contextlib.contextmanager
    def deployed(**variables):
        with (
            postgres.running() as database,
            redis_server.running() as cache,
            Server(model.respond) as provider,
        ):
            variables |= {
                "PLAYHEAD_SIGNING_KEY": signing_key,
                "DATABASE_URL": database.url,
                "REDIS_URL": cache.url,
                "OPENAI_BASE_URL": f"{provider.url}/v1",
                "OPENAI_API_KEY": "sk-planted-model-key-0123456789",
            }
            with Production(tmp_path / "production", variables) as production:
                yield production

    return deployed
