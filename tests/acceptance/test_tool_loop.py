"""A hand-written tool loop, which does not import Playhead, has no effect in replay."""

import json
import os
import shutil
from pathlib import Path

import pytest

from tests.integrations.frameworks.stand_in import calls, script
from tests.support import witness
from tests.support.disk import snapshot
from tests.support.programs import PYTHON, cli, cli_json, write

LOOP = """
    import json, os, pathlib, subprocess, urllib.request

    def save(name, text):
        with open(f"work/{name}", "a") as file:
            file.write(text)
        return pathlib.Path(f"work/{name}").read_text()

    def shell(command):
        subprocess.run(command, shell=True, check=True)
        return sorted((each.name, each.read_text()) for each in pathlib.Path("work").iterdir())

    os.makedirs("work", exist_ok=True)
    prompt = pathlib.Path("prompt.txt").read_text() + os.environ["TONE"]
    messages = [{"role": "user", "content": prompt}]
    while True:
        body = json.dumps({"model": "gpt-4o", "messages": messages}).encode()
        request = urllib.request.Request(
            os.environ["MODEL"] + "/v1/chat/completions", body, {"Content-Type": "application/json"}
        )
        with urllib.request.urlopen(request) as reply:
            messages.append(said := json.load(reply)["choices"][0]["message"])
        if not said.get("tool_calls"):
            break
        for call in said["tool_calls"]:
            function = call["function"]
            result = globals()[function["name"]](**json.loads(function["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": repr(result)})
            print(result)
    print(said["content"])
"""


@pytest.fixture
def printed(server, monkeypatch):
    server.respond = script(
        calls(("save", {"name": "todo", "text": "milk"})),
        calls(("shell", {"command": 'printf ran > "$WITNESS"; mv work/todo work/done'})),
        "Done.",
    )
    monkeypatch.setenv("MODEL", server.url)
    monkeypatch.setenv("TONE", " Be brief.")
    write("prompt.txt", "Buy milk.")
    done = cli("record", "--", PYTHON, write("loop.py", LOOP))
    assert (done.stdout, witness.seen()) == ("milk\n[('done', 'milk')]\nDone.\n", ["ran"])
    server.requests.clear()
    return done.stdout


@pytest.mark.parametrize("is_elsewhere", [False, True], ids=["in place", "with nothing there"])
def test_it_replays_with_neither_effect(printed, server, monkeypatch, is_elsewhere):
    if is_elsewhere:
        shutil.rmtree("work")
        os.remove("prompt.txt")
        monkeypatch.delenv("TONE")
    before = snapshot()

    done = cli("replay", "last", "--json")

    assert printed in done.stderr
    assert json.loads(done.stdout)["proven"]
    assert (snapshot(), witness.seen(), server.requests) == (before, [], [])


def test_an_edited_prompt_file_diverges_and_is_named(printed):
    Path("prompt.txt").write_text("Buy tea.")
    assert "prompt.txt" in cli_json("replay", "last", status=1)["divergence"]["message"]


def test_an_edited_variable_diverges_and_is_named(printed):
    report = cli_json("replay", "last", status=1, env={"TONE": " Be rude."})
    assert "TONE" in report["divergence"]["message"]
