"""`playhead.register_fault`."""

import subprocess
import sys
from pathlib import Path

import httpx
import pytest

import playhead
from playhead.replayer import faults
from playhead.replayer.faults import table
from tests.integrations.clients import NO_AUTHORITIES


@pytest.fixture(autouse=True)
def no_others(monkeypatch):
    monkeypatch.setattr(table, "registered", {})


@playhead.tool
def stock():
    return {"item": "tea", "left": 3}


@playhead.tool
def price():
    return 4


@playhead.agent
def shop():
    return stock(), price()


def under(fault, program=shop):
    with playhead.replay("last", faults=fault):
        return program()


def test_a_fault_changes_the_recorded_result_where_it_applies(log):
    @playhead.register_fault("sold_out", on="tool:stock")
    def sold_out(node):
        return node.output | {"left": 0}

    shop()
    assert under("sold-out") == ({"item": "tea", "left": 0}, 4)
    nodes = playhead.load("last").nodes
    assert ["sold_out" in faults.applicable(node) for node in nodes] == [False, True, False]


def test_a_returned_exception_is_raised_and_a_raised_one_is_a_mistake(log):
    class Locked(Exception):
        pass

    playhead.register_fault("locked", lambda _: Locked, on=lambda node: node.output == 4)
    playhead.register_fault("slip", lambda node: node.output["lfet"])
    shop()
    with pytest.raises(Locked):
        under("locked")

    def forgiving():
        try:
            shop()
        except Exception:
            return

    with pytest.raises(playhead.PlayheadError, match=r"slip raised KeyError"):
        under("slip", forgiving)


def test_an_exchange_is_given_a_reply_or_the_models_text(log, server):
    @playhead.agent
    def ask():
        with httpx.Client(verify=NO_AUTHORITIES) as http:
            got = http.post(f"{server.url}/chat/completions", json={"model": "m", "messages": []})
        return got.status_code, got.headers.get("retry-after"), got.json()

    busy = {"status": 529, "body": {"error": "busy"}, "headers": {"Retry-After": 9}}
    playhead.register_fault("busy", lambda _: busy, on="llm")
    playhead.register_fault("french", lambda _: "Bonjour.", on=["llm"])
    playhead.register_fault("shapeless", lambda _: 7, on="llm")
    ask()
    assert under("busy", ask) == (529, "9", {"error": "busy"})
    assert under("french", ask)[2]["choices"][0]["message"]["content"] == "Bonjour."
    with pytest.raises(playhead.PlayheadError, match="an HTTP reply is a dict"):
        under("shapeless", ask)


@pytest.mark.parametrize(
    ("name", "function", "on", "advice"),
    [
        ("Rate-Limit", print, "tool", "built-in"),
        ("a@b", print, "tool", "cannot name a fault"),
        (print, None, "tool", "cannot name a fault"),
        ("mine", 7, "tool", "plain function"),
        ("mine", print, "tool#2", "without a number"),
        ("mine", print, "tools", "not a selector"),
    ],
)
def test_a_bad_registration_is_refused(name, function, on, advice):
    with pytest.raises(playhead.PlayheadError, match=advice):
        playhead.register_fault(name, function, on=on)
    assert not table.registered


def test_a_module_that_cannot_be_imported_is_named(log, monkeypatch):
    shop()
    monkeypatch.setenv("PLAYHEAD_FAULT_MODULES", "no_such_faults")
    with pytest.raises(faults.InvalidFaultError, match="no_such_faults, which fault_modules lists"):
        under("timeout")


def test_the_command_finds_a_fault_through_the_projects_settings(log):
    Path("pyproject.toml").write_text('[tool.playhead]\nfault_modules = ["shop_faults"]\n')
    Path("shop_faults.py").write_text(
        "import playhead\nplayhead.register_fault('free', lambda node: 0)\n"
    )
    Path("app.py").write_text(
        "import playhead\nprint('It costs', playhead.tool(name='price')(lambda: 4)())\n"
    )
    with playhead.run("buy"):
        price()
    playhead.flush()

    replay = ["-m", "playhead", "replay", "last", "--fault", "free", "--", sys.executable, "app.py"]
    done = subprocess.run([sys.executable, *replay], capture_output=True, text=True, check=False)
    assert done.stdout == "It costs 0\n", done.stderr
