"""Personal data that the program supplies in a replay binds to the recorded pseudonyms."""

import asyncio
import io
import json
import re
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

import playhead
from playhead_exporter.redact import PSEUDONYM
from tests.support.replays import divergence, replayed

ANN, BOB, EVE = "ann.lee@fastmail.com", "bob.ray@proton.me", "eve.fox@posteo.de"

send = playhead.tool(lambda to, text="": f"sent to {to}", name="send")
owner = playhead.tool(lambda: {"email": ANN}, name="owner")


@pytest.fixture
def lose_key(config):
    """Records with the email rule. Calling it leaves a user with no key and no rules."""
    playhead.init(redact=["email"])

    def lose():
        (config / "playhead/keys/pseudonym.key").unlink()
        playhead.init()

    return lose


def agent(function):
    return playhead.agent(function, name="desk")


def test_a_value_binds_without_the_key_and_is_listed_but_not_shown(lose_key, config):
    desk = agent(lambda to: send(to, f"Copy to {BOB}."))
    desk(ANN)
    lose_key()
    with playhead.replay("last") as replay:
        assert desk(ANN) == f"sent to {ANN}"
    assert not replay.report.proven
    assert replay.result.digest == replay.recording.digest
    first, second = replay.report.unchecked
    assert first.startswith("agent:desk#1: a value in its input (email) was bound")
    assert second.startswith("tool:send#1")
    assert not re.search(f"{ANN}|{BOB}", repr([replay.report, *map(vars, replay.result.nodes)]))
    assert not list(config.rglob("pseudonym.key"))


def test_a_recording_lists_its_rules_and_pseudonyms(lose_key):
    agent(lambda to: send(BOB))(ANN)
    run = playhead.load("last")
    assert tuple(run.root.attributes["playhead.run.redaction"]) == ("credentials", "email")
    listed = run.root.attributes["playhead.run.pseudonyms"]
    assert sorted(listed) == sorted([run.input["to"], run.select("tool")[0].input["to"]])


def test_the_recorded_input_replays_beside_the_same_address_in_the_code(lose_key):
    @playhead.agent
    def desk(to):
        send(ANN)
        return owner()["email"] == to

    assert desk(ANN)
    lose_key()
    with playhead.replay("last") as replay:
        assert replay.run(desk)
    assert replay.result.digest == replay.recording.digest


def test_the_current_rules_do_not_count(log):
    send(ANN)
    playhead.init(redact=["email"])
    assert replayed(lambda: send(ANN)) == f"sent to {ANN}"


@pytest.mark.parametrize(
    ("recorded", "now"), [((ANN, BOB), (ANN, ANN)), ((ANN, ANN), (ANN, BOB))], ids=["two", "one"]
)
@pytest.mark.parametrize("calls", [1, 2])
def test_binding_is_one_to_one(lose_key, recorded, now, calls):
    def program(first, second):
        with playhead.run("both"):
            return send(first, second) if calls == 1 else [send(first), send(second)]

    program(*recorded)
    lose_key()
    assert f"Divergence at tool:send#{calls}" in divergence(lambda: program(*now))


def test_another_word_is_a_divergence_that_shows_that_word_alone(lose_key):
    send(ANN, f"Refund {BOB} today")
    lose_key()
    message = divergence(lambda: send(ANN, f"Refund {BOB} never"))
    assert re.findall(r"\[-(.*?)-\]|\{\+(.*?)\+\}", message) == [("today", ""), ("", "never")]
    assert "text differs" in message
    assert BOB not in message


def test_a_value_of_another_kind_does_not_bind():
    playhead.init(redact=["email", "card"])
    send(ANN)
    assert "to differs" in divergence(lambda: send("4111 1111 1111 1111"))


@pytest.mark.parametrize("kind", ["tasks", "threads"])
def test_parallel_calls_that_differ_in_an_address_get_their_own_answers(lose_key, kind):
    balances = {ANN: 1, BOB: 2, EVE: 3}
    balance = playhead.tool(lambda who: balances[who], name="balance")

    async def later(who, turns):
        for _ in range(turns):
            await asyncio.sleep(0)
        return balance(who)

    async def together(turns):
        return await asyncio.gather(*map(later, balances, turns))

    def program(turns):
        with playhead.run("all"), ThreadPoolExecutor(3) as pool:
            if kind == "tasks":
                return asyncio.run(together(turns))
            return list(pool.map(balance, balances))

    assert program([9, 5, 1]) == [1, 2, 3]
    lose_key()
    assert replayed(lambda: program([1, 5, 9])) == [1, 2, 3]


def test_the_key_tells_calls_apart_that_have_changed_places(lose_key):
    balance = playhead.tool(lambda who: {ANN: 1, BOB: 2}[who], name="balance")

    def program(*order):
        with playhead.run("all"):
            return {who: balance(who) for who in order}

    program(ANN, BOB)
    with playhead.replay("last") as replay:
        assert program(BOB, ANN) == {ANN: 1, BOB: 2}
    assert (replay.report.proven, replay.report.unchecked) == (True, ())


def test_the_key_reports_another_address_but_fails_no_replay(lose_key):
    send(ANN)
    with playhead.replay("last") as replay:
        send(EVE)
    [change] = replay.report.changes
    assert "is not the recorded one" in change
    assert not replay.report.proven


def test_addresses_that_are_swapped_once_they_are_bound_diverge(lose_key):
    desk = agent(lambda to, copy: send(to, copy))
    desk(ANN, BOB)
    lose_key()
    message = divergence(lambda: agent(lambda to, copy: send(copy, to))(ANN, BOB))
    assert "Divergence at tool:send#1" in message
    assert "Personal data is shown as pseudonyms" in message


def test_the_key_finds_addresses_swapped_where_they_first_appear(lose_key):
    send(ANN, BOB)
    assert "Divergence at tool:send#1" in divergence(lambda: send(BOB, ANN))


def test_the_key_finds_another_address_in_place_of_a_tools_answer(lose_key):
    agent(lambda: send(owner()["email"]))()
    assert "to differs" in divergence(agent(lambda: owner() and send(EVE)))


@pytest.mark.parametrize("with_key", [False, True])
def test_state_gives_back_the_values_that_the_program_has_at_hand(lose_key, with_key):
    def program(memory):
        with playhead.run("desk"):
            return playhead.state("memory", memory).get(ANN)

    assert program({ANN: "gold", BOB: "basic"}) == "gold"
    with_key or lose_key()
    assert replayed(lambda: program({ANN: "gold", BOB: "basic"})) == "gold"


@pytest.mark.parametrize("with_key", [False, True])
def test_state_that_has_changed_binds_nothing(lose_key, with_key):
    def program(memory):
        with playhead.run("desk"):
            served = playhead.state("memory", memory)
            send(ANN)
            return served

    program({ANN: "gold"})
    with_key or lose_key()
    [who] = replayed(lambda: program({EVE: "basic"}))
    assert PSEUDONYM.fullmatch(who)


def test_a_typed_line_has_the_programs_own_value_back_in_it(lose_key, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO(f"{ANN}\n{BOB}\n"))
    desk = agent(lambda user: (input() == user, send(input())))
    desk(ANN)
    lose_key()
    is_user, sent = replayed(lambda: desk(ANN))
    assert is_user
    assert PSEUDONYM.search(sent)


def test_some_other_key_says_nothing(lose_key):
    send(ANN)
    playhead.init(pseudonym_key="a key of another team")
    with playhead.replay("last") as replay:
        send(ANN)
    assert (replay.report.changes, len(replay.report.unchecked)) == ((), 1)


def test_stubs_give_back_the_values_that_the_program_supplied(lose_key, server):
    server.respond = lambda request: {BOB: "basic", ANN: "gold"}

    @playhead.tool
    def charge():
        raise LookupError(ANN)

    @playhead.agent
    def desk(who):
        try:
            charge()
        except LookupError as error:
            failed = error.args[0] == who
        reply = httpx.get(f"{server.url}/users/{who}", params={"cc": EVE})
        whole = int(reply.headers["content-length"]) == len(reply.content)
        return failed, owner()["email"] == who, reply.json()[who], whole

    assert desk(ANN) == (True, True, "gold", True)
    server.stop()
    lose_key()
    assert replayed(lambda: desk(ANN)) == (True, True, "gold", True)


def test_addresses_bind_in_a_url_in_keys_in_sets_and_in_notes(lose_key, server):
    def program():
        with playhead.run(f"ticket of {EVE}", tags={"by": EVE}):
            for who in ("one@posteo.de", "two@posteo.de", "three@posteo.de"):
                playhead.note("seen", who)
            httpx.get(f"{server.url}/users/{ANN}")
            send({BOB: 1, "zed@posteo.de": 2}, {"x@posteo.de", "y@posteo.de"})

    program()
    server.stop()
    lose_key()
    replayed(program)


def test_what_a_live_tool_returns_binds(lose_key):
    desk = agent(lambda: send(owner()["email"]))
    desk()
    lose_key()
    assert replayed(desk, live="tool:owner") == f"sent to {ANN}"


def test_a_live_tool_that_gets_a_pseudonym_is_noted(lose_key):
    desk = agent(lambda: send(owner()["email"]))
    desk()
    lose_key()
    with playhead.replay("last", live="tool:send") as replay:
        assert PSEUDONYM.search(desk())
    [note] = replay.report.notes
    assert note.startswith("tool:send#1 ran live with a pseudonym")


def test_an_agent_may_drop_the_empty_pieces_of_an_address(lose_key):
    @playhead.llm
    def model():
        yield from ["Write to ", "ann.lee@fast", "mail.com", " today."]

    @playhead.agent
    def desk():
        yield from filter(None, model())

    list(desk())
    lose_key()
    replayed(lambda: list(desk()))


def test_an_ignored_path_binds_nothing(lose_key):
    def program(first):
        with playhead.run("both"):
            send(first), send(ANN, "again")

    program(ANN)
    lose_key()
    with playhead.replay("last", ignore="to@tool:send#1") as replay:
        program(BOB)
    assert [each.partition(": ")[0] for each in replay.report.unchecked] == ["tool:send#2"]


def without_names(text):
    return text.replace("Ann Lee", "NAME")


def test_a_function_rule_is_used_if_it_is_at_hand_and_named_if_not(lose_key):
    playhead.init(redact=[without_names])
    send("Dear Ann Lee")
    assert "Ann" not in playhead.load("last").input["to"]
    playhead.init()
    replayed(lambda: send("Dear Ann Lee"))  # The key vouches for the name.
    lose_key()
    message = divergence(lambda: send("Dear Ann Lee"))
    assert "without_names, which is not at hand" in message
    replayed(lambda: playhead.init(redact=[without_names]) or send("Dear Ann Lee"))


find = playhead.tool(lambda: {"customer": {"name": "Annabél Lee"}}, name="find")


def test_a_fields_value_binds_once_the_program_has_passed_it_in_a_field(lose_key):
    desk = agent(lambda who: find() and send("post", f"Dear {who}, hello"))
    playhead.init(redact=["field:customer.name", "field:who"])
    desk("Annabél Lee")
    assert "Annab" not in repr([*map(vars, playhead.load("last").nodes)])
    lose_key()
    replayed(lambda: desk("Annabél Lee"))


@pytest.mark.parametrize("with_key", [False, True])
def test_a_name_that_the_run_learnt_late_binds_in_its_history(lose_key, with_key):
    @playhead.agent
    def desk(question):
        playhead.note("before", question)
        name = find()["customer"]["name"]
        playhead.note("after", question)
        send(name, [question, json.dumps(question), f"{question} {ANN} {question}"])
        return question

    playhead.init(redact=["email", "field:customer.name"])
    desk("I am Annabél Lee and I want a refund")
    assert "Annab" not in playhead.load("last").output
    with_key or lose_key()
    with playhead.replay("last") as replay:
        replay.run(desk)
    assert replay.report.proven == with_key
    assert len(replay.report.unchecked) == (0 if with_key else 2)


@pytest.mark.parametrize("with_key", [False, True])
@pytest.mark.parametrize("now", ["Dear Customer", "Dear Annabél Lee and Bob", "Dear Support"])
def test_other_text_in_a_names_place_diverges(lose_key, with_key, now):
    def program(greeting):
        with playhead.run("desk"):
            playhead.note("question", "I am Annabél Lee")
            find()
            send("Support", greeting)

    playhead.init(redact=["field:customer.name"])
    program("Dear Annabél Lee")
    with_key or lose_key()
    assert "text differs" in divergence(lambda: program(now))


def test_a_name_that_is_nowhere_in_the_recording_needs_the_key(lose_key):
    desk = agent(lambda: find() and send("post", "Dear Annabél Lee"))
    playhead.init(redact=["field:customer.name"])
    desk()
    replayed(desk)
    lose_key()
    assert "add a rule for the argument" in divergence(desk)


def test_notes_and_checks_can_be_ignored(log):
    def program(*plans):
        with playhead.run("planning"):
            for plan in plans:
                playhead.note("plan", plan)

    program("refund")
    for plans in (), ("escalate",):
        with playhead.replay("last", ignore="notes.plan") as replay:
            program(*plans)
        assert replay.report.proven


def test_a_pattern_that_matches_a_port_leaves_no_gap(server):
    playhead.init(redact=[r"pattern:\d{4,}"])
    with playhead.run("digits"):
        httpx.get(f"{server.url}/orders/123456")
    with playhead.replay("last") as replay:
        httpx.get(f"{server.url}/orders/123456")
    assert (replay.recording.gaps, replay.report.proven) == ((), True)
