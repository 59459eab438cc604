import uuid

import pytest

import playhead
from playhead.boundary import propagation
from playhead.boundary.scope import active_node
from tests.support.logs import all_content
from tests.support.programs import cli_json, python, write

ANN = "ann@example.org"
say = playhead.tool(lambda text: text, name="say")


@playhead.tool
def sign_in(**tags):
    playhead.tag(**tags)


@playhead.agent
def chat(**tags):
    sign_in(**tags)
    return propagation.outgoing()


@playhead.agent
def receive(carrier, **tags):
    playhead.tag(**tags)
    active_node().join(carrier)
    say("hello")


def names(*filters):
    playhead.flush()
    return sorted(run["name"] for run in cli_json("runs", *filters))


def test_outside_a_run_nothing_is_tagged_or_carried(log):
    playhead.tag(user=1)
    assert propagation.outgoing() == {}
    chat()
    assert playhead.load("last").tags == {}


def test_a_run_is_tagged_from_anywhere_in_it(log):
    session, plans = uuid.UUID(int=7), ["pro"]
    with playhead.run("chat"):
        playhead.tag(stage="early", plans=plans, user=None)
        plans.append("changed later")
        sign_in(user=42, session=session, stage="late")
        playhead.tag(user="42")
    expected = {"stage": "late", "plans": ["pro"], "user": 42, "session": str(session)}
    assert playhead.load("last").tags == expected
    assert names("--user", "42") == names("--session", str(session)) == ["chat"]
    assert names("--user", "4") == names("--user", "42", "--session", "other") == []


def test_a_run_with_several_users_is_found_by_each(log):
    carriers = []
    with playhead.run("batch"):
        for user in "ann", "bob":
            with playhead.run("chat", tags={"user": user, "customer": user.upper()}):
                say(user)
                carriers.append(propagation.outgoing())
    assert playhead.load("last").tags == {"user": ["ann", "bob"], "customer": ["ANN", "BOB"]}
    assert names("--user", "ann") == names("--tag", "customer=ANN") == ["batch"]
    receive(carriers[1])
    assert playhead.load("last").tags == {"user": "bob", "customer": "BOB"}
    assert names("--user", "ann", "--user", "bob") == ["batch", "receive"]


def test_a_pseudonymised_user_is_carried_and_found(tmp_path):
    playhead.init(redact=["email"])
    with playhead.run("chat", tags={"user": ANN}):
        say("hello")
        carrier = propagation.outgoing()
    receive(carrier)
    assert "ann" not in carrier["baggage"]
    assert names("--user", ANN) == ["chat", "receive"]
    assert names("--user", "bob@example.org") == []


def test_a_session_that_is_a_credential_is_found_but_not_stored(log):
    cookies = "k3Jd8fQz71LmXw0Rt5Yb", "Zp4Hn6Vc92SgUe8Wq1Ai"
    sign = playhead.tool(lambda access_token: None, name="sign")
    for number, cookie in enumerate(cookies):
        with playhead.run(f"chat {number}", tags={"session": cookie}):
            sign(access_token=cookie)
    assert playhead.load("last").tags["session"].startswith("sha256-")
    assert names("--session", cookies[0]) == ["chat 0"]
    assert cookies[0].encode() not in all_content(log)


def test_a_receiver_is_linked_and_its_own_tags_win(log):
    carrier = chat(user=42, session="s1", plan="a, b; c=d é")
    sender = playhead.load("last")
    receive(carrier, session="own")
    receiver = playhead.load("last")
    assert (receiver.name, receiver.link) == ("receive", sender.id)
    assert receiver.tags == {"user": 42, "session": "own", "plan": "a, b; c=d é"}
    assert playhead.load(sender.id).linked == ()


@pytest.mark.parametrize(
    "carrier",
    [
        None,
        {"tracestate": "playhead=zz", "baggage": "playhead.tags=%7B,user.id=,;;=="},
        {"tracestate": 7, "baggage": b"user.id=1"},
        {"baggage": "user.id=" + "x" * 10_000},
        {"baggage": "playhead.tags=" + "[" * 2000},
        {"baggage": 'playhead.tags={"user":{"$type":"set"}}'},
    ],
)
def test_a_malformed_carrier_is_ignored(log, carrier):
    receive(carrier)
    run = playhead.load("last")
    assert (run.status, run.link, run.tags, run.gaps) == ("ok", None, {}, ())


FAMILY = """
    import multiprocessing, os, subprocess, sys, playhead

    say = playhead.tool(lambda text: text, name="say")

    def job(text):
        say(text)

    if __name__ == "__main__":
        playhead.init()
        if sys.argv[1:]:
            sys.exit(job("program"))
        with playhead.run("parent", tags={"plan": "a b"}):
            playhead.tag(user=42)
            subprocess.run([sys.executable, __file__, "child"], check=True)
            for method in "fork", "spawn":
                child = multiprocessing.get_context(method).Process(target=job, args=[method])
                child.start()
                child.join()
            playhead.tag(session="late")
            say("the last call")
            os.kill(os.getpid(), 9)
"""


def test_child_processes_inherit_tags_and_a_killed_run_keeps_them():
    assert python(write("family.py", FAMILY)).returncode == -9
    *children, parent = cli_json("runs", "--user", "42")
    assert [run["tags"] for run in children] == [{"plan": "a b", "user": 42}] * 3
    assert (parent["status"], parent["tags"]["session"]) == ("incomplete", "late")
