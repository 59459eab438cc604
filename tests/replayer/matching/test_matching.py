import asyncio
import dataclasses
import threading

import openai
import pytest

import playhead
from tests.support.programs import python, write
from tests.support.replays import divergence, replayed
from tests.support.server import chat


class Desk:
    """A support agent whose every part can be changed between recording and replay."""

    def __init__(self, url):
        self.client = openai.OpenAI(base_url=f"{url}/v1", api_key="unused")
        self.prompt, self.limit, self.sent = "You are a careful clerk.", None, []

    def ask(self, *contents):
        messages = [{"role": "user", "content": content} for content in contents]
        reply = self.client.chat.completions.create(model="gpt-4o", messages=messages)
        return reply.choices[0].message.content

    @playhead.tool
    def refund(self, amount):
        amount = min(amount, self.limit or amount)
        self.sent.append(amount)
        return f"refund of {amount} EUR sent"

    @playhead.agent
    def agent(self, question):
        amount = int(self.ask(self.prompt, question))
        return self.ask(self.prompt, question, self.refund(amount))


@pytest.fixture
def desk(log, server):
    answers = iter(["4000", "Done."])
    server.respond = lambda request: chat(next(answers))
    desk = Desk(server.url)
    desk.agent("Where is my money?")
    server.stop()
    desk.sent.clear()
    desk.run = lambda: desk.agent("Where is my money?")
    return desk


def test_a_strict_replay_serves_every_call_and_proves_the_run(desk):
    with playhead.replay("last") as replay:
        assert desk.run() == "Done."
    assert replay.report.proven
    assert desk.sent == []
    assert {node.source for node in replay.result.nodes} == {"recorded"}
    assert replay.result.select("tool:refund")[0].output == "refund of 4000 EUR sent"


def test_the_host_of_a_model_does_not_count(desk):
    desk.client = openai.OpenAI(base_url="http://127.0.0.1:9/v1", api_key="another")
    assert replayed(desk.run) == "Done."


def test_a_replay_writes_to_no_log(desk, log):
    playhead.flush()
    before = (log / "log.db").read_bytes()
    with playhead.replay("last"):
        playhead.init(log="another")
        desk.run()
    playhead.flush()
    assert (log / "log.db").read_bytes() == before
    assert not (log.parent / "another").exists()


def test_one_changed_word_is_shown_with_the_node_the_site_and_the_remedy(desk):
    desk.prompt = "You are a generous clerk."
    with pytest.raises(playhead.Divergence) as raised, playhead.replay("last"):
        desk.run()
    lines = str(raised.value).splitlines()
    assert lines[0].startswith("Divergence at llm#1 (chat gpt-4o), called from ")
    assert "test_matching.py:" in lines[0]
    assert lines[1:5] == [
        "  messages[0].content differs from the recording:",
        "    recorded  You are a [-careful-] clerk.",
        "    now       You are a {+generous+} clerk.",
        '  To keep serving the recorded answers, pass match="order".',
    ]
    assert (raised.value.selector, raised.value.path) == ("llm#1", "messages[0].content")
    assert isinstance(raised.value, AssertionError)


def test_a_live_tool_that_changes_a_prompt_is_named_as_the_cause(desk):
    desk.limit = 40
    message = divergence(desk.run, live="tool:refund")
    assert "Divergence at llm#2" in message
    assert "refund of [-4000-] EUR sent" in message
    assert "refund of {+40+} EUR sent" in message
    assert "tool:refund#1 ran live and returned a different value." in message


def test_a_fix_runs_live_against_the_recorded_decisions(desk):
    desk.limit = 40
    with playhead.replay("last", live="tool:refund", match="order") as replay:
        assert desk.run() == "Done."
    assert desk.sent == [40]
    assert [node.source for node in replay.result.nodes[1:]] == ["recorded", "live", "stale"]
    assert replay.result.select("tool:refund")[0].output == "refund of 40 EUR sent"
    assert not replay.report.proven
    assert replay.result.digest != replay.recording.digest


def test_a_divergence_passes_except_exception_and_is_raised_even_if_swallowed(desk):
    desk.prompt, caught = "Changed.", []

    @playhead.agent(name="agent")
    def swallower(question):
        try:
            try:
                desk.ask(desk.prompt, question)
            except Exception as error:
                caught.append(error)
        except BaseException:
            return "all is well"

    assert "llm#1" in divergence(lambda: swallower("Where is my money?"))
    assert caught == []


def test_nothing_runs_live_after_a_divergence(desk):
    @playhead.agent(name="agent")
    def stubborn(question):
        try:
            desk.ask("Changed.")
        finally:
            desk.refund(4000)

    divergence(lambda: stubborn("Where is my money?"), live="tool:refund")
    assert desk.sent == []


def test_a_changed_input_of_the_agent_diverges(desk):
    message = divergence(lambda: desk.agent("Where is my parcel?"))
    assert "agent:agent#1" in message
    assert "{+parcel+}" in message


def test_the_block_must_call_the_recorded_agent_once(desk):
    assert "left unused" in divergence(lambda: None)
    assert "must call that first" in divergence(lambda: desk.refund(1))
    assert "already used" in divergence(lambda: (desk.run(), desk.run()))
    assert desk.sent == []


def test_an_error_of_the_block_itself_is_not_hidden(desk):
    with pytest.raises(KeyError), playhead.replay("last"):
        raise KeyError("before the agent")
    with pytest.raises(KeyError), playhead.replay("last"):
        raise KeyError(desk.run())


@pytest.mark.parametrize("selector", ["tool:refnud", "llm#3", "retrieval"])
def test_a_selector_that_matches_nothing_lists_those_that_do(desk, selector):
    with pytest.raises(playhead.PlayheadError, match=r"matches no node.*tool:refund \(1\)"):
        playhead.replay("last", live=selector)


@pytest.mark.parametrize(
    "options",
    [{"live": "refund"}, {"live": "llm#0"}, {"live": 3}, {"match": "fuzzy"}, {"ignore": "a..b"}],
)
def test_a_malformed_option_is_refused(desk, options):
    with pytest.raises(ValueError, match=r"selector|string|strict"):
        playhead.replay("last", **options)


def test_an_ignored_path_is_left_out_on_both_sides(desk):
    desk.prompt = "Changed."
    with playhead.replay("last", ignore="messages[0].content") as replay:
        desk.run()
    assert (replay.report.proven, replay.report.notes) == (True, ())
    with playhead.replay("last", ignore=["messages[*].content", "mesages"]) as replay:
        desk.run()
    assert replay.report.notes == ("The ignored path mesages is in no node.",)
    assert "llm#2" in divergence(desk.run, ignore="messages[0].content@llm#1")
    assert "llm#1" in divergence(desk.run, ignore="messages[1].content")


ran = []


@playhead.tool
def lookup(key):
    ran.append(key)
    return f"{key}-{len(ran)}"


@playhead.agent(exclude=["keys", "suffix"])
def lookups(keys, suffix=""):
    return sorted(lookup(key) + suffix for key in keys)


@pytest.fixture
def two_lookups(log):
    ran.clear()
    lookups("ab")
    ran.clear()


def test_a_second_call_is_told_that_the_node_was_used(two_lookups):
    assert "tool:lookup#1 was already used" in divergence(lambda: lookups("aba"))
    assert "already used" in divergence(lambda: lookups("aba"), match="order")


def test_an_unused_node_diverges_unless_matching_by_order(two_lookups):
    assert "tool:lookup#2" in divergence(lambda: lookups("a"))
    with playhead.replay("last", match="order") as replay:
        lookups("a")
    assert replay.report.unused == ("tool:lookup#2",)
    assert "agent:lookups#1" in replay.report.changes[0]


def test_a_changed_output_diverges(two_lookups):
    message = divergence(lambda: lookups("ab", "!"))
    assert "output[0] differs" in message
    assert "{+!+}" in message


def test_a_new_error_is_reported_rather_than_the_calls_that_it_prevented(two_lookups):
    with pytest.raises(playhead.Divergence, match="Now it raised TypeError") as raised:  # noqa: SIM117
        with playhead.replay("last"):
            lookups("ab", None)
    assert isinstance(raised.value.__cause__, TypeError)


def test_calls_in_another_order_get_their_own_answers_and_a_note(two_lookups):
    with playhead.replay("last") as replay:
        assert lookups("ba") == ["a-1", "b-2"]
    assert replay.report.proven
    assert "order of events" in replay.report.notes[0]


def test_live_with_a_number_runs_only_that_call(two_lookups):
    with playhead.replay("last", live="tool:lookup#2", match="order"):
        assert lookups("ab") == ["a-1", "b-1"]
    assert ran == ["b"]


def test_a_live_tool_may_be_called_with_new_input_or_more_often(two_lookups):
    with playhead.replay("last", live="tool:lookup", match="order") as replay:
        lookups("xyz")
    assert ran == ["x", "y", "z"]
    assert not replay.report.proven


def test_an_ignored_node_need_not_be_used(two_lookups):
    with playhead.replay("last", ignore=["tool:lookup#2", "output"]) as replay:
        lookups("a")
    assert replay.report.proven


def test_a_stub_stands_for_all_below_it_and_a_live_node_only_for_itself(log):
    entered = []

    @playhead.tool
    def delegate():
        entered.append("delegate")
        return lookups("a")

    agent = playhead.agent(lambda: delegate(), name="outer")
    recorded = agent()
    entered.clear(), ran.clear()
    with playhead.replay("last") as replay:
        assert agent() == recorded
    assert [node.selector for node in replay.result.nodes] == [
        node.selector for node in replay.recording.nodes
    ]
    assert entered == []
    assert replayed(agent, live="tool:delegate") == recorded
    assert (entered, ran) == (["delegate"], [])
    with playhead.replay("last", live="tool:lookup") as replay:
        agent()
    assert "did not run live" in replay.report.notes[0]


def test_equal_calls_under_different_parents_are_not_mixed_up(log):
    first = playhead.step(lambda: lookup("same"), name="first")
    second = playhead.step(lambda: lookup("same"), name="second")
    with playhead.run("steps") as run:
        recorded = {"first": first(), "second": second()}
    assert replayed(lambda: {"second": second(), "first": first()}, run.id) == recorded


def test_a_marked_model_function_and_its_request_are_one_model_call(log, server):
    ask = playhead.llm(Desk(server.url).ask, name="ask")
    ask("Hi")
    [node] = playhead.load("last").select("llm")
    assert node.attributes["gen_ai.usage.input_tokens"] == 11
    assert replayed(lambda: ask("Hi")) == "Hello."
    assert len(server.requests) == 1
    assert replayed(lambda: ask("Hi"), live="llm") == "Hello."
    assert len(server.requests) == 2


class Declined(Exception):
    def __init__(self, code, *, retry):
        super().__init__(f"declined with {code}")
        self.code, self.retry = code, retry


@dataclasses.dataclass
class Reading:
    values: tuple


def test_a_custom_error_comes_back_with_its_class_and_attributes(log):
    @playhead.tool
    def charge():
        raise Declined(51, retry=False)

    agent = playhead.agent(lambda: charge(), name="agent")
    with pytest.raises(Declined):
        agent()
    assert playhead.load("last").status == "error"
    with pytest.raises(Declined, match="declined with 51") as raised:  # noqa: SIM117
        with playhead.replay("last") as replay:
            agent()
    assert (raised.value.code, raised.value.retry) == (51, False)
    assert replay.report.proven


def test_awkward_values_survive_the_whole_way(log):
    import numpy

    nan, infinity = float("nan"), float("inf")
    parent = {"name": "lone \ud800"}
    parent["child"] = {"parent": parent}
    value = [(nan, infinity), Reading((-infinity,)), numpy.array([nan, 1.0]), parent]

    @playhead.tool(name="odd \udfff")
    def fail():
        raise ValueError("lone \udc80")

    @playhead.agent
    def agent():
        with pytest.raises(ValueError, match="lone \udc80"):
            fail()
        return playhead.tool(lambda: value, name="read")()

    agent()
    pair, reading, array, tree = replayed(agent)
    assert repr((pair, reading, array)) == repr(tuple(value[:3]))
    assert tree["child"]["parent"] is tree
    assert tree["name"] == "lone \ud800"


def test_an_opaque_output_fails_replay_with_its_type_and_the_remedy(log):
    connect = playhead.tool(lambda: threading.Event(), name="connect")
    connect()
    message = divergence(connect)
    assert "threading.Event" in message
    assert "register_type" in message


def test_a_secret_that_a_stub_hands_on_still_matches(log):
    secret = "Zq8" + "xT41pLm0" * 3
    login = playhead.tool(lambda: {"access_token": secret}, name="login")
    agent = playhead.agent(lambda: lookup(f"id/{login()['access_token']}"), name="agent")
    agent()
    assert secret not in repr([(node.input, node.output) for node in playhead.load("last").nodes])
    replayed(agent)


def test_a_secret_known_only_to_the_recording_still_matches(log, monkeypatch):
    secret = "Zq8" + "xT41pLm0" * 3
    monkeypatch.setenv("SHOP_API_KEY", secret)
    lookups([f"use {secret} here"])
    monkeypatch.delenv("SHOP_API_KEY")
    with playhead.replay("last") as replay:
        lookups([f"use {secret} here"])
    assert replay.report.proven
    assert "credential" in replay.report.unchecked[0]
    assert "{+there+}" in divergence(lambda: lookups([f"use {secret} there"]))


def test_a_run_block_is_its_own_root_with_or_without_being_repeated(log):
    with playhead.run("batch", tags={"task": 7}) as run:
        recorded = lookup("a")
    assert playhead.load(run.id).tags == {"task": 7}
    assert replayed(lambda: lookup("a"), run.id) == recorded

    async def again():
        async with playhead.run("batch"):
            return lookup("a")

    assert replayed(lambda: asyncio.run(again()), run.id) == recorded


def test_a_run_block_may_hold_an_agent_of_the_same_name(log):
    def program():
        with playhead.run("ask"):
            playhead.agent(lambda key: lookup(key), name="ask")("a")

    program()
    replayed(program)


def test_the_order_of_a_set_is_traced_to_the_hash_seed():
    script = write(
        "sets.py",
        """
        import sys, playhead
        ask = playhead.llm(lambda prompt: "ok", name="ask")
        def main():
            ask(", ".join({"red", "green", "blue", "cyan", "pink", "grey"}))
        if sys.argv[1] == "record":
            playhead.init()
            main()
        else:
            with playhead.replay("last"):
                main()
        """,
    )
    python(script, "record", env={"PYTHONHASHSEED": "1"})
    assert python(script, "replay", env={"PYTHONHASHSEED": "1"}).returncode == 0
    assert "PYTHONHASHSEED=1" in python(script, "replay", env={"PYTHONHASHSEED": "2"}).stderr
