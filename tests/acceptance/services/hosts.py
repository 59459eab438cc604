"""The two machines of these tests: the one that records a service, and the one that replays it."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx

from tests.support.commands import command
from tests.support.programs import save

APPS = Path(__file__).with_name("apps")
BIN = Path(sys.executable).parent


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def _deploy(folder):
    shutil.copytree(APPS, folder / "app", ignore=shutil.ignore_patterns("__pycache__"))
    (folder / "home").mkdir()
    return folder / "app"


class Production(contextlib.ExitStack):
    """Runs programs under `playhead record --per-request`, and stops them as a platform would."""

    def __init__(self, folder, variables):
        super().__init__()
        self.folder, self.log = _deploy(folder), folder / "log"
        own = {"PATH": str(BIN), "HOME": str(folder / "home"), "PLAYHEAD_LOG": str(self.log)}
        self.variables = own | variables
        self._processes = []

    def run(self, line):
        words, where = line.split(), {"cwd": self.folder, "env": self.variables}
        done = subprocess.run(words, capture_output=True, text=True, **where)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def record(self, line):
        words = ["playhead", "record", "--per-request", "--", *line.split()]
        with (self.folder.parent / "output").open("a") as file:
            where = {"cwd": self.folder, "env": self.variables, "stdout": file, "stderr": file}
            self._processes.append(subprocess.Popen(words, start_new_session=True, **where))
        self.callback(self._stop, self._processes[-1])

    @property
    def output(self):
        return (self.folder.parent / "output").read_text()

    @property
    def verifier_key(self):
        return command("keys", "--log", self.log)[1].strip()

    def wait_until(self, is_done):
        deadline = time.monotonic() + 600
        while not is_done():
            assert all(each.poll() is None for each in self._processes), self.output
            assert time.monotonic() < deadline, self.output
            time.sleep(0.1)

    def wait_for_server(self, url):
        def answers():
            with contextlib.suppress(httpx.TransportError):
                return httpx.get(f"{url}/health", verify=False).raise_for_status()

        self.wait_until(answers)

    @staticmethod
    def _stop(process):
        # After one signal, RQ sometimes waits a minute for a thread of its own.
        for seconds in (5, 120):
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(seconds)
                return
        os.killpg(process.pid, signal.SIGKILL)
        raise TimeoutError(f"{process.args} did not stop.")

    def playhead(self, *arguments):
        """Run a command on the log, in this process. Return its JSON."""
        status, output = command(*arguments, "--log", self.log, "--json")
        assert status == 0, output
        return json.loads(output)


class Laptop:
    """Has the code and the service's public key, in another folder and home, and no variables."""

    def __init__(self, folder, verifier_key):
        self.folder, self._variables = _deploy(folder), {"HOME": str(folder / "home")}
        (self.folder / "playhead.keys").write_text(f"{verifier_key}\n")
        (self.folder / "pyproject.toml").touch()
        (self.folder / "bundles").mkdir()

    def run(self, program, *arguments):
        words = [BIN / program, *map(str, arguments)]
        where = {"cwd": self.folder, "env": self._variables}
        return subprocess.run(words, capture_output=True, text=True, **where)

    def __enter__(self):
        words, pipe = [sys.executable, Path(__file__).with_name("replay_many.py")], subprocess.PIPE
        where = {"cwd": self.folder, "env": self._variables}
        self._pool = subprocess.Popen(words, stdin=pipe, stdout=pipe, text=True, **where)
        return self

    def __exit__(self, *_):
        self._pool.communicate()

    def replay(self, runs):
        """Return for each run None if its replay is proven, and otherwise why it is not."""
        print(json.dumps([str(run["file"]) for run in runs]), file=self._pool.stdin, flush=True)
        return json.loads(self._pool.stdout.readline())

    def playhead(self, *arguments):
        done = self.run("playhead", *arguments, "--json")
        assert done.returncode in (0, 1), done.stderr
        return json.loads(done.stdout)

    @contextlib.contextmanager
    def edited(self, file, old, new):
        path = self.folder / file
        source = path.read_text()
        assert source.count(old) == 1
        save(path, source.replace(old, new))
        try:
            yield
        finally:
            save(path, source)
