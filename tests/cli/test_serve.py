"""`playhead serve`, as a command."""

import json
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import tempfile
import urllib.request
from pathlib import Path

import httpx
import openai
import pytest

import playhead
from playhead.boundary.scope import ProcessState
from playhead.serve import server as serving_command
from tests.support.commands import command
from tests.support.programs import PYTHON, write
from tests.support.server import chat, chat_event, event_stream
from tests.support.shared import REPOSITORY

NODE_OPENAI = "6.49.0"
# The tests' own environment loses its proxies, which npm may need.
AMBIENT = dict(os.environ)

HI = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
CALLER = """
import json, os, sys, urllib.request
body = {"model": "m", "messages": [{"role": "user", "content": sys.argv[1]}]}
url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
try:
    print(urllib.request.urlopen(url, json.dumps(body).encode()).status)
except OSError as error:
    print(error.status)
print(os.environ["OPENAI_API_KEY"])
sys.exit(int(sys.argv[2]))
"""


@pytest.fixture
def recorded(log, server):
    with playhead.run("agent"):
        httpx.post(f"{server.url}/v1/chat/completions", json=HI, verify=False)
    server.stop()
    playhead.flush()
    ProcessState.scope = None


def calling(said, status=0):
    return "--", PYTHON, "-S", write("caller.py", CALLER), said, status


def test_a_command_gets_the_base_urls_and_no_real_key(recorded, capfd, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "a real key")

    status, report = command("serve", "last", *calling("Hi"))

    assert (status, capfd.readouterr().out.split()) == (0, ["200", "playhead-replay-placeholder"])
    assert "Calls: 1 recorded." in report
    assert report.index("tools run for real, and `serve` cannot stop them") < report.index("Calls")


@pytest.mark.parametrize(
    ("options", "said", "exits", "status", "words"),
    [
        ((), "Bye", 0, 1, "Diverged: llm#1"),
        (("--match", "order"), "Bye", 0, 0, "Calls: 1 stale."),
        (("--ignore", "messages[*].content"), "Bye", 0, 0, "Calls: 1 recorded."),
        ((), "Hi", 3, 1, "The command exited with status 3"),
    ],
)
def test_the_status_says_whether_it_holds(recorded, options, said, exits, status, words):
    got, report = command("serve", "last", *options, *calling(said, exits))

    assert got == status
    assert report.count(words) == 1


def test_a_command_that_never_calls_leaves_the_recording_unused(recorded):
    status, report = command("serve", "last", "--", PYTHON, "-S", "-c", "")

    assert status == 1
    assert "left unused" in report


def test_what_cannot_be_done_is_said(recorded):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for arguments, words in [
            (("--port", taken.getsockname()[1]), "the port is in use"),
            (("--match", "loose"), "--match is"),
            (("--ignore", "llm#9"), "matches no node"),
            (("--", "./absent"), "cannot be started"),
        ]:
            with pytest.raises(playhead.PlayheadError, match=words):
                command("serve", "last", *arguments)


def test_sigterm_ends_it_with_a_report(recorded):
    arguments = [PYTHON, "-m", "playhead", "serve", "last", "--json"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = json.loads(process.stdout.readline())["variables"]["OPENAI_BASE_URL"]
            urllib.request.urlopen(f"{url}/chat/completions", json.dumps(HI).encode()).close()
        finally:
            process.terminate()
        report = json.loads(process.stdout.readline())

    assert (process.returncode, report["holds"], report["unused"]) == (0, True, [])
    assert report["served"] == [{"selector": "llm#1", "source": "recorded"}]


def test_it_prints_what_to_set_and_ctrl_c_ends_it(recorded, monkeypatch):
    wait = serving_command.wait_for_signal

    def interrupted(announce):
        wait(lambda: [announce(), signal.raise_signal(signal.SIGINT)])

    monkeypatch.setattr(serving_command, "wait_for_signal", interrupted)

    status, output = command("serve", "last")

    assert (status, output.splitlines()[-1]) == (1, "  Unused: llm#1")
    assert re.search(r"^export OPENAI_BASE_URL=http://127.0.0.1:\d+/v1$", output, re.M)


@pytest.fixture
def node_modules(tmp_path):
    if not (shutil.which("node") and shutil.which("npm")):
        pytest.skip("Node.js and npm are not installed")
    folder = REPOSITORY / ".components" / f"node-openai-{NODE_OPENAI}"
    if not folder.exists():
        folder.parent.mkdir(exist_ok=True)
        unfinished = Path(tempfile.mkdtemp(dir=folder.parent))
        flags = ["--no-package-lock", "--no-save", "--no-audit", "--no-fund", "--ignore-scripts"]
        install = ["npm", "install", *flags, "--prefix", unfinished, f"openai@{NODE_OPENAI}"]
        subprocess.run(install, env=AMBIENT, check=True)
        unfinished.rename(folder)
    (tmp_path / "node_modules").symlink_to(folder / "node_modules")


NODE_AGENT = """
import OpenAI from "openai";

const client = new OpenAI();
const messages = [{ role: "user", content: "Is it warm in Zürich?" }];
const first = await client.chat.completions.create({ model: "m", temperature: 1.0, messages });
const [call] = first.choices[0].message.tool_calls;
messages.push({ role: "tool", tool_call_id: call.id, content: "21" });
const pieces = [];
const stream = client.chat.completions.stream({ model: "m", messages });
stream.on("content", (piece) => pieces.push(piece));
const { content } = await stream.finalMessage();
const refused = process.argv[2] && await client.chat.completions
  .create({ model: "m", messages: [] })
  .catch((error) => [error.constructor.name, error.code]);
console.log(JSON.stringify({ tool: call.function.name, pieces, content, refused }));
"""


def test_nodes_openai_package_replays_a_run_that_python_recorded(node_modules, log, server, capfd):
    function = {"name": "weather", "arguments": "{}"}
    events = [
        chat_event("Yes, "),
        chat_event("21 °C."),
        chat_event(None, "stop"),
        b"data: [DONE]\n\n",
    ]
    server.respond = lambda request: (
        event_stream(events)
        if request.json.get("stream")
        else chat(None, tool_calls=[{"id": "c1", "type": "function", "function": function}])
    )
    with playhead.run("agent"), openai.OpenAI(api_key="k", base_url=server.url) as client:
        messages = [{"role": "user", "content": "Is it warm in Zürich?"}]
        client.chat.completions.create(model="m", temperature=1.0, messages=messages)
        messages.append({"role": "tool", "tool_call_id": "c1", "content": "21"})
        list(client.chat.completions.create(model="m", messages=messages, stream=True))
    server.stop()
    playhead.flush()
    ProcessState.scope = None
    agent = "serve", "last", "--", "node", write("agent.mjs", NODE_AGENT)

    status, report = command(*agent)

    assert (status, "Calls: 2 recorded." in report) == (0, True), report
    seen = json.loads(capfd.readouterr().out)
    assert seen == {"tool": "weather", "pieces": ["Yes, ", "21 °C."], "content": "Yes, 21 °C."}

    status, report = command(*agent, "and one call more")

    assert (status, report.count("Divergence at")) == (1, 1)
    refused = json.loads(capfd.readouterr().out)["refused"]
    assert refused == ["BadRequestError", "playhead_divergence"]


def test_a_span_file_is_served_as_unsigned(recorded):
    command("export", "last", "--format", "otlp-json", "-o", "spans.json")

    assert "The recording is unsigned" in command("serve", "spans.json", "--", "true")[1]
    assert "unsigned" not in command("serve", "last", "--", "true")[1]


def test_no_real_key_of_a_provider_reaches_the_command(recorded, monkeypatch, capfd):
    for name in ("GOOGLE_API_KEY", "ANTHROPIC_AUTH_TOKEN", "AWS_BEARER_TOKEN_BEDROCK"):
        monkeypatch.setenv(name, "a real key")
    monkeypatch.delenv("AZURE_OPENAI_AD_TOKEN", raising=False)

    command("serve", "last", "--", "env")

    seen = capfd.readouterr().out
    assert "GOOGLE_API_KEY=playhead-replay-placeholder" in seen
    assert "a real key" not in seen
    assert "AZURE_OPENAI_AD_TOKEN" not in seen


def test_advice_names_only_flags_that_serve_has(recorded):
    call = shlex.join(calling("Hi")[1:])

    status, report = command("serve", "last", "--", "sh", "-c", f"{call}; {call}")

    assert status == 1
    assert "one too many" in report
    assert set(re.findall(r"--\w+", report)) <= {"--match", "--ignore"}
