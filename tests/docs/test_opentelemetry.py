"""The examples on backends, `collect`, other tracers' spans and `serve`."""

import json
import shutil
import urllib.request

import openai
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

import playhead
from tests.docs.examples import examples
from tests.docs.shell import quick
from tests.support.programs import write
from tests.support.server import Server, chat
from tests.support.traces import traced


@examples("docs/guides/backends.md", send="OTEL_SERVICE_NAME=support")
def test_a_backend_gets_the_spans_with_their_content(send, app):
    with Server(lambda request: b"") as backend:
        send.run_in_shell({"http://localhost:4318": backend.url})
    sent = "".join(str(ExportTraceServiceRequest.FromString(x.body)) for x in backend.requests)
    for wanted in ('"support"', '"chat gpt-4o"', '"gen_ai.input.messages"'):
        assert wanted in sent


@examples("docs/guides/backends.md", collect="playhead collect --log fleet")
def test_a_collected_run_replays(collect, app):
    *_, replayed = collect.run_in_shell({"http://127.0.0.1:4318": "$COLLECT"})
    assert f"The digests are equal: {playhead.load('last').digest}" in replayed


@examples("docs/guides/backends.md", several="--log logs/a --log logs/b")
def test_several_logs_are_listed_and_verified_at_once(several, app):
    runs = []
    for log in ("logs/a", "logs/b"):
        playhead.init(log=log)
        app.support("Hi")
        runs.append(playhead.load("last", log=log).id[:12])
        write(f"kept/{runs[-1]}", quick("checkpoint", "--log", log))
    listed, verified = several.run_in_shell()
    assert all(each in listed for each in runs)
    assert verified.splitlines()[-1] == "Verified."


@examples("docs/guides/other-tracers.md", archive="/var/otel/archive")
def test_a_run_in_a_folder_of_span_files_is_listed_and_replayed(archive, app, log):
    app.support("Refund order 7")
    run = playhead.load("last")
    write("archive/.keep", "")
    quick("export", "last", "--format", "otlp-proto", "-o", "archive/spans.otlp")
    listed, replayed = archive.run_in_shell({"/var/otel/": "", "4bf92f35": run.id[:8]})
    assert run.id[:12] in listed
    assert f"The digests are equal: {run.digest}" in replayed


WEATHER = """
    import openai

    messages = [{"role": "user", "content": "Weather in Paris?"}]
    reply = openai.OpenAI().chat.completions.create(model="gpt-4o", messages=messages)
    print(reply.choices[0].message.content)
"""


def answer(question):
    messages = [{"role": "user", "content": question}]
    return openai.OpenAI().chat.completions.create(model="gpt-4o", messages=messages)


@examples(
    "docs/guides/other-tracers.md", foreign='playhead.replay("spans.jsonl")', command="Sunny."
)
def test_openinference_s_spans_replay(foreign, command, app, server):
    from openinference.instrumentation.openai import OpenAIInstrumentor

    server.respond = lambda _: chat("Sunny.")
    traced(lambda: answer("Weather in Paris?"), OpenAIInstrumentor())
    server.stop()
    result = foreign.run_with(playhead=playhead, answer=answer)["replay"].result
    assert [each.source for each in result.select("llm")] == ["recorded"]

    write("app.py", WEATHER)
    command.run_in_shell()


AGENT = """
    const headers = { "content-type": "application/json" };
    const url = `${process.env.OPENAI_BASE_URL}/chat/completions`;
    for (const request of [%s]) {
      const reply = await fetch(url, { method: "POST", headers, body: JSON.stringify(request) });
      console.log((await reply.json()).choices[0].message.content ?? "");
    }
"""


@pytest.mark.skipif(not shutil.which("node"), reason="Node.js is not installed")
@examples("docs/guides/serve.md", command="playhead serve last", alone="--port 8080")
def test_a_run_is_served_to_another_language(command, alone, app, log, server):
    app.support("Refund order 7")
    server.stop()
    bodies = [each.body for each in server.requests]
    write("agent.mjs", AGENT % b", ".join(bodies).decode())
    quick("export", "last", "--format", "otlp-json", "-o", "spans.jsonl")

    def ask(url, body):
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(f"{url}/chat/completions", body, headers)
        with urllib.request.urlopen(request) as reply:
            return json.load(reply)["choices"][0]["message"]["content"]

    def converse(url):
        return [ask(url, each) for each in bodies][-1]

    command.run_in_shell()
    assert alone.run_in_shell({"8080": 0}, visit=converse) == ["I refunded 4000 EUR."]
