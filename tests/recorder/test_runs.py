import asyncio
import json
import subprocess

import openai
import pytest
from opentelemetry.sdk.trace import TracerProvider

import playhead
from playhead_exporter.log import Log
from playhead_exporter.otlp import decode_span
from tests.support.programs import cli_json
from tests.support.replays import replayed
from tests.support.server import Reply, chat

note = playhead.tool(lambda text: text, name="note")


def stored_spans(log, run_id):
    playhead.flush()
    opened = Log.open(log)
    return [decode_span(body) for body in opened.read(run_id).bodies]


def test_a_model_call_needs_no_decorator_and_has_the_genai_attributes(log, server):
    client = openai.OpenAI(base_url=f"{server.url}/v1", api_key="unused")
    messages = [{"role": "user", "content": "Hi"}]
    client.chat.completions.create(model="gpt-4o", messages=messages, temperature=0.2, seed=7)
    [node] = playhead.load("last").nodes
    assert node.input["body"]["messages"] == messages
    assert node.output == {"status": 200, "body": chat()}
    assert node.site.startswith(__file__)
    expected = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "gpt-4o",
        "gen_ai.request.temperature": 0.2,
        "gen_ai.request.seed": 7,
        "gen_ai.response.model": "gpt-4o-2024-08-06",
        "gen_ai.response.finish_reasons": ("stop",),
        "gen_ai.usage.input_tokens": 11,
        "gen_ai.usage.output_tokens": 3,
        "openai.response.system_fingerprint": "fp_1",
    }
    assert {key: node.attributes.get(key) for key in expected} == expected
    assert stored_spans(log, playhead.load("last").id)[-1].name == "chat gpt-4o"


def test_the_root_says_what_was_running(tmp_path):
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "first"], check=True)
    commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    from tests.support.programs import python, write

    source = "import httpx, playhead; playhead.init(); playhead.agent(lambda: 1, name='a')()"
    python(write("app.py", source))
    facts = playhead.load("last").root.attributes
    assert facts["playhead.run.build_id"] == commit
    assert {"python", "playhead", "httpx"} <= json.loads(facts["playhead.run.versions"]).keys()
    assert facts["playhead.run.redaction"] == ("credentials",)
    subprocess.run([*git, "add", "app.py"], check=True)
    python("app.py")
    assert playhead.load("last").root.attributes["playhead.run.build_id"] == f"{commit}-dirty"


def test_init_twice_still_gives_one_node_for_each_call(log, server):
    playhead.init()
    with playhead.run("twice") as run:
        client = openai.OpenAI(base_url=server.url, api_key="unused")
        client.chat.completions.create(model="gpt-4o", messages=[])
    assert [node.kind for node in playhead.load(run.id).nodes] == ["agent", "llm"]


def test_a_run_inside_a_run_is_a_node_of_it(log):
    with (
        playhead.run("outer", tags={"a": 1}) as outer,
        playhead.run("inner", tags={"b": 2}) as inner,
    ):
        note("x")
    recording = playhead.load(outer.id)
    assert inner.id == outer.id
    assert recording.tags == {"a": 1, "b": 2}
    assert [node.name for node in recording.nodes] == ["outer", "inner", "note"]


def test_the_digest_follows_content_and_nothing_else(log):
    def digest(*texts):
        with playhead.run("same") as run:
            for text in texts:
                note(text)
        return playhead.load(run.id).digest

    assert digest({"a": 1, "b": 2}, "x") == digest("x", {"b": 2, "a": 1})
    distinct = [
        digest(),
        digest("x"),
        digest("x", "x"),
        digest(["x"]),
        digest(("x",)),
        digest(1),
        digest(True),
    ]
    assert len(set(distinct)) == len(distinct)


def test_runs_join_the_applications_trace_without_changing_it(log):
    tracer = TracerProvider().get_tracer("app")

    @playhead.agent
    def agent():
        with tracer.start_as_current_span("between") as between:
            note("x")
        return between

    with tracer.start_as_current_span("request") as request:
        between = agent()
        first = playhead.load("last")
        agent()
    root, tool = first.nodes
    assert between.parent.span_id == request.context.span_id
    assert playhead.load("last").id != first.id
    assert {root.trace_id, playhead.load("last").root.trace_id} == {
        f"{request.context.trace_id:032x}"
    }
    assert root.span_parent_id == f"{request.context.span_id:016x}"
    assert (tool.span_parent_id, tool.parent_id) == (f"{between.context.span_id:016x}", root.id)


def test_the_applications_otel_settings_do_not_thin_the_log(monkeypatch):
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", "always_off")
    monkeypatch.setenv("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT", "10")
    monkeypatch.setenv("OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT", "2")
    playhead.init()
    note("long " * 1000)
    assert playhead.load("last").output == "long " * 1000


def test_credentials_are_in_no_stored_byte(log, server):
    secrets = [
        prefix + "Ab3dEf6hIj9kLm2nOp5qRs8t" + str(n)
        for n, prefix in enumerate(["sk-proj-", "", "", "sk-ant-api03-", "", "ghp_abcdefghijk"])
    ]
    header, query, keyword, prompt, cookie, message = secrets
    server.respond = lambda request: Reply(
        chat(), headers={"Set-Cookie": f"session={cookie}; Path=/"}
    )

    @playhead.tool
    def deploy(password):
        raise PermissionError(f"{message} was refused")

    @playhead.agent
    def agent():
        client = openai.OpenAI(
            base_url=server.url, api_key=header, default_query={"api_key": query}
        )
        client.chat.completions.create(
            model="m", messages=[{"role": "user", "content": f"Try {prompt}"}]
        )
        with pytest.raises(PermissionError):
            deploy(password=keyword)

    agent()
    stored = repr(stored_spans(log, playhead.load("last").id))
    assert prompt in server.requests[0].body.decode()
    assert [secret for secret in secrets if secret in stored] == []
    assert "[REDACTED:credentials]" in stored
    replayed(agent)


def test_a_key_inside_binary_data_is_not_stored(log):
    key = b"sk-proj-" + b"Ab3dEf6hIj9kLm2nOp5qRs8t"
    note(b"\xff\x00" + key + b" \xfe")
    recording = playhead.load("last")
    assert recording.input["text"] == recording.output
    assert recording.output.startswith(b"\xff\x00[REDACTED:credentials]")
    assert key[8:] not in recording.output


def test_a_run_that_has_ended_can_be_read_at_once_by_another_process(log):
    with playhead.run("blocking") as run:
        note("x")
    shown = cli_json("show", run.id)
    assert (shown["status"], shown["origin"]) == ("ok", "recorded")

    async def main():
        async with playhead.run("awaited"):
            note("x")
        assert cli_json("runs")[0]["status"] == "ok"
        note("a run of one node")
        assert await playhead.aflush()
        opened = Log.open(log)
        return [run.name for run in opened.runs()]

    assert asyncio.run(main()) == ["note", "awaited", "blocking"]
