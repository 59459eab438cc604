"""Span files that real instrumentations wrote of one small agent."""

import asyncio
import json

import openai
import pytest

import playhead
from playhead_exporter.errors import PlayheadError
from tests.support.commands import command
from tests.support.programs import PYTHON, cli
from tests.support.replays import divergence
from tests.support.shared import shared_file

pytestmark = pytest.mark.usefixtures("unreached")

FILES = ["openinference", "openllmetry", "otel-genai"]
ANSWER = "It is 21C in Paris."


def spans(name):
    return shared_file(f"span-files/weather/{name}.jsonl")


def lookup(city):
    return {"city": city, "temp_c": 21}


def forecast(question="Weather in Paris?", tool=lookup, repeat=True, about=None, **changes):
    create = openai.OpenAI(api_key="none").chat.completions.create
    schema = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    offer = {"name": "get_weather", "description": about or "Weather for a city."}
    settings = {
        "model": "gpt-4o-mini",
        "temperature": 0.2,
        "seed": 7,
        "tools": [{"type": "function", "function": {**offer, "parameters": schema}}],
        **changes,
    }
    history = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": question}]
    while (turn := create(messages=history, **settings).choices[0].message).tool_calls:
        history.append(turn)
        for call in turn.tool_calls:
            found = tool(**json.loads(call.function.arguments))
            history.append({"role": "tool", "tool_call_id": call.id, "content": json.dumps(found)})
    if not repeat:
        return turn.content
    *pieces, last = create(
        model="gpt-4o-mini",
        messages=[{"role": "user", "content": "Say it again."}],
        stream=True,
        stream_options={"include_usage": True},
    )
    again = "".join(piece.choices[0].delta.content or "" for piece in pieces)
    return turn.content, again, last.usage.total_tokens


@pytest.mark.parametrize("name", FILES)
def test_the_agent_replays_offline_and_no_proof_is_claimed(name):
    with playhead.replay(spans(name)) as replay:
        assert forecast() == (ANSWER, ANSWER, 27)
    assert [node.source for node in replay.result.select("llm")] == ["recorded"] * 3
    assert replay.recording.digest is None
    assert not replay.report.proven
    assert "llm#3: the span did not keep the chunks of the stream" in replay.report.unchecked
    seedless = "llm#1, llm#2: the span did not keep seed" in replay.report.unchecked
    assert seedless == (name == "openllmetry")


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"question": "Weather in Rome?"}, "Weather in {+Rome+}?"),
        ({"model": "gpt-4o"}, "{+gpt-4o+}"),
        ({"temperature": 0.3}, "temperature differs"),
        ({"temperature": openai.omit}, "temperature differs"),
        ({"top_p": 0.5}, "top_p differs"),
        ({"tools": openai.omit}, "tools differs"),
        ({"about": "Climate for a city."}, "{+Climate+} for"),
        ({"tool": lambda city: {"city": city, "temp_c": 22}}, "messages[3].content.temp_c"),
        ({"repeat": False}, "llm#3 (chat gpt-4o-mini)\n  This recorded node was left unused"),
    ],
)
def test_a_change_is_a_divergence_that_shows_it(name, change, words):
    assert words in divergence(lambda: forecast(**change), spans(name))


def test_any_parameter_counts_where_the_request_was_kept():
    assert "tool_choice" in divergence(lambda: forecast(tool_choice="none"), spans(FILES[0]))


def test_a_call_too_many_is_a_divergence():
    assert "one too many" in divergence(lambda: (forecast(), forecast()), spans("otel-genai"))


def test_a_new_error_is_a_divergence():
    assert "ZeroDivisionError" in divergence(lambda: (forecast(), 1 / 0), spans("otel-genai"))


def test_agents_and_steps_that_the_spans_do_not_have_simply_run():
    with playhead.replay(spans("otel-genai")) as replay, playhead.run("other"):
        playhead.agent(playhead.step(forecast, name="plan"), name="helper")()
    assert len(replay.result.select("step:plan")) == 1


def test_a_marked_tool_without_a_span_runs_only_when_asked():
    ran = []

    @playhead.tool
    def get_weather(city):
        ran.append(city)
        return lookup(city)

    message = divergence(lambda: forecast(tool=get_weather), spans("openllmetry"))
    assert 'live="tool:get_weather"' in message
    assert not ran
    with playhead.replay(spans("openllmetry"), live="tool:get_weather"):
        forecast(tool=get_weather)
    assert ran == ["Paris"]


def test_order_serves_stale_answers_and_ignore_leaves_things_out():
    with playhead.replay(spans("otel-genai"), match="order") as replay:
        assert forecast("Weather in Rome?", repeat=False) == ANSWER
    assert [node.source for node in replay.result.select("llm")] == ["stale"] * 2
    assert replay.report.unused == ("llm#3",)
    assert "{+Rome+}" in replay.report.changes[0]
    with playhead.replay(spans("openinference"), ignore=["messages[1].content", "llm#3"]):
        assert forecast("Weather in Rome?", repeat=False) == ANSWER


def test_spans_without_content_load_and_name_the_setting():
    path = spans("otel-genai-default-no-content")
    assert len(playhead.load(path).select("llm")) == 3
    with pytest.raises(PlayheadError, match="OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"):
        playhead.replay(path)


def test_pydantic_ai_gives_two_runs_that_replay(server):
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    path = spans("pydantic-ai")
    runs = {
        run["name"]: run["id"] for run in json.loads(command("runs", "--log", path, "--json")[1])
    }
    assert runs.keys() == {"weather", "streamer"}
    model = OpenAIChatModel("gpt-4o-mini", provider=OpenAIProvider(server.url, "none"))
    agent = Agent(model, instructions="Be brief.", model_settings={"temperature": 0.2, "seed": 7})

    @agent.tool_plain(description="Weather for a city.")
    def get_weather(city: str) -> dict:
        raise AssertionError("a stubbed tool ran")

    async def streamed():
        async with Agent(model).run_stream("Say it again.") as stream:
            return await stream.get_output()

    with playhead.replay(runs["weather"], log=path) as replay:
        assert asyncio.run(agent.run("Weather in Paris?")).output == ANSWER
    assert replay.result.select("tool")[0].output == lookup("Paris")
    with playhead.replay(runs["streamer"], log=path):
        assert asyncio.run(streamed()) == ANSWER


def test_show_gives_each_span_its_place():
    shown = json.loads(command("show", spans("openinference"), "--json")[1])
    assert (shown["status"], shown["digest"], shown["signer"]) == ("ok", None, None)
    assert [(node["selector"], node["parent"]) for node in shown["nodes"]] == [
        ("agent:agent#1", None),
        *((f"llm#{place}", "agent:agent#1") for place in (1, 2, 3)),
    ]
    text = command("show", spans("openinference"))[1]
    assert "unsigned" in text
    assert 'get_weather(city="Paris")' in text


def test_the_command_replays_an_unchanged_program(tmp_path):
    program = tmp_path / "ask.py"
    program.write_text(
        "import os, urllib3\n"
        "message = {'role': 'user', 'content': 'Say it again.'}\n"
        "body = {'model': 'gpt-4o-mini', 'messages': [message]}\n"
        "url = os.environ['MODEL_URL'] + '/v1/chat/completions'\n"
        "reply = urllib3.request('POST', url, json=body)\n"
        "print(reply.json()['choices'][0]['message']['content'])\n"
    )
    left_out = "--ignore", "llm#1", "--ignore", "llm#2"
    done = cli("replay", spans("openllmetry"), *left_out, "--", PYTHON, program)
    assert (done.returncode, done.stdout) == (0, f"{ANSWER}\n"), done.stderr
    assert "no proof" in done.stderr
