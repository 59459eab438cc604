"""How long `playhead gate` takes, at its defaults, over 50 of the airline runs.

Each is recorded from loopback through the `openai` client, with its default retries, and kept as a
bundle. Recording is not timed. `RUNS` gives another number, and `GATE_FLAGS` flags for the gate.
"""

import json
import multiprocessing
import os
import resource
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import playhead
from benchmarks import airline
from benchmarks.peers import scratch
from benchmarks.rows import Row
from playhead.admin.export import export_run

RUNS = int(os.environ.get("RUNS", 50))
FLAGS = shlex.split(os.environ.get("GATE_FLAGS", ""))

# Unlike `airline.Agent`, it is handed its script, so that no replay pays for reading them all.
AGENT = """
import json

import openai

import playhead

client = openai.OpenAI()


@playhead.agent
def converse(user, script):
    messages = []
    for scripted in script:
        if scripted["role"] == "assistant":
            reply = client.chat.completions.create(model="gpt-4o", messages=messages, user=user)
            messages.append(reply.choices[0].message.model_dump(exclude_none=True))
        elif scripted["role"] == "tool":
            [call] = messages[-1]["tool_calls"]
            tool = playhead.tool(name=call["function"]["name"])(lambda **_: scripted["content"])
            result = tool(**json.loads(call["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
        else:
            messages.append(scripted)
    return messages[-1]["content"]
"""


def measure() -> Iterator[Row]:
    scripts = airline.scripts()[:RUNS]
    with tempfile.TemporaryDirectory(dir=scratch()) as name:
        folder = Path(name)
        (folder / "airline_agent.py").write_text(AGENT)
        (folder / "pyproject.toml").touch()  # Or the gate would take the repository's settings.
        with (
            airline.model_server() as url,
            ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process,
        ):
            process.submit(_record, scripts, url, folder).result()
        command = [sys.executable, "-m", "playhead", "gate", "recordings", "--json", *FLAGS]
        environment = {**os.environ, "XDG_CONFIG_HOME": str(folder / "config")}
        began, used = time.monotonic(), _children_seconds()
        done = subprocess.run(
            command, cwd=folder, env=environment, stdout=subprocess.PIPE, check=False
        )
        wall, cpu = time.monotonic() - began, _children_seconds() - used
    if not done.stdout:
        raise AssertionError(f"The gate gave no report, and the status {done.returncode}.")
    report = json.loads(done.stdout)
    rows = report["recordings"]
    for row in rows:
        if row["status"] != "holds":
            raise AssertionError(f"{row['name']} did not hold: {row['reason']}")
    yield Row(
        f"`playhead gate` over {len(rows)} recordings",
        wall,
        "s",
        detail=f"{cpu:.0f} s of CPU; {sum(len(row['scenarios']) for row in rows):,} of "
        f"{sum(row['possible'] for row in rows):,} scenarios: {report['survived']} survived, "
        f"{report['failed']} failed, {report['inconclusive']} inconclusive",
    )


def _record(scripts: list[airline.Script], url: str, folder: Path) -> None:
    os.chdir(folder)
    sys.path.insert(0, str(folder))
    os.environ.update(
        XDG_CONFIG_HOME=str(folder / "config"), OPENAI_BASE_URL=url, OPENAI_API_KEY="unused"
    )
    playhead.init(log=folder / "log")
    from airline_agent import converse

    Path("recordings").mkdir()
    for number, script in enumerate(scripts):
        converse(f"customer-{number}", script)
        export_run("last", None, Path(f"recordings/run{number:02}.playhead"), "bundle")


def _children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
