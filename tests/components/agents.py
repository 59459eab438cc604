"""Runs the agents of this folder, and compares what arrived with their own log, `.playhead`."""

import collections
import contextlib
import os
import subprocess
from pathlib import Path

import playhead
from playhead_exporter import otlp
from playhead_exporter.log import Log
from tests.components.servers import HERE
from tests.support import witness
from tests.support.programs import PYTHON, cli, python
from tests.support.server import Server, chat, chat_event, event_stream

OWN_LOG = ".playhead"
QUESTION = "Will it snow in Tromsø?"
ANSWER = "Yes, bring boots."


def shipping_to(endpoint, protocol):
    return {
        "OTEL_EXPORTER_OTLP_ENDPOINT": endpoint,
        "OTEL_EXPORTER_OTLP_PROTOCOL": protocol,
        "OTEL_SERVICE_NAME": "weather",
        "PLAYHEAD_EXPORT_CONTENT": "true",
    }


def model(request):
    if request.json.get("stream"):
        words = [chat_event("Yes, "), chat_event("bring boots."), chat_event(None, "stop")]
        return event_stream([*words, b"data: [DONE]\n\n"])
    function = {"name": "forecast", "arguments": '{"city": "Tromsø"}'}
    return chat(None, tool_calls=[{"id": "call_1", "type": "function", "function": function}])


def record_weather(collector, protocol="grpc", size=0, **settings):
    """Run the weather agent against a model that is gone afterwards, and give its recording."""
    environment = shipping_to(collector.endpoints[protocol], protocol) | settings
    with Server(model) as server:
        done = python(HERE / "weather.py", server.url, size, env=environment)
    assert (done.returncode, done.stdout, done.stderr) == (0, f"{ANSWER}\n", "")
    assert witness.seen() == ["forecast"]
    Path("model-url").write_text(server.url)
    return playhead.load("last", log=OWN_LOG)


def assert_replays(original, source):
    """The run in `source`, a log or span files, replays offline to the original's digest."""
    command = [PYTHON, HERE / "weather.py", Path("model-url").read_text()]
    done = cli("replay", original.id, "--log", source, "--save", "replayed", "--", *command)
    assert done.stdout == f"{ANSWER}\n"
    assert original.digest is not None
    assert playhead.load(Path("replayed")).digest == original.digest
    assert witness.seen() == []
    Path("replayed").unlink()


@contextlib.contextmanager
def crowd(collector, runs, steps):
    """Starts `crowd.py`, and gives the function that lets its runs take their next step."""
    environment = {**os.environ, **shipping_to(collector.endpoints["grpc"], "grpc")}
    command = [PYTHON, HERE / "crowd.py", str(runs), str(steps)]
    with (
        open("crowd.out", "w") as output,
        subprocess.Popen(
            command, env=environment, stdin=subprocess.PIPE, stderr=output, bufsize=0
        ) as process,
    ):
        try:
            yield lambda: process.stdin.write(b"\n")
        except BaseException:
            process.kill()
            raise
    assert process.returncode == 0, Path("crowd.out").read_text()


def entries(log):
    """How many entries a log has."""
    try:
        return sum(head.size for head in Log.open(log).heads())
    except playhead.PlayheadError:
        return 0


def finished(log):
    """The digests of the runs of a log whose roots have arrived, by id."""
    runs = Log.open(log).runs(None) if entries(log) else []
    return {run.id: run.digest for run in runs if run.digest}


def span_counts(log):
    """How often each span is in a log's signed entries, by run id and span id."""
    opened = Log.open(log)
    return collections.Counter(
        (run.id, otlp.decode_span(body).span_id)
        for run in opened.runs(None)
        for body in opened.read(run.id).bodies
    )


def arrived(original, source):
    """Whether a log or span files hold the whole run yet."""
    try:
        found = playhead.load(original.id, log=source)
    except playhead.PlayheadError:
        return False
    return found.status == original.status and len(found.nodes) == len(original.nodes)
