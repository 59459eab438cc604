"""Runs the `playhead` command, and small programs, in processes of their own."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

PYTHON = sys.executable


def write(name, source):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(textwrap.dedent(source))
    return name


def python(*arguments, env=None, stdin="", timeout=120):
    command = [PYTHON, *map(str, arguments)]
    environment = {**os.environ, **(env or {})}
    return subprocess.run(
        command, env=environment, input=stdin, capture_output=True, text=True, timeout=timeout
    )


def cli(*arguments, status=0, **options):
    """Run `playhead`, and require its exit status."""
    done = python("-m", "playhead", *arguments, **options)
    assert done.returncode == status, f"{done.stdout}\n{done.stderr}"
    return done


def cli_json(*arguments, **options):
    return json.loads(cli(*arguments, "--json", **options).stdout)
