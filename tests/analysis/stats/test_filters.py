import contextlib
import json
from datetime import UTC, datetime, timedelta

import httpx
import pytest

import playhead
from playhead_exporter.errors import PlayheadError
from playhead_exporter.log import Log
from tests.support.commands import command
from tests.support.server import chat_event, event_stream


def names(*arguments):
    playhead.flush()
    return [run["name"] for run in json.loads(command("runs", "--json", *arguments)[1])]


@playhead.tool
def refund(order):
    return {"status": "Überwiesen", "order": order}


@playhead.tool
def lookup(order):
    raise KeyError("lost parcel")


@pytest.fixture(params=["a log", "span files", "both"])
def where(request, log, tmp_path):
    with playhead.run("shop [eu]", tags={"customer": 42, "plan": "pro"}):
        refund(9137)
        playhead.check("refunded", True)
    with (
        contextlib.suppress(KeyError),
        playhead.run("shop us", tags={"customer": 7, "plan": "pro"}),
    ):
        refund(1)
        lookup(1)
    with playhead.run("nightly"):
        playhead.note("why", "stock was low")
        playhead.check("restocked", False)
    playhead.flush()
    (tmp_path / "spans").mkdir()
    for run in Log.open(log).runs():
        command("export", run.id, "-o", f"spans/{run.id}.json", "--format", "otlp-json")
    return {"a log": [log], "span files": ["spans"], "both": [log, "spans"]}[request.param]


def test_each_filter_chooses_its_runs_before_the_limit(where):
    eu, us, nightly = "shop [eu]", "shop us", "nightly"
    second = playhead.load(Log.open(".playhead").runs()[1].id).root.start_ns
    moment = datetime.fromtimestamp(second // 1000 / 1e6, UTC).isoformat()
    today = datetime.fromtimestamp(second / 1e9).date()
    cases = {
        ("--name", eu): [eu],
        ("--name", "shop"): [],
        ("--name", "shop*"): [us, eu],
        ("--name", eu, "--name", nightly): [nightly, eu],
        ("--tag", "plan=pro"): [us, eu],
        ("--tag", "plan=pro", "--tag", "customer=42", "--limit", 1): [eu],
        ("--tool", "refund", "--limit", 1): [us],
        ("--tool", "tool:refund", "--tool", "look*"): [us],
        ("--tool", "refund", "--status", "ok"): [eu],
        ("--status", "error,erased"): [us],
        ("--status", "ok", "--failed"): [],
        ("--failed-check", "re*"): [nightly],
        ("--failed-check", "refunded"): [],
        ("--text", "ÜBERWIESEN"): [us, eu],
        ("--text", "9137", "--limit", 1): [eu],
        ("--text", "lost parcel"): [us],
        ("--text", "stock was"): [nightly],
        ("--since", "1h"): [nightly, us, eu],
        ("--until", "1h"): [],
        ("--since", moment): [nightly, us],
        ("--until", moment): [eu],
        ("--since", today, "--until", today, "--name", us): [us],
        ("--until", today - timedelta(days=1), "--name", us): [],
        ("--since", "0001-01-01", "--until", "9999-12-31", "--limit", 1): [nightly],
    }
    assert {flags: names(*where, *flags) for flags in cases} == cases


def test_text_is_found_across_the_chunks_of_a_stream(log, server):
    server.respond = lambda request: event_stream(map(chat_event, ["zep", "pelin"]))
    body = {"model": "gpt-4o", "messages": [], "stream": True}
    httpx.post(f"{server.url}/v1/chat/completions", json=body, verify=False)

    assert names("--text", "zeppelin") == ["chat"]


def test_a_search_reads_no_more_runs_than_it_needs(log, monkeypatch):
    for order in range(140):
        refund(order)
    playhead.flush()
    read, original = [], Log.read
    monkeypatch.setattr(Log, "read", lambda self, id: read.append(id) or original(self, id))

    listed = json.loads(command("runs", "--json", "--name", "refund", "--limit", 999)[1])
    assert [run["id"] for run in listed] == [run.id for run in Log.open(log).runs(None)]
    assert read == []
    assert (len(names("--tool", "refund", "--limit", 2)), len(read)) == (2, 2)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--since", "yesterday"), "--since takes an age"),
        (("--until", "2026-13-01"), "--until takes an age"),
        (("--since", "1h", "--until", "2h"), "later than --until"),
        (("--status", "failed"), "--status takes ok, error"),
        (("--tag", "customer"), "--tag takes NAME=VALUE"),
    ],
)
def test_a_bad_filter_says_what_it_takes(log, flags, message):
    with pytest.raises(PlayheadError, match=message):
        names(*flags)
