"""Spans written out here, in each convention, and served to real clients."""

import dataclasses
import json
import os
import random

import anthropic
import boto3
import openai
import pytest
from google import genai

import playhead
from playhead.replayer.reader import read_run
from playhead_exporter.errors import PlayheadError
from playhead_exporter.otlp import EventData, StatusCode
from tests.support.commands import command
from tests.support.replays import divergence
from tests.support.traces import span, span_file

pytestmark = pytest.mark.usefixtures("unreached")

MODEL = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "m"}
ASKED = [{"role": "system", "content": "Be kind."}, {"role": "user", "content": "Add them"}]
ARGUMENTS = '{"a": 1}'
CALL = {"id": "c1", "type": "function", "function": {"name": "add", "arguments": ARGUMENTS}}
ANSWER = {"role": "assistant", "content": "Sure.", "tool_calls": [CALL]}
PARTS = [
    {"type": "text", "content": "Sure."},
    {"type": "tool_call", "id": "c1", "name": "add", "arguments": {"a": 1}},
]
GENAI = {
    **MODEL,
    "gen_ai.system_instructions": '[{"type": "text", "content": "Be kind."}]',
    "gen_ai.input.messages": json.dumps(
        [{"role": "user", "parts": [{"type": "text", "content": "Add them"}]}]
    ),
    "gen_ai.output.messages": json.dumps([{"role": "assistant", "parts": PARTS}]),
}


def events(*pairs):
    return tuple(EventData(f"gen_ai.{name}", 0, stated) for name, stated in pairs)


def flat(prefix, messages):
    return {f"{prefix}.{i}.{k}": v for i, each in enumerate(messages) for k, v in each.items()}


SPANS = {
    "attributes": span(1, GENAI),
    "structured": span(1, {k: json.loads(v) if v[0] == "[" else v for k, v in GENAI.items()}),
    "an event a message": span(
        1,
        MODEL,
        events=events(
            ("system.message", {"content": "Be kind."}),
            ("user.message", {"gen_ai.event.content": '{"content": "Add them"}'}),
            ("choice", {"finish_reason": "tool_calls", "message": json.dumps(ANSWER)}),
        ),
    ),
    "an event a side": span(
        1,
        MODEL,
        events=events(
            ("content.prompt", {"gen_ai.prompt": json.dumps(ASKED)}),
            ("content.completion", {"gen_ai.completion": json.dumps([ANSWER])}),
        ),
    ),
    "older OpenLLMetry": span(
        1,
        {
            "llm.request.type": "chat",
            "gen_ai.request.model": "m",
            **flat("gen_ai.prompt", ASKED),
            **flat("gen_ai.completion", [{"content": "Sure.", "finish_reason": "tool_calls"}]),
            **flat(
                "gen_ai.completion.0.tool_calls",
                [{"id": "c1", "name": "add", "arguments": ARGUMENTS}],
            ),
        },
    ),
    "Langfuse": span(
        1,
        {
            "langfuse.observation.type": "generation",
            "langfuse.observation.model.name": "m-2026-01-02",
            "langfuse.observation.model.parameters": '{"temperature": 1}',
            "langfuse.observation.input": json.dumps(ASKED),
            "langfuse.observation.output": json.dumps(ANSWER),
        },
    ),
}


def with_openai(text="Add them", model="m"):
    client = openai.OpenAI(api_key="none")
    asked = [ASKED[0], {"role": "user", "content": text}]
    [choice] = client.chat.completions.create(model=model, messages=asked).choices
    assert choice.finish_reason == "tool_calls"
    return choice.message.content, json.loads(choice.message.tool_calls[0].function.arguments)


def with_anthropic():
    messages = anthropic.Anthropic(api_key="none").messages
    with messages.stream(model="m", max_tokens=9, system="Be kind.", messages=ASKED[1:]) as stream:
        text, call = stream.get_final_message().content
    return text.text, call.input


def with_gemini():
    client = genai.Client(api_key="none", http_options={"base_url": os.environ["MODEL_URL"]})
    config = {"system_instruction": "Be kind."}
    reply = client.models.generate_content(model="m", contents="Add them", config=config)
    text, call = reply.candidates[0].content.parts
    return text.text, call.function_call.args


def with_bedrock():
    client = boto3.Session().client(
        "bedrock-runtime", "us-east-1", endpoint_url=os.environ["MODEL_URL"]
    )
    asked = [{"role": "user", "content": [{"text": "Add them"}]}]
    reply = client.converse(modelId="m", system=[{"text": "Be kind."}], messages=asked)
    text, call = reply["output"]["message"]["content"]
    return text["text"], call["toolUse"]["input"]


@pytest.mark.parametrize("form", SPANS)
def test_each_form_of_model_span_is_served_and_matched(form):
    path = span_file([SPANS[form]])
    with playhead.replay(path):
        assert with_openai() == ("Sure.", {"a": 1})
    assert "{+Halve+} them" in divergence(lambda: with_openai("Halve them"), path)
    assert "model differs" in divergence(lambda: with_openai(model="n"), path)


@pytest.mark.parametrize("program", [with_anthropic, with_gemini, with_bedrock])
def test_the_reply_is_in_the_dialect_of_the_request(program):
    with playhead.replay(span_file([SPANS["attributes"]])):
        assert program() == ("Sure.", {"a": 1})


@pytest.mark.parametrize("outer_has_content", [True, False])
def test_a_span_around_another_for_the_same_call_is_one_call(outer_has_content):
    outer, inner = (GENAI, MODEL) if outer_has_content else (MODEL, GENAI)
    with playhead.replay(span_file([span(1, outer), span(2, inner)])) as replay:
        with_openai()
    assert replay.report.unused == ()


def test_a_call_gets_the_id_that_its_result_names():
    result = {"type": "tool_call_response", "id": "call_9", "response": "1"}
    history = json.loads(GENAI["gen_ai.input.messages"])
    history += [{"role": "assistant", "parts": PARTS}, {"role": "tool", "parts": [result]}]
    second = span(2, GENAI | {"gen_ai.input.messages": json.dumps(history)}, parent=None)
    with playhead.replay(span_file([span(1, GENAI), second]), ignore="llm#2"):
        client = openai.OpenAI(api_key="none")
        [choice] = client.chat.completions.create(model="m", messages=ASKED).choices
    assert choice.message.tool_calls[0].id == "call_9"


def test_an_exported_trace_replays_as_the_original_does():
    path = span_file([span(1), span(2, GENAI), tool_span(3, "3")])
    command("export", path, "--format", "otlp-json", "-o", "again.jsonl")
    with playhead.replay("again.jsonl") as replay:
        assert (with_openai()[0], price_tool()("bolt")) == ("Sure.", 3)
    assert replay.recording.foreign
    assert not replay.result.foreign


def test_a_divergence_is_shown_against_the_nearest_span():
    other = GENAI | {"gen_ai.system_instructions": "Be curt."}
    path = span_file([span(1), span(2, other), span(3, GENAI)])
    assert "at llm#2" in divergence(lambda: with_openai("Halve them"), path)


def test_a_cut_attribute_is_named():
    path = span_file([span(1, GENAI | {"gen_ai.output.messages": '[{"role": "assi'})])
    assert "cut: gen_ai.output.messages" in command("show", path)[1]
    with pytest.raises(PlayheadError, match=r"gen_ai\.output\.messages is cut off"):
        playhead.replay(path)


def test_text_of_just_the_length_that_tempo_cuts_to_is_not_served():
    stated = SPANS["older OpenLLMetry"].attributes | {"gen_ai.completion.0.content": "a" * 2048}
    with pytest.raises(PlayheadError, match=r"gen_ai\.completion\.0\.content is cut off"):
        playhead.replay(span_file([span(1, stated)]))


def test_openllmetry_without_content_names_its_own_setting():
    with pytest.raises(PlayheadError, match="TRACELOOP_TRACE_CONTENT=true"):
        playhead.replay(span_file([span(1, MODEL | {"gen_ai.is_streaming": False})]))


def test_personal_data_that_collect_redacted_binds_to_its_pseudonym():
    playhead.init(redact=["email"])
    playhead.tool(lambda: "ann@example.org", name="who")()
    hidden = playhead.load("last").output
    asked = GENAI["gen_ai.input.messages"].replace("them", hidden)
    marked = {"gen_ai.input.messages": asked, "playhead.redacted": ("email",)}
    path = span_file([span(1, GENAI | marked)])
    assert "redacted by playhead collect: email" in command("show", path)[1]
    with playhead.replay(path):
        assert with_openai("Add ann@example.org") == ("Sure.", {"a": 1})


# Tools and searches.


@dataclasses.dataclass
class Price:
    euros: int


def tool_span(number, result, arguments='{"item": "bolt"}', **more):
    stated = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "price"}
    content = {"gen_ai.tool.call.arguments": arguments, "gen_ai.tool.call.result": result}
    return span(number, stated | {k: v for k, v in content.items() if v is not None}, **more)


def price_tool(returns=None):
    def price(item, shop="main"):
        raise AssertionError("a stubbed tool ran")

    price.__annotations__ = {"return": returns} if returns else {}
    return playhead.tool(price, name="price")


@pytest.mark.parametrize(
    ("kept", "returns", "served"),
    [
        ('{"euros": 3}', None, {"euros": 3}),
        ('{"euros":3}', str, '{"euros":3}'),
        ('{"euros": 3}', Price, Price(3)),
        ("3", None, 3),
        ("3", str, "3"),
        ("three", None, "three"),
        ("null", None, None),
    ],
)
def test_a_tool_gets_its_result_in_the_type_that_it_declares(kept, returns, served):
    with playhead.replay(span_file([tool_span(1, kept)])):
        assert price_tool(returns)("bolt") == served


def test_another_argument_or_a_call_left_out_is_a_divergence():
    path, price = span_file([span(1), tool_span(2, "3"), tool_span(3, "4")]), price_tool()
    assert "{+nut+}" in divergence(lambda: price("nut"), path)
    assert "shop differs" in divergence(lambda: price("bolt", shop="other"), path)
    assert "tool:price#2\n  This recorded node was left unused" in divergence(
        lambda: price("bolt"), path
    )


def test_a_tool_raises_its_recorded_error():
    error = EventData("exception", 0, {"exception.type": "KeyError", "exception.message": "'bolt'"})
    path = span_file([tool_span(1, None, status_code=StatusCode.ERROR, events=(error,))])
    assert playhead.load(path).status == "error"
    with playhead.replay(path), pytest.raises(KeyError, match=r"^'bolt'$"):
        price_tool()("bolt")


def test_a_tool_span_without_a_result_is_not_served():
    message = divergence(lambda: price_tool()("bolt"), span_file([tool_span(1, None)]))
    assert "CAPTURE_MESSAGE_CONTENT" in message


def test_a_stub_takes_the_model_calls_below_it_and_a_plain_function_leaves_them():
    database = span(4, {"db.system.name": "sqlite"}, parent=2, name="SELECT")
    path = span_file([span(1), tool_span(2, "3"), span(3, GENAI, parent=2), database])
    with playhead.replay(path):
        assert price_tool()("bolt") == 3
    with playhead.replay(path) as replay:
        with_openai()
    assert any("No hook served tool:price#1, step:SELECT#1" in note for note in replay.report.notes)


def test_openllmetrys_tools_and_a_search_are_stubbed():
    entity = {"name": "price", "input": '{"args": ["bolt"], "kwargs": {}}', "output": '"3"'}
    tool = {
        "traceloop.span.kind": "tool",
        **{f"traceloop.entity.{k}": v for k, v in entity.items()},
    }
    search = {
        "gen_ai.operation.name": "retrieval",
        "gen_ai.retrieval.query.text": "bolts",
        "gen_ai.retrieval.documents": '[{"id": "d1", "score": 0.5}]',
    }
    find = playhead.retrieval(lambda words, k=3: 1 / 0, name="find")
    path = span_file([span(1), span(2, tool), span(3, search)])
    with playhead.replay(path):
        assert (price_tool()("bolt"), find("bolts")) == ("3", [{"id": "d1", "score": 0.5}])
    assert "{+nuts+}" in divergence(lambda: find("nuts"), path)


# Loading.


@pytest.mark.parametrize(
    ("parents", "tree"),
    [
        ({1: 9, 2: 1}, {"1": None, "2": "1"}),
        ({1: None, 2: None, 3: 2}, {"(trace)": None, "1": "(trace)", "2": "(trace)", "3": "2"}),
        ({2: 9, 3: 9}, {"(trace)": None, "2": "(trace)", "3": "(trace)"}),
        ({1: 2, 2: 1}, {"2": None, "1": "2"}),
    ],
)
def test_every_span_is_a_node_whatever_the_roots(parents, tree):
    spans = [span(number, parent=parent, name=str(number)) for number, parent in parents.items()]
    recording = playhead.load(span_file(spans * 2))
    names = {node.id: node.name for node in recording.nodes}
    assert {node.name: names.get(node.parent_id) for node in recording.nodes} == tree
    assert (recording.status, recording.digest, recording.signer) == ("ok", None, None)


def test_a_span_cannot_pass_for_playheads_own():
    claims = {"playhead.run.digest": "v1:00", "playhead.run.entry_point": "os:abort"}
    recording = playhead.load(span_file([span(1, claims)]))
    assert recording.digest is None
    with pytest.raises(PlayheadError, match="has no entry point"):
        playhead.replay(recording).run()


def test_attributes_of_any_shape_load_and_show():
    from playhead.cli.reports import run_json, tree

    draw = random.Random(5)
    inference = {"openinference.span.kind": "LLM", "input.value": "", "output.value": ""}
    inference |= {"input.mime_type": "application/json", "output.mime_type": "application/json"}
    inference |= {"llm.input_messages.0.message.role": "user", "llm.invocation_parameters": "{}"}
    forms = [*(each.attributes for each in SPANS.values()), tool_span(1, "3").attributes, inference]
    keys = ["role", "parts", "type", "content", "tool_calls", "choices", "messages", "name", "id"]

    def junk(depth=4):
        shape = draw.randrange(4 if depth else 1)
        if shape == 0:
            return draw.choice([0, 1.5, True, None, "", "text", "tool_call", "tool", "[", "\ud800"])
        items = [junk(depth - 1) for _ in range(draw.randrange(3))]
        return items if shape == 1 else {draw.choice(keys): item for item in items}

    for _ in range(400):
        stated = dict(draw.choice(forms))
        for key in draw.sample(sorted(stated), 2):
            stated[key] = draw.choice([json.dumps, lambda same: same])(junk())
        recording = read_run("ab" * 16, [span(1, stated)])
        assert len(run_json.describe(recording)["nodes"]) == 1
        assert list(tree.lines(recording))
