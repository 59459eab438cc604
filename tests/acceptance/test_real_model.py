"""A real model that samples: no two runs are alike, yet each replays exactly.

`make test-model` runs these. They start the model's server, and stop it before a plain replay.
"""

import contextlib
import json
import os
import socket
import subprocess
import time
import urllib.request
from dataclasses import dataclass

import openai
import pytest

import playhead
from tests.support.programs import PYTHON, python
from tests.support.replays import divergence, replayed
from tests.support.shared import REPOSITORY

pytestmark = [pytest.mark.model, pytest.mark.timeout(1800)]

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = "Invent a name and a slogan for a lamp shop."
VARIED_RUNS = 10
# `transformers serve` decodes greedily unless it is sent this.
SAMPLING = {"generation_config": '{"do_sample": true, "top_k": 0}'}
# Taken before each test's own settings hide the proxy that the download may need.
ENVIRONMENT = dict(os.environ)


@dataclass(frozen=True)
class Live:
    id: str
    pieces: list[str]


@playhead.agent(exclude=["url"])
def copywriter(url, prompt, stream, sampling=True):
    with openai.OpenAI(base_url=f"{url}/v1", api_key="none", max_retries=0) as client:
        answer = client.chat.completions.create(
            model=MODEL,
            messages=[{"role": "user", "content": prompt}],
            max_tokens=32,
            temperature=1.0 if sampling else 0.0,
            stream=stream,
            extra_body=SAMPLING if sampling else None,
        )
        if stream:
            return [chunk.choices[0].delta.content or "" for chunk in answer if chunk.choices]
        return [answer.choices[0].message.content]


@contextlib.contextmanager
def model_server(output):
    if "MODEL_VENV" not in ENVIRONMENT:
        pytest.fail("MODEL_VENV is not set. Run these tests with `make test-model`.")
    program = REPOSITORY / os.path.expanduser(ENVIRONMENT["MODEL_VENV"]) / "bin" / "transformers"
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [program, "serve", MODEL, "--host", "127.0.0.1", "--port", str(port)]
    with output.open("w") as file:
        server = subprocess.Popen(command, env=ENVIRONMENT, stdout=file, stderr=file)
    try:
        url = f"http://127.0.0.1:{port}"
        while not answers(url):
            assert server.poll() is None, f"The model's server ended:\n{output.read_text()}"
            time.sleep(0.5)
        yield url
    finally:
        server.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            server.wait(30)
        server.kill()
        server.wait()


def answers(url):
    try:
        with urllib.request.urlopen(f"{url}/health", timeout=5):
            return True
    except OSError:
        return False


def live_run(url, stream):
    pieces = copywriter(url, PROMPT, stream)
    return Live(playhead.load("last").id, pieces)


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
def test_two_live_runs_differ_and_each_replays_with_the_server_stopped(log, tmp_path, stream):
    with model_server(tmp_path / "server.txt") as url:
        first, second = live_run(url, stream), live_run(url, stream)
    assert not answers(url)

    assert "".join(first.pieces) != "".join(second.pieces)
    assert playhead.load(first.id).digest != playhead.load(second.id).digest
    for live in (first, second):
        assert (len(live.pieces) > 1) == stream
        assert replayed(lambda: copywriter(url, PROMPT, stream), live.id) == live.pieces
        print(f"\n{playhead.load(live.id).digest[:19]} {''.join(live.pieces)!r}", end=" ")

    changed = PROMPT.replace("lamp", "shoe")
    assert "shoe" in divergence(lambda: copywriter(url, changed, stream), first.id)


def varied(url, sampling):
    """What `playhead vary` finds in the model's layer of a new run."""
    copywriter(url, PROMPT, False, sampling)
    playhead.flush()
    program = f"from {__name__} import *; copywriter({url!r}, PROMPT, False, {sampling})"
    arguments = "vary", "last", "-n", VARIED_RUNS, "--json", "--", PYTHON, "-c", program
    done = python("-m", "playhead", *arguments, env={"PYTHONPATH": str(REPOSITORY)}, timeout=900)
    assert done.returncode in (0, 1), done.stderr
    model = json.loads(done.stdout)["layers"][0]
    print(f"\nsampling {sampling}: {model['outcome']}, parts at {model['parts_at']}", end=" ")
    return model


def test_vary_finds_the_variation_that_sampling_brings(log, tmp_path):
    with model_server(tmp_path / "server.txt") as url:
        sampled, greedy = varied(url, True), varied(url, False)

    for model in (sampled, greedy):
        assert model["live_calls"] == model["outcome"]["known"] == VARIED_RUNS
    assert sampled["outcome"]["interval"][0] > 0.5
    assert list(sampled["parts_at"]) == ["llm#1"]
    # Greedy decoding need not repeat itself on every machine, so no count is required of it.
    assert greedy["outcome"]["count"] < sampled["outcome"]["count"]
