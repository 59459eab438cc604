"""A user's project: a git repository, its clones, and pytest run in either."""

import contextlib
import io
import os
import subprocess
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import pytest

import playhead
from playhead.boundary.scope import ProcessState
from playhead.runtime import record_session

SHOP = """
    import asyncio
    import os

    import playhead

    calls = []

    @playhead.tool
    def refund(amount):
        calls.append(amount)
        with open(os.environ["WITNESS"], "w") as effects:
            print(amount, file=effects)
        return f"sent {amount}"

    @playhead.agent
    def support(amount):
        return refund(amount)

    @playhead.agent
    async def support_async(amount):
        await asyncio.sleep(0)
        return refund(amount)
"""


@dataclass
class Session:
    status: int
    output: str
    outcomes: dict

    def failed(self):
        return {name for name, outcome in self.outcomes.items() if outcome not in ("", "skipped")}


def git(*arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    subprocess.run(["git", *identity, *map(str, arguments)], check=True, capture_output=True)


def enter_project():
    git("init", "project")
    os.chdir("project")


def enter_fresh_clone(monkeypatch):
    """As another user, with no log, no key of any kind, and no first checkout to lean on."""
    git("add", "-A")
    git("commit", "-m", "Keep")
    project = Path.cwd()
    git("clone", project, project.parent / "clone")
    os.chdir(project.parent / "clone")
    project.rename(project.with_name("gone"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(project.parent / "another-user"))
    for name in [name for name in os.environ if name.startswith(("OPENAI_", "PLAYHEAD_"))]:
        monkeypatch.delenv(name)
    assert not list(Path().rglob("log.db"))


def stop_recording():
    playhead.flush()
    ProcessState.scope = record_session._State.settings = None


def plain_pytest(*arguments, only=None):
    """The `pytest` command, in no activated environment, with all plugins or `only` these."""
    environment = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")}
    if only is not None:
        environment["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
        arguments += tuple(f"-p{name}" for name in ["playhead", *only])
    command = [Path(sysconfig.get_path("scripts"), "pytest"), *arguments, "--junitxml=report.xml"]
    done = subprocess.run(
        command, env={**environment, "PATH": os.defpath}, capture_output=True, text=True
    )
    return _session(done.returncode, done.stdout + done.stderr)


def quick_pytest(*arguments):
    """pytest in this process, with only the plugins that are named."""
    with pytest.MonkeyPatch.context() as patch, own_imports():
        patch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
        with contextlib.redirect_stdout(output := io.StringIO()):
            status = pytest.main(
                [
                    "-p",
                    "playhead_pytest.plugin",
                    "-pno:unraisableexception",  # It collects all of this process's garbage.
                    "--capture=sys",
                    "--junitxml=report.xml",
                    *arguments,
                ]
            )
    return _session(status, output.getvalue())


@contextlib.contextmanager
def own_imports():
    """Imports from the current folder, and forgets them afterwards."""
    here = os.getcwd()
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(here)
        patch.setattr(sys, "dont_write_bytecode", True)
        before = set(sys.modules)
        try:
            yield
        finally:
            for name in set(sys.modules) - before:
                if str(vars(sys.modules[name]).get("__file__")).startswith(here):
                    del sys.modules[name]


def _session(status, output):
    """Each test's outcome is empty if it passed, `skipped`, or the text of its failure."""
    assert os.path.exists("report.xml"), output
    outcomes = {}
    for case in ElementTree.parse("report.xml").iter("testcase"):
        texts = [each.tag if each.tag == "skipped" else each.text or each.tag for each in case]
        outcomes[case.get("name")] = "\n".join(texts)
    os.remove("report.xml")
    return Session(status, output, outcomes)


def files_in(folder="."):
    """Every file and folder, but for git's and the log's."""
    paths = (each for each in Path(folder).rglob("*") if not {".git", ".playhead"} & {*each.parts})
    return {str(each): each.is_file() and each.read_bytes() for each in paths}
