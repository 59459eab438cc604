"""The demo's agent, away from the checkout, with Playhead installed as a user would install it."""

import json
import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.support import witness
from tests.support.shared import REPOSITORY

pytestmark = pytest.mark.timeout(900)

EXAMPLES = REPOSITORY / "examples"
# Taken before each test's own settings hide pip's configuration and proxy.
ENVIRONMENT = dict(os.environ)
if constraints := os.environ.get("CONSTRAINTS"):  # As `make test` sets it.
    pinned = (REPOSITORY / constraints).as_uri()
    ENVIRONMENT |= {"PIP_CONSTRAINT": pinned, "PIP_BUILD_CONSTRAINT": pinned}


def output_of(*command, env=None):
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, f"{command}\n{done.stdout}\n{done.stderr}"
    return done.stdout


def install(requirement, folder):
    output_of(sys.executable, "-m", "venv", "--without-pip", folder)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin" / "python"]
    output_of(*pip, "install", "--no-compile", requirement, "openai", env=ENVIRONMENT)
    return folder


def assert_records_and_replays(venv):
    env = {**os.environ, "PATH": f"{venv / 'bin'}{os.pathsep}{os.defpath}"}
    env.pop("PYTHONPATH", None)
    where = output_of("python", "-c", "import playhead; print(playhead.__file__)", env=env)
    assert where.startswith(str(venv))

    shutil.copy(EXAMPLES / "support_agent.py", ".")
    witness.stand_in_for("payments.txt")
    agent = ["python", "support_agent.py", "Refund order A-1042."]
    command = [sys.executable, EXAMPLES / "stand_in.py"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as stand_in:
        try:
            model = {"OPENAI_BASE_URL": stand_in.stdout.readline().strip(), "OPENAI_API_KEY": "k"}
            said = output_of("playhead", "record", "--", *agent, env=env | model)
        finally:
            stand_in.terminate()
    assert "4000 EUR" in said
    assert witness.seen() == ["A-1042", "4000", "EUR"]

    report = json.loads(output_of("playhead", "replay", "last", "--json", env=env))
    assert report["proven"]
    assert report["digest"] == report["recorded_digest"]
    kinds = [node["kind"] for node in report["result"]["nodes"]]
    assert kinds == ["agent", "agent", "retrieval", "llm", "tool", "llm"]
    assert witness.seen() == []
    assert output_of("playhead", "verify", env=env).endswith("Verified.\n")
    output_of("playhead", "view", "last", "-o", "page.html", env=env)


def test_the_agent_records_and_replays_with_a_built_wheel(tmp_path):
    # With no format named, the wheel is built from the source archive, which checks both.
    output_of(sys.executable, "-m", "build", "--outdir", "dist", REPOSITORY, env=ENVIRONMENT)
    (wheel,) = tmp_path.glob("dist/*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert set(archive.namelist()) >= {
            "playhead/process/startup/sitecustomize.py",
            "playhead/py.typed",
            "playhead_exporter/py.typed",
            "playhead_semconv/py.typed",
        }

    assert_records_and_replays(install(wheel, tmp_path / "venv"))


@pytest.mark.skipif(
    not ((REPOSITORY / ".git").exists() and shutil.which("git")),
    reason="needs git, and a git checkout to install from",
)
@pytest.mark.slow
def test_the_agent_records_and_replays_with_the_last_commit_from_a_git_url(tmp_path):
    assert_records_and_replays(install(f"git+{REPOSITORY.as_uri()}", tmp_path / "venv"))
