"""A real PostgreSQL server on loopback, in a temporary folder."""

import contextlib
import glob
import os
import pwd
import shutil
import socket
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest

PASSWORD = "pg-planted-password"


@dataclass(frozen=True)
class Postgres:
    port: int
    folder: str
    """It holds the server's Unix socket."""

    @property
    def url(self):
        return f"postgresql://shop:{PASSWORD}@127.0.0.1:{self.port}/postgres"


@contextlib.contextmanager
def running():
    """Skips the test if PostgreSQL is not installed, or fails it if REQUIRE_POSTGRES is set.

    The programs in the folder POSTGRES_BIN are preferred, such as those of a build with pgvector.
    """
    folders = [os.environ.get("POSTGRES_BIN"), *sorted(glob.glob("/usr/lib/postgresql/*/bin"))]
    path = os.pathsep.join([*filter(None, folders), os.environ["PATH"]])
    if (initdb := shutil.which("initdb", path=path)) is None:
        stop = pytest.fail if os.environ.get("REQUIRE_POSTGRES") else pytest.skip
        stop("PostgreSQL is not installed: initdb was not found")
    with tempfile.TemporaryDirectory(prefix="postgres-") as folder:
        user = {}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)

        def run(program, *arguments):
            command = [Path(initdb).resolve().with_name(program), "-D", "data", *arguments]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True, **user)
            assert done.returncode == 0, done.stdout + done.stderr

        run("initdb", "--username=shop", "--auth=trust", "--no-sync", "--no-locale", "-E", "UTF8")
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        options = f"-h 127.0.0.1 -p {port} -k {folder} -F"
        run("pg_ctl", "start", "--wait", "--log=log", "-o", options)
        try:
            yield Postgres(port, folder)
        finally:
            run("pg_ctl", "stop", "--mode=immediate")
