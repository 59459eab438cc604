"""A real Redis server on loopback, which stores nothing on disk."""

import atexit
import contextlib
import os
import shutil
import socket
import subprocess
import time
from dataclasses import dataclass

import pytest

PASSWORD = "redis-planted-password"

# A port that the tests hold and never listen on, so that nothing else can answer there.
_held = socket.socket()
_held.bind(("127.0.0.1", 0))
atexit.register(_held.close)
UNUSED_PORT = _held.getsockname()[1]
NOWHERE = f"redis://:another@127.0.0.1:{UNUSED_PORT}/0"


@dataclass(frozen=True)
class Redis:
    port: int

    @property
    def url(self):
        return f"redis://:{PASSWORD}@127.0.0.1:{self.port}/0"


@contextlib.contextmanager
def running():
    """Skips the test if Redis is not installed, or fails it if REQUIRE_REDIS is set."""
    if (program := shutil.which("redis-server")) is None:
        stop = pytest.fail if os.environ.get("REQUIRE_REDIS") else pytest.skip
        stop("Redis is not installed: redis-server was not found")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = ["--bind", "127.0.0.1", "--port", str(port), "--save", "", "--requirepass", PASSWORD]
    with subprocess.Popen([program, *options], stdout=subprocess.DEVNULL) as process:
        try:
            while not _is_listening(port):
                assert process.poll() is None, "redis-server ended as it started"
                time.sleep(0.02)
            yield Redis(port)
        finally:
            process.kill()


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
