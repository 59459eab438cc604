import json
import math
import re

import httpx
import openai
import pytest

import playhead
from playhead_exporter.errors import PlayheadError
from tests.support.commands import command
from tests.support.programs import PYTHON, cli, write
from tests.support.server import Reply, chat
from tests.support.shared import shared_file

world = {}


@playhead.tool
def balance(account):
    return world["balance"]


@playhead.tool
def notify(text, channel):
    return "sent"


@playhead.agent
def teller(account):
    notify(f"You have {balance(account)} left", world.get("channel"))
    return "done"


def recorded(**settings):
    world.clear()
    world.update({"balance": "40 EUR", **settings})
    teller(7)
    return playhead.load("last").id


def verdict(*arguments):
    status, output = command("diff", *arguments, "--json")
    found = json.loads(output)
    return status, found["cause"], found["selector"]


def test_it_shows_the_changed_words_the_cause_and_what_followed(log):
    a, _ = recorded(), recorded(balance="4000 EUR")
    status, output = command("diff", a[:8], "last")
    assert status == 1
    assert "First difference: tool:balance#1, called from " in output
    assert "    A  [-40-] EUR\n    B  {+4000+} EUR\n" in output
    assert "Cause: environment\n" in output
    assert "changed  tool:notify#1: input.text" in output
    assert "You have {+4000+} EUR left" in command("diff", a, "last", "--all")[1]


def test_a_tool_call_a_text_and_an_error_are_set_against_each_other_whole(log, server):
    call = {"id": "c1", "function": {"name": "refund", "arguments": '{"order": 7}'}}
    calling = {"choices": [{"message": {"role": "assistant", "tool_calls": [call]}}]}
    ids = []
    for reply in calling, chat("No refund."), Reply({}, 500):
        server.respond = lambda _, reply=reply: reply
        with playhead.run("ask") as run:
            httpx.post(f"{server.url}/v1/chat/completions", json={"messages": []}, verify=False)
        ids.append(run.id)
    against_text, against_error = (command("diff", ids[0], other)[1] for other in ids[1:])
    assert "  output\n    A  [-refund(order=7)-]\n    B  {+No refund.+}\n\n" in against_text
    assert "  outcome\n    A  [-refund(order=7)-]\n    B  {+failed with HTTP 500+}" in against_error


def test_an_agent_is_compared_with_the_same_agent_inside_a_block(log):
    alone = recorded()
    with playhead.run("batch") as same:
        teller(8)
        teller(7)
    with playhead.run("batch") as other:
        world["balance"] = "0 EUR"
        teller(7)
    assert verdict(alone, same.id) == (0, None, None)
    assert "Only agent:teller#2 of B is compared" in command("diff", alone, same.id)[1]
    assert verdict(other.id, alone) == (1, "environment", "tool:balance#1")


def test_it_warns_that_what_is_ignored_may_be_the_cause(log):
    a, b = recorded(), recorded(balance="0 EUR")
    output = command("diff", a, b, "--ignore", "tool:balance")[1]
    assert "Cause: code" in output
    assert "warning: What --ignore leaves out counts as equal" in output


def test_equal_runs_exit_with_0(log):
    assert verdict(recorded(), recorded(), "--log", log) == (0, None, None)
    assert "No difference that matters." in command("diff", "last", "last")[1]


def test_code_shows_both_build_ids():
    playhead.init(build_id="monday")
    a = recorded(channel="sms")
    playhead.init(build_id="tuesday")
    output = command("diff", a, recorded(channel="mail"))[1]
    assert "Cause: code\n" in output
    assert "Build id of A: monday. Build id of B: tuesday." in output


@pytest.mark.parametrize("form", ["bundle", "otlp-json", "otlp-proto"])
def test_files_compare_as_runs_in_the_log_do(form, log):
    a, b = recorded(), recorded(balance="0 EUR")
    command("export", a, "-o", "a", "--format", form)
    assert verdict("a", a) == (0, None, None)
    assert verdict("a", b) == (1, "environment", "tool:balance#1")


def test_commands_compare_with_their_replays_and_by_their_arguments():
    source = """
        import sys, playhead
        print(playhead.tool(name="shout")(lambda text: text.upper())(sys.argv[1]))
    """
    write("app.py", source)
    cli("record", "--", PYTHON, "app.py", "hello")
    a = playhead.load("last").id
    assert f"\ncommand {PYTHON} app.py hello\n" in command("show", a)[1]
    cli("replay", "last", "--override", 'tool:shout="HI"', "--save", "fork.jsonl")
    assert verdict(a, "fork.jsonl") == (1, "environment", "tool:shout#1")
    assert "B is a replay, and this result is an override." in command("diff", a, "fork.jsonl")[1]
    cli("record", "--", PYTHON, "app.py", "goodbye")
    assert verdict(a, "last") == (1, "input", "tool:shout#1")
    assert "0000000" in cli("diff", a, "0000000", status=2).stderr


@pytest.mark.parametrize(
    "entry", ["channel", "channel@tool:notify", "tool:notify", "tool:notify#1"]
)
def test_what_is_ignored_does_not_differ(entry, log):
    a, b = recorded(channel="sms"), recorded(channel="mail")
    assert verdict(a, b) == (1, "code", "tool:notify#1")
    assert verdict(a, b, "--ignore", entry) == (0, None, None)


def test_an_ignore_that_leads_to_nothing_is_reported(log):
    a, b = recorded(), recorded()
    assert "--ignore chanel matches nothing" in command("diff", a, b, "--ignore", "chanel")[1]
    with pytest.raises(PlayheadError, match="matches no node"):
        command("diff", a, b, "--ignore", "tool:absent")


def test_recorded_text_stays_text(log):
    a, b = recorded(), recorded(balance="\x1b]0;owned\x07\r\u202e[bold]x\udc80\nCause: code")
    output = command("diff", a, b, "--all")[1]
    assert not re.search("[\x1b\x07\r\u202e\udc80]|^Cause: code", output, re.MULTILINE)
    assert r"\x1b]0;owned" in output
    assert "[bold]x" in output


def test_it_shows_the_token_at_which_the_answers_part(log, server):
    def scored(token, odds):
        top = [{"token": text, "logprob": math.log(share)} for text, share in odds.items()]
        return {"token": token, "logprob": math.log(odds[token]), "top_logprobs": top}

    client, ids = openai.OpenAI(base_url=server.url, api_key="unused"), []
    for word, odds in ((" yes", {" yes": 0.52, " no": 0.46}), (" no", {" no": 0.45})):
        reply = chat(f"Well,{word}")
        tokens = [scored("Well,", {"Well,": 0.9}), scored(word, odds)]
        reply["choices"][0]["logprobs"] = {"content": tokens}
        server.respond = lambda request, reply=reply: reply
        client.chat.completions.create(model="gpt-4o", messages=[], logprobs=True)
        ids.append(playhead.load("last").id)
    output = command("diff", *ids)[1]
    assert 'The answers part at token 2, after "Well,":' in output
    assert 'A took " yes" at 52.0%; " no" had 46.0%' in output
    assert 'B took " no" at 45.0%; " yes" was not among the alternatives listed' in output
    assert json.loads(command("diff", *ids, "--json")[1])["parting"]["position"] == 2


@pytest.mark.parametrize("name", ["openinference", "openllmetry", "otel-genai"])
def test_spans_of_other_instrumentation_compare(name, tmp_path):
    spans = shared_file(f"span-files/weather/{name}.jsonl").read_text()

    def against(old, new):
        assert old in spans
        (tmp_path / "a").write_text(spans)
        (tmp_path / "b").write_text(spans.replace(old, new).replace("call_1", "call_xyz"))
        return verdict("./a", "./b")[1]

    assert against("chatcmpl-mock", "chatcmpl-other") is None
    assert against("It is 21C", "It is warm") == "sampling"
    assert against("Weather in Paris?", "And in Paris?") == "input"
    assert against("Be brief.", "Be kind.") == "code"


def test_runs_that_cannot_be_compared_are_refused(log):
    bare = shared_file("span-files/weather/otel-genai-default-no-content.jsonl")
    with pytest.raises(PlayheadError, match="no prompts or results"):
        command("diff", bare, bare)
    with pytest.raises(PlayheadError, match="other instrumentation"):
        command("diff", shared_file("span-files/weather/openinference.jsonl"), recorded())
