import json
import signal
import subprocess
from pathlib import Path

import httpx
import pytest

import playhead
from examples.forgery import forge
from playhead_exporter.errors import PlayheadError
from tests.support.commands import command
from tests.support.programs import PYTHON
from tests.view import hostile
from tests.view.browsing import served


def noted(text):
    with playhead.run("noting") as run:
        playhead.note("said", text)
    playhead.flush()
    return run.id


def test_it_prints_a_url_and_serves_until_it_is_stopped(log):
    noted("hello")
    arguments = [PYTHON, "-m", "playhead", "view", log, "--no-open"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().strip()
            response = httpx.get(url, verify=False)
        finally:
            process.send_signal(signal.SIGTERM)
    assert url.startswith("http://127.0.0.1:")
    assert response.headers["content-security-policy"].startswith("default-src 'none'")
    assert process.returncode == 0


def test_every_route_needs_the_token_and_the_servers_own_host_and_origin(log):
    run = noted("hello")
    node = playhead.load(run).root.id
    routes = ["", "runs/5", "search/=hello", "verify", f"run/{run}", f"node/{run}/{node}"]
    with served() as url, httpx.Client(verify=False) as client:
        base, query = url.split("?")
        for route in [*routes, f"diff/{run}/{run}"]:
            right = f"{base}{route}?{query}"
            assert client.get(right).status_code == 200
            refused = [
                client.get(base + route),
                client.get(right[:-1]),
                client.get(f"{base}{route}?token=é"),
                client.get(right, headers={"Host": "example.com"}),
                client.get(right, headers={"Origin": "http://example.com"}),
            ]
            assert [each.status_code for each in refused] == [403] * 5
        assert client.post(url).status_code == 405


def test_a_request_cannot_name_a_file(log):
    noted("hello")
    command("export", "last", "-o", "private.playhead")
    with served() as url, httpx.Client(verify=False) as client:
        for route in "run/private.playhead", "run/file1", "private.playhead", "runs/x":
            assert client.get(url.replace("?", f"{route}?")).status_code == 404


def test_a_file_holds_only_the_runs_named(log):
    first, second, third = noted("alpha"), noted("bravo"), noted("charlie")
    status, said = command("view", first, third, "-o", "two.html", "--json")
    text = Path("two.html").read_text()
    assert (status, json.loads(said)["ids"]) == (0, [first, third])
    assert [word in text for word in ("alpha", "bravo", "charlie")] == [True, False, True]
    assert second not in text
    assert str(log) not in text
    assert json.loads(command("view", "-o", "last.html", "--json")[1])["ids"] == [third]


def test_a_file_of_a_tampered_run_has_no_content_and_the_status_is_1(log):
    noted("alpha")
    forge(log / "log.db", b"alpha", b"bravo")
    status, said = command("view", "last", "-o", "page.html")
    text = Path("page.html").read_text()
    assert status == 1
    assert "changed after it was signed" in said
    assert "bravo" not in text
    assert str(log) not in text


@pytest.mark.parametrize("join", [list, "\n".join], ids=["messages", "one text"])
def test_a_history_that_repeats_on_every_turn_is_stored_once(log, join):
    @playhead.llm
    def ask(messages):
        return "Go on."

    history = [f"Turn {turn}: " + "word " * 120 for turn in range(60)]
    with playhead.run("chat"):
        for turn in range(60):
            ask(join(history[: turn + 1]))
    command("view", "last", "-o", "chat.html")
    noted("")
    command("view", "last", "-o", "bare.html")
    grown = Path("chat.html").stat().st_size - Path("bare.html").stat().st_size
    assert grown < 3 * len("".join(history))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["ffff", "-o", "page.html"], "There is no run"),
        (["absent.jsonl", "--no-open"], "does not exist"),
        (["last", "-o", "absent/page.html"], "folder that does not exist"),
        (["last", "-o", ".playhead/log.db"], "would change"),
        (["--log", "absent", "--no-open"], "There is no log"),
        (["--key", "nonsense", "--no-open"], "neither a file nor a verifier key"),
    ],
)
def test_bad_input_is_refused(log, arguments, message):
    noted("hello")
    with pytest.raises(PlayheadError, match=message):
        command("view", *arguments)


def test_a_port_in_use_is_refused(log, server):
    noted("hello")
    with pytest.raises(PlayheadError, match="the port is in use"):
        command("view", "--port", server.port, "--no-open")


def test_recorded_text_stays_text_in_the_terminal(log):
    a, b = hostile.record("a"), hostile.record("b")
    plain = [["show", a], ["runs"], ["diff", a, b], ["stats"], ["stats", "--by", "t"]]
    in_full = [["show", a, "tool"], ["show", a, "--provenance"]]
    for arguments in [*plain, *in_full, *([*each, "--json"] for each in plain)]:
        said = command(*arguments)[1]
        assert "</script>" in said, arguments
        assert not set("\x1b\x07\x9b\u202e") & set(said), arguments
