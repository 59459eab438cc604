"""What the tests of RQ's and Celery's workers share."""

import json

import playhead
from tests.support.programs import cli
from tests.support.services import run_ids

ASK = """
import json, os, urllib.request

def ask(text):
    body = json.dumps({"model": "gpt-4o", "messages": [{"role": "user", "content": text}]})
    url = os.environ["MODEL_URL"] + "/v1/chat/completions"
    headers = {"Content-Type": "application/json"}
    with urllib.request.urlopen(urllib.request.Request(url, body.encode(), headers)) as response:
        return json.load(response)["choices"][0]["message"]["content"]
"""


def job_runs():
    """The runs of jobs, oldest first."""
    runs = map(playhead.load, run_ids())
    return [run for run in runs if run.root.attributes["playhead.run.root"] == "job"]


def all_text(run):
    """What a bundle of the run would hold."""
    nodes = [node for each in (run, *run.startup_runs) for node in each.nodes]
    return json.dumps([(node.name, node.input_data, node.output_data) for node in nodes])


def assert_replays(run, *options, **more):
    done = cli("replay", run.id, "--json", *options, **more)
    report = json.loads(done.stdout)
    assert report["holds"], done.stderr
    assert report["proven"] or run.root.state == "raised", done.stderr
