"""Runs a web service under `playhead record`, on a loopback port."""

import contextlib
import os
import signal
import socket
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import httpx

from tests.support.programs import PYTHON, cli_json


@dataclass
class Service:
    client: httpx.Client
    process: subprocess.Popen
    output: Path

    def wait_for_runs(self, count):
        """The ids of the ended runs, oldest first, once there are this many."""
        deadline = time.monotonic() + 60
        while len(ended := run_ids()) < count:
            assert time.monotonic() < deadline, self.output.read_text()
            time.sleep(0.1)
        return ended


def run_ids():
    runs = cli_json("runs") if Path(".playhead").exists() else []
    return [run["id"] for run in reversed(runs) if run["status"] != "incomplete"]


@contextlib.contextmanager
def serving(*arguments, flags=("--per-request",), env=None):
    """Run `python ARGUMENTS`, with `{port}` filled in, and stop it as a deployment would."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    record = [PYTHON, "-m", "playhead", "record", *flags, "--"] if flags is not None else []
    command = [*record, PYTHON, *(each.replace("{port}", str(port)) for each in arguments)]
    output = Path(os.environ["XDG_CONFIG_HOME"]).with_name(f"service-{port}.out")
    with output.open("w") as file:
        process = subprocess.Popen(
            command,
            env={**os.environ, **(env or {})},
            stdout=file,
            stderr=file,
            start_new_session=True,
        )
    try:
        deadline = time.monotonic() + 120
        while not _is_listening(port):
            assert process.poll() is None, output.read_text()
            assert time.monotonic() < deadline, output.read_text()
            time.sleep(0.05)
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120) as client:
            yield Service(client, process, output)
        process.terminate()
        process.wait(60)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def text_of(recording):
    """All that a run and its linked runs hold, as text to search."""
    return repr([vars(node) for run in (recording, *recording.linked) for node in run.nodes])
