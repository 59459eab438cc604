"""Runs each `playhead` command in a fork of one process that has already imported it.

The suite runs hundreds of commands, and a new interpreter would spend half a second on each.
"""

import functools
import importlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

_LOADED_ON_FIRST_USE = (
    "playhead.recorder.sinks.log",
    "playhead_exporter.log.bundles.writer",
    "playhead_exporter.log.verification.verifier",
    "playhead_exporter.log.writer",
    "playhead_exporter.otlp.files",
)

_ENVIRONMENT = dict(os.environ)

in_use = threading.Lock()


def fits(environment):
    """Return whether a fork can have this environment. Python reads some variables at startup."""
    changed = {name for name, _ in environment.items() ^ _ENVIRONMENT.items()}
    return not any(name.startswith(("PYTHON", "LC_", "TZ")) or name == "LANG" for name in changed)


@functools.cache
def _server():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen(
        [sys.executable, "-P", __file__], cwd="/", env=_ENVIRONMENT, text=True, **pipes
    )


def run(arguments, environment, stdin, timeout):
    """Run a command in a fork of the server. The caller must hold `in_use`."""
    with tempfile.TemporaryDirectory() as folder:
        streams = [Path(folder, name) for name in ("in", "out", "err")]
        streams[0].write_text(stdin)
        request = arguments, environment, os.getcwd(), list(map(str, streams)), timeout
        print(json.dumps(request), file=_server().stdin, flush=True)
        try:
            status = int(_server().stdout.readline())
        except BaseException:
            _server.cache_clear()  # Its answer must not be taken for that of the next command.
            raise
        return subprocess.CompletedProcess(arguments, status, *(x.read_text() for x in streams[1:]))


def _next_child():
    """Fork for each request, and return only in the child, with that request."""
    with open(os.dup(0)) as requests:
        for line in requests:
            if (child := os.fork()) == 0:
                return json.loads(line)
            os.write(1, b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    os._exit(0)


def _serve():
    from playhead import cli

    cli.build()
    for module in _LOADED_ON_FIRST_USE:
        importlib.import_module(module)
    sys.argv[1:], environment, folder, streams, timeout = _next_child()
    for number, path in enumerate(streams):
        flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND if number else os.O_RDONLY
        os.dup2(os.open(path, flags), number)
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    sys.path.insert(0, folder)
    signal.alarm(timeout)
    cli.main()


if __name__ == "__main__":
    _serve()
