"""A real MariaDB server on loopback, with its data in a temporary folder."""

import contextlib
import getpass
import os
import shutil
import socket
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

PASSWORD = "mysql-planted-password"
_SMALL = ("--innodb-buffer-pool-size=16M", "--innodb-log-file-size=4M", "--performance-schema=0")


@dataclass(frozen=True)
class MySQL:
    port: int

    @property
    def options(self):
        """The arguments of `pymysql.connect`."""
        login = {"user": "shop", "password": PASSWORD, "database": "shop"}
        return {"host": "127.0.0.1", "port": self.port, "ssl_disabled": True, **login}

    @property
    def url(self):
        return f"mysql+pymysql://shop:{PASSWORD}@127.0.0.1:{self.port}/shop"


@contextlib.contextmanager
def running():
    """Fails the test if MariaDB is not installed, since `make test` leaves such tests out."""
    path = os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin"])
    names = "mariadbd", "mariadb-install-db"
    server, installer = (shutil.which(name, path=path) for name in names)
    if not (server and installer):
        pytest.fail("MariaDB is not installed: mariadbd or mariadb-install-db was not found")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        shared = [
            "--no-defaults",
            f"--datadir={folder}/data",
            f"--user={getpass.getuser()}",
            *_SMALL,
        ]
        subprocess.run([installer, *shared, "--skip-test-db"], check=True, capture_output=True)
        Path(folder, "init.sql").write_text(
            f"CREATE DATABASE shop;\nGRANT ALL ON shop.* TO shop@'%' IDENTIFIED BY '{PASSWORD}';\n"
        )
        own = [f"--port={port}", f"--socket={folder}/socket", f"--init-file={folder}/init.sql"]
        command = [server, *shared, *own, "--bind-address=127.0.0.1", "--skip-name-resolve"]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            try:
                while not _greets(port):
                    assert process.poll() is None, "mariadbd ended as it started"
                    time.sleep(0.05)
                yield MySQL(port)
            finally:
                process.kill()


def _greets(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0 and bool(probe.recv(1))
