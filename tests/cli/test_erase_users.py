"""Erasing a user or a session with all linked runs, and the retention of start-up runs."""

from pathlib import Path
from unittest import mock

import playhead
import playhead_semconv as semconv
from playhead.boundary.scope import active_node
from playhead_exporter.log import verify
from tests.support.commands import command
from tests.support.logs import all_content
from tests.support.programs import cli, cli_json, write
from tests.support.services import serving

say = playhead.tool(lambda text: text, name="say")
SENT, CHILD, THREAD, RESUMES = "sent", "child", "thread", "resumes"


def record(name, how=None, parent=None, **tags):
    """Record a run that has exactly these tags, and this link."""
    with playhead.run(name, tags=tags) as run:
        say(f"the words of {name}")
        stated = {
            None: {},
            SENT: {semconv.RUN_SENDER: parent},
            CHILD: {semconv.RUN_LINK: parent, semconv.RUN_STARTED_BY: f"{1:016x}/program"},
            THREAD: {semconv.RUN_LINK: parent},
            RESUMES: {semconv.RUN_RESUMES: parent},
        }
        active_node().set_run_attributes(stated[how])
    return run.id


def chosen(*arguments):
    playhead.flush()
    return sorted(run["name"] for run in cli_json("erase", *arguments, "--dry-run")["runs"])


def test_a_users_linked_runs_go_too_and_another_users_stay(log):
    turn = record("ann-turn", user=42, session="s1")
    job = record("ann-job", SENT, turn)
    service = record("ann-service", SENT, job, user="cus_9", session="own")
    record("ann-child", CHILD, service, user="cus_9")
    record("ann-thread", THREAD, turn)
    record("ann-resumed", RESUMES, turn, session="s1")
    resumed = record("bob-resumed", RESUMES, turn, user="bob", session="s1")
    record("bob-job", SENT, resumed)
    worker = record("bob-in-anns-worker", THREAD, turn, user="bob")
    record("nobody", session="s1")
    assert chosen("--user", "42", "--keep-linked") == ["ann-turn"]

    done = cli("erase", "--user", "42", "--yes")

    assert "Erased 6 runs." in done.stdout
    assert f"Leaving 1 linked run of other users or sessions: {worker[:12]}." in done.stderr
    left = {run["name"] for run in cli_json("runs", "--status", "ok")}
    assert left == {"bob-resumed", "bob-job", "bob-in-anns-worker", "nobody"}
    assert (b"ann-" in all_content(log), b"cus_9" in all_content(log)) == (False, False)
    assert verify(log).intact


def test_a_run_of_several_users_goes_but_not_the_jobs_of_the_others(log):
    batch = record("batch", user=["ann", "bob"])
    for user in "ann", "bob":
        record(f"job of {user}", SENT, batch, user=user)
    assert chosen("--user", "ann") == ["batch", "job of ann"]
    assert chosen(batch) == ["batch", "job of ann", "job of bob"]


def test_an_untagged_sender_goes_unless_it_served_others_too(log):
    gateway = record("gateway")
    record("service", SENT, gateway, user="ann")
    record("audit", SENT, gateway)
    nightly = record("nightly")
    for user in "ann", "bob":
        record(f"digest for {user}", SENT, nightly, user=user)
    assert chosen("--user", "ann") == ["audit", "digest for ann", "gateway", "service"]


def test_a_session_goes_without_the_users_other_sessions(log):
    first = record("first", user="ann", session="s1")
    record("job", SENT, first, user="ann", session="the job's own")
    record("second", RESUMES, first, user="ann", session="s2")
    assert chosen("--session", "s1") == ["first", "job"]


def test_links_are_followed_across_logs():
    parent = None
    for number, log in enumerate("abab"):
        playhead.init(log)
        parent = record(f"run {number}", parent and SENT, parent, **{} if number else {"user": 1})
    assert len(chosen("--user", "1", "--log", "a", "--log", "b")) == 4


def test_a_pseudonymised_user_is_erased_by_the_real_id_and_another_key_is_reported(monkeypatch):
    playhead.init(redact=["email"])
    record("plain", user="Ann@example.org")
    record("prefixed", user="sso|ann@example.org")
    record("other", user="bob@example.org")
    assert chosen("--user", "ann@example.org") == ["plain"]
    assert chosen("--user", "sso|ann@example.org") == ["prefixed"]
    another = {"PLAYHEAD_PSEUDONYM_KEY": "another key, of some length"}
    done = cli("erase", "--user", "ann@example.org", "--yes", env=another, status=2)
    assert "3 runs could not be searched" in done.stderr


def test_an_empty_id_is_refused(log):
    assert "--user is empty" in cli("erase", "--user", "", "--yes", status=2).stderr


SERVICE = """
    import pathlib, playhead
    from flask import Flask

    MOTTO = pathlib.Path("motto.txt").read_text()
    app = Flask(__name__)
    say = playhead.tool(lambda text: text, name="say")

    @app.get("/<user>")
    def greet(user):
        playhead.tag(user=user)
        return say(user)
"""


def test_a_start_up_is_hidden_and_is_kept_while_it_is_needed():
    write("shop.py", SERVICE)
    Path("motto.txt").write_text("quince jelly")

    def erased(*arguments):
        return set(cli_json("erase", *arguments)["erased"])

    with serving("-m", "flask", "--app", "shop", "run", "--port", "{port}") as service:
        service.client.get("/ann")
        (ann,) = service.wait_for_runs(1)
        startups = set(playhead.load(ann).root.attributes[semconv.RUN_STARTUP])
        assert erased("--older-than", "0s", "--yes") == {ann}  # Its process lives.
        for user in "bob", "eve":
            service.client.get(f"/{user}")
        _, bob, eve = service.wait_for_runs(3)
    assert playhead.load("last").id == eve
    assert cli_json("stats")["runs"] == 2
    assert {cli_json("show", each)["name"] for each in startups} == {"start-up"}
    assert erased("--user", "bob", "--yes") == {bob}

    by_text = cli("erase", "--text", "quince", "--dry-run")
    assert "Would erase 1 run." in by_text.stdout
    assert "Other runs will not replay without the start-up" in by_text.stderr
    began = playhead.load(eve).root.start_ns
    with mock.patch("time.time_ns", return_value=began):  # Only Eve's run is young enough to stay.
        assert "nothing to erase" in command("erase", "--older-than", "0s", "--dry-run")[1]
    assert erased("--older-than", "0s", "--yes") >= {eve, *startups}
