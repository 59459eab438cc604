"""The example service's README, and the guide to production, which uses that service."""

import contextlib
import json
import os
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import httpx
import pytest

from playhead.runtime.hook_table import switches
from tests.acceptance.services.hosts import free_port
from tests.docs.examples import examples
from tests.docs.model import calling
from tests.docs.shell import quick
from tests.support.debugger import debugging
from tests.support.programs import cli, python
from tests.support.server import chat
from tests.support.shared import REPOSITORY

README, GUIDE = "examples/service/README.md", "docs/guides/production.md"


@pytest.fixture(autouse=True)
def service(tmp_path):
    for file in (REPOSITORY / "examples/service").glob("*.py"):
        shutil.copy(file, tmp_path)


@contextlib.contextmanager
def started(example, **variables):
    """Run a block's command, with a free port for 8000. Yield the port."""
    port = free_port()
    line = Path(example.save("start.sh")).read_text().replace("8000", str(port))
    environment = os.environ | {"PORT": str(port), **variables}
    with subprocess.Popen(shlex.split(line), env=environment, stdout=sys.stderr) as process:
        try:
            while not _answers(port):
                assert process.poll() is None
                time.sleep(0.1)
            yield port
        finally:
            process.terminate()
    os.remove("shop.db")


def _answers(port):
    with contextlib.suppress(httpx.TransportError):
        return httpx.get(f"http://127.0.0.1:{port}/docs", verify=False)


@examples(README, start="python serve.py", talk="curl", look="$ playhead show")
def test_the_example_service_starts_with_one_command_and_replays(start, talk, look):
    with started(start) as port:
        _, refunded = talk.run_in_shell({"localhost:8000": f"127.0.0.1:{port}"})
    assert "Refund of 4000 EUR sent." in refunded
    _, replayed = look.run_in_shell()
    assert "Calls: 8 recorded.\n  The digests are equal" in replayed
    assert not Path("shop.db").exists()


def refunding(request):
    if request.json["messages"][-1]["role"] == "tool":
        return chat("Sorry about the lamp.")
    return calling("refund", {"order": "A-1042", "amount": 4000})


@examples(
    GUIDE,
    keys="openssl",
    start="--port 8000",
    find="playhead runs",
    replay="$ playhead replay",
    debug="import playhead",
)
def test_a_request_goes_from_production_to_a_debugger(
    keys, start, find, replay, debug, server, monkeypatch, tmp_path
):
    server.respond = refunding
    with monkeypatch.context() as production:
        production.setenv("PLAYHEAD_DISABLE", ",".join(set(switches()) - {"httpx2"}))
        assert "Problem:" not in keys.run_in_shell()[-1]
    with monkeypatch.context() as production:
        production.setenv("PLAYHEAD_SIGNING_KEY", "signing.pem")
        with started(start, OPENAI_BASE_URL=f"{server.url}/v1", OPENAI_API_KEY="key") as port:
            question = {"user": "ada", "session": "81", "message": "Refund my lamp"}
            httpx.post(f"http://127.0.0.1:{port}/chat", json=question, timeout=60)
        *_, public_key = find.run_in_shell({"0e04453f": "last"})
    shutil.rmtree(".playhead")
    os.remove("signing.pem")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "laptop"))
    Path("playhead.keys").write_text(public_key)
    replay.run_in_shell()

    site = json.loads(quick("show", "incident.playhead", "llm#2"))[0]["site"]
    line = int(site.rpartition(":")[2])
    with debugging(debug.save("debug.py"), os.path.abspath("app.py"), line - 1) as editor:
        assert [editor.evaluate_at_next_stop("len(new)") for _ in range(2)] == ["1", "3"]

    lines = Path("app.py").read_text().splitlines(keepends=True)
    lines.insert(line - 1, "            breakpoint()\n")
    Path("app.py").write_text("".join(lines))
    typed = "continue\np new[-1]\ncontinue\n"
    for done in (
        cli("replay", "incident.playhead", stdin=typed),
        python(debug.save("debug.py"), stdin=typed),
    ):
        assert done.returncode == 0, done.stderr
        assert "'content': 'Refund of 4000 EUR sent.'}" in done.stdout
