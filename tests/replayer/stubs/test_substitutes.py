"""`fallback=`, `override=` and `faults=`."""

import asyncio
import json
import os
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import anthropic
import httpx
import openai
import pytest

import playhead
from playhead.replayer.options import Options, parse_override_flags
from playhead.runtime.replay_session import Replay
from playhead_exporter.errors import PlayheadError
from tests.support.replays import divergence
from tests.support.server import chat, chat_event, event_stream


def sources(replay, selector):
    return [node.source for node in replay.result.select(selector)]


class Desk:
    def __init__(self, url):
        plain = openai.DefaultHttpxClient(verify=False)  # Loading certificates is slow.
        self.client = openai.OpenAI(base_url=f"{url}/v1", api_key="unused", http_client=plain)
        self.prompt, self.ran, self.before = "Be careful.", [], lambda: None

    def ask(self, text):
        messages = [{"role": "user", "content": text}]
        return self.client.chat.completions.create(model="gpt-4o", messages=messages)

    @playhead.tool
    def refund(self, amount):
        self.ran.append(amount)
        return f"sent {amount}"

    @playhead.tool
    def escalate(self):
        self.ran.append("escalate")

    @playhead.step
    def sum_up(self, outcome):
        return self.ask(outcome).choices[0].message.content

    @playhead.agent
    def agent(self):
        self.before()
        self.first = self.ask(self.prompt).choices[0].message
        return self.sum_up(self.refund(self.first.content))


@pytest.fixture
def desk(log, server):
    said = {"Be careful.": "40"}
    server.respond = lambda r: chat(said.get(t := r.json["messages"][0]["content"], f"Re: {t}"))
    desk = Desk(server.url)
    assert desk.agent() == "Re: sent 40"
    desk.ran.clear()
    server.requests.clear()
    return desk


def test_a_fork_runs_the_model_only_from_the_override_on(desk, server):
    with playhead.replay("last", override={"tool:refund": "refused"}, fallback="llm") as replay:
        assert desk.agent() == "Re: refused"
    assert sources(replay, "llm") == ["recorded", "live"]
    assert sources(replay, "tool") == ["override"]
    assert replay.result.select("tool")[0].output == "refused"
    assert (len(server.requests), desk.ran, replay.report.proven) == (1, [], False)


def test_a_fallback_that_is_not_needed_runs_nothing_and_leaves_the_proof(desk, server):
    with playhead.replay("last", fallback=["llm", "tool", "tool:refnud"]) as replay:
        desk.agent()
    assert (replay.report.proven, server.requests, desk.ran) == (True, [], [])
    assert "tool:refnud matched no recorded node" in replay.report.notes[0]


def test_an_extra_call_falls_back_and_leaves_the_recorded_one_its_answer(desk):
    desk.before = lambda: (desk.refund("1"), desk.escalate())
    with playhead.replay("last", fallback=["tool:refund", "tool:escalate"]) as replay:
        desk.agent()
    assert desk.ran == ["1", "escalate"]
    assert sources(replay, "tool") == ["live", "live", "recorded"]
    assert not replay.report.proven


def test_a_fallback_alone_does_not_excuse_a_changed_step(desk):
    desk.prompt = "Be bold."
    assert "step:sum_up#1" in divergence(desk.agent, fallback=["llm", "tool"])
    with playhead.replay("last", fallback=["llm", "tool"], match="order"):
        assert desk.agent() == "Re: sent Re: Be bold."


def test_an_unmatched_call_after_an_override_fails_closed_and_names_the_ways_past(desk, server):
    with (
        pytest.raises(playhead.Divergence) as raised,
        playhead.replay("last", override={"tool:refund": "refused"}),
    ):
        desk.agent()
    assert (raised.value.selector, raised.value.unrecorded) == ("llm#2", True)
    assert 'fallback="llm"' in str(raised.value)
    assert 'override={"llm#2": value}' in str(raised.value)
    assert server.requests == []


def test_an_override_that_equals_the_recording_still_proves_nothing(desk):
    with playhead.replay("last", override={"tool:refund#1": "sent 40"}) as replay:
        desk.agent()
    assert not replay.report.proven


class Picky(Exception):
    def __init__(self, *, code):
        self.code = code


@pytest.mark.parametrize("error", [KeyError, KeyError("gone"), Picky])
def test_an_override_raises_an_exception_or_its_class(desk, error):
    cls = error if isinstance(error, type) else type(error)
    with pytest.raises(cls), playhead.replay("last", override={"tool": error}) as replay:
        desk.agent()
    assert replay.result.select("tool")[0].state == "raised"
    assert (replay.report.unused, replay.report.survived) == (("step:sum_up#1",), False)


def test_an_overridden_step_does_not_run(desk):
    with playhead.replay("last", override={"step:sum_up": "Short."}) as replay:
        assert desk.agent() == "Short."
    assert sources(replay, "llm") == ["recorded"]


CALL = {"id": "c1", "type": "function", "function": {"name": "refund", "arguments": "{}"}}


@pytest.mark.parametrize(
    ("given", "content", "calls"),
    [
        ("7", "7", 0),
        ({"amount": 7}, '{"amount": 7}', 0),
        ({"role": "assistant", "content": "7"}, "7", 0),
        ({"role": "assistant", "content": None, "tool_calls": [CALL]}, None, 1),
        (chat("7"), "7", 0),
        (openai.types.chat.ChatCompletion(**chat("7")), "7", 0),
        ({"status": 200, "body": chat("7")}, "7", 0),
        (chat_event("7") + chat_event(None, "stop"), "7", 0),
    ],
)
def test_a_model_call_takes_text_a_message_or_a_body(desk, given, content, calls):
    with playhead.replay("last", override={"llm#1": given}, match="order") as replay:
        desk.agent()
    assert (desk.first.content, len(desk.first.tool_calls or ())) == (content, calls)
    assert sources(replay, "llm") == ["override", "recorded"]


def test_a_client_that_retries_an_overridden_failure_meets_it_again(desk):
    busy = {"status": 429, "body": {"error": {"message": "Busy"}}, "headers": {"retry-after": 50}}
    with (
        pytest.raises(openai.RateLimitError, match="Busy"),
        playhead.replay("last", override={"llm#1": busy}) as replay,
    ):
        desk.agent()
    assert sources(replay, "llm") == ["override"] * 3


@pytest.mark.parametrize("given", ["New words", chat("New words")])
def test_a_streamed_call_gets_its_override_as_a_stream(log, server, given):
    server.respond = lambda request: event_stream([chat_event("Old"), chat_event(None, "stop")])
    client = openai.OpenAI(base_url=server.url, api_key="unused")

    @playhead.agent
    def agent():
        stream = client.chat.completions.create(model="m", messages=[], stream=True)
        return "".join(c.delta.content or "" for event in stream for c in event.choices)

    agent()
    with playhead.replay("last", override={"llm": given}):
        assert agent() == "New words"


def test_an_override_is_written_in_the_dialect_of_its_call(log, server):
    body = {"type": "message", "role": "assistant", "content": [{"type": "text", "text": "Old"}]}
    server.respond = lambda request: body
    client = anthropic.Anthropic(base_url=server.url, api_key="unused")

    @playhead.agent
    def agent():
        return client.messages.create(model="m", max_tokens=9, messages=[]).content[0].text

    agent()
    for given in ("New", chat("New"), {**body, "content": [{"type": "text", "text": "New"}]}):
        with playhead.replay("last", override={"llm": given}):
            assert agent() == "New"


def test_every_shape_of_call_takes_an_override(log, server):
    ran = []

    @playhead.llm
    async def think():
        ran.append(1)

    @playhead.retrieval
    def search():
        yield ran.append(1)

    @playhead.tool
    async def feed():
        yield ran.append(1)

    @playhead.agent
    async def agent():
        reply = httpx.get(server.url)
        got = [await think(), list(search()), [item async for item in feed()]]
        return [*got, playhead.state("memory", "old"), reply.status_code, reply.text]

    asyncio.run(agent())
    ran.clear()
    given = {"llm": (own := object()), "retrieval": ["a", "b"], "tool": "one", "state": "new"}
    with playhead.replay("last", override={**given, "http": {"status": 404, "body": "No"}}):
        assert asyncio.run(agent()) == [own, ["a", "b"], ["one"], "new", 404, "No"]
    assert (ran, len(server.requests)) == ([], 1)


def test_a_frameworks_retriever_takes_plain_text(log):
    retrievers = pytest.importorskip("langchain_core.retrievers")

    class Shelf(retrievers.BaseRetriever):
        def _get_relevant_documents(self, query, *, run_manager):
            return []

    agent = playhead.agent(lambda: [each.page_content for each in Shelf().invoke("refunds")])
    agent()
    with playhead.replay("last", override={"retrieval": ["Never."]}):
        assert agent() == ["Never."]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"override": {"tool:refnud": 1}}, "matches no node"),
        ({"fallback": "llm#3"}, "matches no node"),
        ({"faults": "timeout@tool#2"}, "matches no node"),
        ({"override": "tool:refund"}, "takes a dict"),
        ({"override": {"agent": 1}}, "always runs"),
        ({"override": {"tool#1": 1, "tool:refund#1": 2}}, "two values"),
        ({"override": {"tool:refund": 1}, "live": "tool:refund"}, "both name"),
        ({"override": {"tool": 1}, "faults": "error@tool:refund"}, "both name"),
        ({"fallback": "llm", "live": "llm"}, "both name"),
        ({"override": {"llm#1": object()}}, "cannot be applied to llm#1"),
    ],
)
def test_options_that_cannot_hold_are_refused(desk, options, words):
    with pytest.raises(PlayheadError, match=words), playhead.replay("last", **options):
        desk.agent()


def test_an_override_is_an_exception_to_a_wider_live_selector(desk):
    with playhead.replay("last", live="llm", override={"llm#1": "40"}) as replay:
        desk.agent()
    assert sources(replay, "llm") == ["override", "live"]


def test_a_live_call_is_not_sent_with_a_placeholder_for_its_key(log, server, monkeypatch):
    @playhead.agent
    def agent():
        proxied = openai.DefaultHttpxClient(proxy=server.url)
        client = openai.OpenAI(base_url="http://model.invalid/v1", http_client=proxied)
        client.chat.completions.create(model="m", messages=[])

    monkeypatch.setenv("OPENAI_API_KEY", "the-users-own")
    agent()
    with playhead.replay("last", live="llm"):
        agent()
    monkeypatch.delenv("OPENAI_API_KEY")
    with (
        pytest.raises(PlayheadError, match="OPENAI_API_KEY is not set"),
        playhead.replay("last", live="llm"),
    ):
        agent()
    assert [r.headers["authorization"] for r in server.requests] == ["Bearer the-users-own"] * 2


def test_a_key_that_the_program_loads_from_dotenv_is_not_shadowed(log, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    Path(".env").write_text("export OPENAI_API_KEY='the-users-own'\n")
    with playhead.run("empty"):
        pass
    with playhead.replay("last", fallback="llm"):
        assert "OPENAI_API_KEY" not in os.environ
    with playhead.replay("last"):
        assert "placeholder" in os.environ["OPENAI_API_KEY"]


def test_a_client_retries_past_a_fault_to_the_recorded_answer(desk, server):
    with playhead.replay("last", faults="rate_limit") as replay:
        assert desk.agent() == "Re: sent 40"
    assert sources(replay, "llm") == ["fault", "recorded"] * 2
    assert replay.report.injected == ("rate_limit@llm#1", "rate_limit@llm#2")
    assert (replay.report.survived, replay.report.proven, server.requests) == (True, False, [])


def test_a_change_is_reported_once_though_its_call_is_retried(desk):
    desk.prompt = "Be quick."
    with playhead.replay("last", faults="rate_limit@llm#1", match="order") as replay:
        desk.agent()
    assert [change.split()[0] for change in replay.report.changes] == ["llm#1"]


def test_repeated_faults_exhaust_the_retries_and_a_later_one_is_noted(desk):
    faults = [*["timeout@llm#1"] * 3, "error@tool"]
    with pytest.raises(openai.APITimeoutError), playhead.replay("last", faults=faults) as replay:
        desk.agent()
    assert "APITimeoutError" in replay.report.failures[0]
    assert any("error@tool:refund#1 was not injected" in note for note in replay.report.notes)


def test_a_run_of_one_call_is_retried_too(desk):
    desk.ask("Alone")
    with playhead.replay("last", faults="server_error") as replay:
        assert desk.ask("Alone").choices[0].message.content == "Re: Alone"
    assert (replay.report.survived, replay.report.proven) == (True, False)
    with (
        pytest.raises(json.JSONDecodeError),
        playhead.replay("last", faults="invalid_json") as replay,
    ):
        desk.ask("Alone")
    assert not replay.report.survived


@playhead.tool
def lookup(key):
    return [key]


@playhead.tool
async def fetch(key):
    await asyncio.sleep(0)
    return key


def test_a_step_that_is_tried_again_gets_all_its_answers_again_without_the_wait(log):
    @playhead.step
    def gather():
        return lookup("a") + lookup("b")

    @playhead.agent
    def agent():
        try:
            return gather()
        except Exception:
            time.sleep(3600)
            return gather()

    agent()
    with playhead.replay("last", faults="error@tool#2") as replay:
        assert agent() == ["a", "b"]
    assert sources(replay, "tool") == ["recorded", "fault", "recorded", "recorded"]
    assert replay.report.unused == ()


def test_a_failed_check_is_no_survival(log):
    agent = playhead.agent(lambda: playhead.check("found", bool(lookup("a"))))
    agent()
    with playhead.replay("last", faults="empty@tool") as replay:
        agent()
    assert not replay.report.survived
    assert 'The check "found" failed' in replay.report.failures[0]


def test_a_delay_trips_the_agents_own_timeout_and_the_retry_is_answered(log):
    @playhead.agent
    async def agent():
        try:
            return await asyncio.wait_for(fetch("a"), 0.2)
        except TimeoutError:
            await asyncio.sleep(3600)
            return "late " + await fetch("a")

    asyncio.run(agent())
    with playhead.replay("last", faults="delay=3600s@tool"):
        assert asyncio.run(agent()) == "late a"
    with playhead.replay("last", faults="delay=1ms@tool") as replay:
        assert asyncio.run(agent()) == "a"
    assert (sources(replay, "tool"), replay.report.proven) == (["fault"], False)


def test_a_delay_trips_the_timeout_of_a_thread(log):
    @playhead.agent
    def agent():
        with ThreadPoolExecutor() as pool:
            try:
                return pool.submit(lookup, "a").result(0.2)
            except TimeoutError:
                return ["late", *lookup("a")]

    agent()
    with playhead.replay("last", faults="delay=600ms"):
        assert agent() == ["late", "a"]


def test_other_tasks_go_on_without_the_events_that_a_fault_removed(log):
    async def chain(name):
        return [await fetch(f"{name}{step}") for step in range(5)]

    @playhead.agent
    async def agent():
        return await asyncio.gather(chain("a"), chain("b"), return_exceptions=True)

    _, second = asyncio.run(agent())
    with playhead.replay("last", faults="error@tool#1") as replay:
        failed, other = asyncio.run(agent())
    assert isinstance(failed, Exception)
    assert (other, len(replay.report.unused)) == (second, 5)


def test_an_override_reads_as_its_flag_again():

    flags = ["llm=plain text", 'tool={"a": [1]}', "http=raise:OSError:no: more"]
    options = Options(override=parse_override_flags(flags))
    assert Options.from_data(json.loads(json.dumps(options.as_data()))) == options
    assert parse_override_flags(options.flags()[1::2]) == options.override


def test_an_ignored_call_may_be_made_more_often_than_it_was(log):
    keys = ["a"]

    @playhead.agent
    def agent():
        for key in keys:
            lookup(key)

    agent()
    keys.append("b")
    assert "one too many" in divergence(agent, ignore="tool:lookup#1")
    with playhead.replay("last", ignore="tool:lookup") as replay:
        agent()
    assert replay.report.proven
    assert replay.report.unchecked == ("tool:lookup#1: ignored, and served again",)


def test_fresh_entropy_gives_new_values_in_place_of_the_recorded_ones(log):
    agent = playhead.agent(lambda: str(uuid.uuid4()))
    recorded = agent()
    with Replay(playhead.load("last"), Options(match="order")):
        assert agent() == recorded
    with Replay(playhead.load("last"), Options(match="order", fresh_entropy=True)):
        assert agent() != recorded
