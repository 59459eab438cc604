"""Small projects for the gate to judge, in the test's folder."""

import contextlib
import importlib
import json
from pathlib import Path

from tests.support.commands import command
from tests.support.programs import write


def module(name, source):
    write(f"{name}.py", source)
    importlib.invalidate_caches()
    return importlib.import_module(name)


def keep(name, agent, *arguments):
    with contextlib.suppress(LookupError):  # How these agents fail on purpose.
        agent(*arguments)
    Path("kept").mkdir(exist_ok=True)
    command("export", "last", "-o", f"kept/{name}.playhead")


def gate(*flags):
    """The exit status, the JSON report, and what was printed."""
    status, output = command("gate", "kept", "--json-file", "report.json", *flags)
    return status, json.loads(Path("report.json").read_text()), output


def rows(report):
    return {row["name"]: row for row in report["recordings"]}


def outcomes(row):
    return {f"{each['fault']}@{each['node']}": each["outcome"] for each in row["scenarios"]}
