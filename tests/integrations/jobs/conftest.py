import pytest
import redis

from tests.support import redis_server
from tests.support.server import Reply, chat


@pytest.fixture(scope="module")
def running():
    with redis_server.running() as started:
        yield started


@pytest.fixture
def broker(running):
    """A client of an empty Redis."""
    with redis.Redis.from_url(running.url) as client:
        client.flushall()
        yield client


@pytest.fixture
def environment(running, broker, server):
    """Tells the workers where Redis and the model are. Replays get neither."""
    server.respond = lambda request: Reply(chat("A summary."))
    return {"REDIS_URL": running.url, "MODEL_URL": f"http://127.0.0.1:{server.port}"}
