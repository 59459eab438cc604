"""How long `playhead gate` takes, at its defaults, over 50 of tau-bench's airline runs.

Each run is recorded from loopback through the `openai` client, with its default retries, and kept
as a bundle. The customer's turns and the tools' results are scripted. Recording is not timed.

    python benchmarks/gate.py [RUNS] [FLAGS OF THE GATE...]
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[1]
DATA = REPOSITORY.parent / "shared" / "data" / "airline-runs.jsonl"

AGENT = """
import json

import openai

import playhead

client = openai.OpenAI()


@playhead.agent
def converse(script):
    messages = []
    for scripted in script:
        if scripted["role"] == "assistant":
            reply = client.chat.completions.create(model="gpt-4o", messages=messages)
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


def record(runs: list[dict]) -> None:
    import playhead
    from playhead.runtime.exporting import export
    from tests.support.server import Server, chat

    with Server() as server:
        os.environ.update(OPENAI_BASE_URL=f"{server.url}/v1", OPENAI_API_KEY="unused")
        playhead.init()
        from airline import converse

        for number, run in enumerate(runs):
            script = run["messages"]
            server.respond = lambda request, s=script: chat(**s[len(request.json["messages"])])
            converse(script)
            export("last", None, Path(f"recordings/run{number:02}.playhead"), "bundle")
    del os.environ["OPENAI_BASE_URL"], os.environ["OPENAI_API_KEY"]


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main(count: str = "50", *flags: str) -> None:
    if not DATA.exists():
        sys.exit(f"This needs {DATA}, which is not in the repository.")
    runs = [json.loads(line) for line in DATA.read_text().splitlines()[: int(count)]]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["XDG_CONFIG_HOME"] = str(Path(folder, "config"))
        sys.path[:0] = [folder, str(REPOSITORY)]
        Path("airline.py").write_text(AGENT)
        Path("recordings").mkdir()
        record(runs)
        command = [sys.executable, "-m", "playhead", "gate", "recordings", "--json", *flags]
        began, used = time.monotonic(), cpu_seconds()
        done = subprocess.run(command, stdout=subprocess.PIPE, check=False)
        wall, cpu = time.monotonic() - began, cpu_seconds() - used
    if not done.stdout:
        sys.exit(done.returncode)
    report = json.loads(done.stdout)
    rows = report["recordings"]
    for row in rows:
        if row["status"] != "holds":
            sys.exit(f"{row['name']} did not hold, so the time means nothing: {row['reason']}")
    print(
        f"{len(rows)} recordings, {sum(len(row['scenarios']) for row in rows)} of "
        f"{sum(row['possible'] for row in rows)} scenarios: {report['survived']} survived, "
        f"{report['failed']} failed, {report['inconclusive']} inconclusive"
    )
    print(f"{wall:.0f} s of wall time and {cpu:.0f} s of CPU time, on {os.cpu_count()} cores")


if __name__ == "__main__":
    main(*sys.argv[1:])
