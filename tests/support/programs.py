"""Runs the `playhead` command, and small programs, in processes of their own."""

import glob
import json
import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

from tests.support import warm_cli

PYTHON = sys.executable


def write(name, source):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    save(name, textwrap.dedent(source))
    return name


def save(name, source):
    """Write a file. Python would miss an edit that keeps its size and comes in the same second."""
    path = Path(name)
    path.write_text(source)
    for cached in path.parent.glob(f"__pycache__/{glob.escape(path.stem)}.*.pyc"):
        cached.unlink()


def python(*arguments, env=None, stdin="", timeout=120):
    command = [PYTHON, *map(str, arguments)]
    environment = {**os.environ, **(env or {})}
    return subprocess.run(
        command, env=environment, input=stdin, capture_output=True, text=True, timeout=timeout
    )


def complaints(done):
    """Its standard error, less the warning that a run made no call."""
    return re.sub(r"playhead: this run made no call.*\n", "", done.stderr)


def _command(*arguments, env=None, stdin="", timeout=120):
    environment = {name: os.fspath(each) for name, each in {**os.environ, **(env or {})}.items()}
    if not (warm_cli.fits(environment) and warm_cli.in_use.acquire(blocking=False)):
        return python("-m", "playhead", *arguments, env=env, stdin=stdin, timeout=timeout)
    try:
        return warm_cli.run(list(map(str, arguments)), environment, stdin, timeout)
    finally:
        warm_cli.in_use.release()


def cli(*arguments, status=0, **options):
    """Run `playhead`, and require its exit status."""
    done = _command(*arguments, **options)
    assert done.returncode == status, f"{done.stdout}\n{done.stderr}"
    return done


def cli_json(*arguments, **options):
    return json.loads(cli(*arguments, "--json", **options).stdout)
