import json
import logging
import random
import signal
import time
from dataclasses import replace
from pathlib import Path

import httpx
import pytest

import playhead
import playhead_semconv as semconv
from playhead.recorder.spans import export_filter
from playhead.recorder.spans.repair import repair_response
from playhead_exporter import PlayheadError
from playhead_exporter.client.integrity import find_damage
from playhead_exporter.collect import BatchRedactor
from playhead_exporter.log import verify
from playhead_exporter.otlp import EventData, LinkData
from playhead_exporter.redact import Pseudonyms, Rules
from tests.exporter.collect.sending import LOG, PROTOBUF, Process, collecting, request, span, stored
from tests.exporter.redact.planted import GONE, KEY, SHAPELESS
from tests.support.commands import command
from tests.support.replays import replayed
from tests.support.server import chat, chat_event, event_stream

EMAIL = "ann@shop.example"
RULES = ["email", "phone", "card", "field:name", "field:status", "field:input"]


def cleaner(*rules):
    return BatchRedactor(Rules.parse(rules), Pseudonyms(b"k" * 16), repair=repair_response)


def shipped(recording):
    return [export_filter.with_content(recording.id, node) for node in recording.nodes]


@playhead.tool
def look_up(key):
    return {"name": "Ann Smith", "email": EMAIL, "phone": "+1 415 555 0134", "password": SHAPELESS}


@playhead.agent
def support(url):
    time.time(), random.getrandbits(52), playhead.note("plan", f"write to {EMAIL}")
    asked = {"model": "gpt-4o", "messages": [{"role": "user", "content": str(look_up(KEY))}]}
    with httpx.Client(verify=False) as client:
        return [client.post(f"{url}/v1/chat/completions", json=asked).text for _ in range(2)]


@pytest.fixture
def record(server):
    """Records `support`, whose second reply has an address split across two events."""

    def run(*rules):
        replies = [event_stream(map(chat_event, ["To ann@sh", "op.example."])), chat(EMAIL)]
        server.respond = lambda request: replies.pop()
        playhead.init(redact=list(rules))
        support(server.url)
        return playhead.load("last")

    return run


def test_a_credential_goes_from_every_part_of_a_span_and_the_span_is_marked():
    pairs = {"note": f"use {KEY}", "nested": {"list": (KEY.encode(),)}, KEY: 1}
    dirty = span(
        name=KEY,
        attributes={**pairs, semconv.NODE_SITE: KEY},
        events=(EventData(KEY, 1, pairs),),
        links=(LinkData("ab" * 16, "cd" * 8, pairs),),
        status_message=KEY,
        resource=pairs,
        scope_name=KEY,
        scope_version=KEY,
    )
    clean = span(2, attributes={"score": 0.5, "gen_ai.usage.input_tokens": 1234})
    with collecting() as server:
        server.send(dirty, clean)
        assert server.counters()["spans_redacted_total"] == 1
    first, second = stored()
    assert KEY not in repr(first)
    assert first.attributes["note"] == f"use {GONE}"
    assert (first.attributes[semconv.REDACTED], second) == (("credentials",), clean)


def test_a_secret_that_is_learnt_goes_from_its_own_run_and_no_other():
    def mention(number, trace):
        return span(number, trace, attributes={"note": f"it is {SHAPELESS}"})

    with collecting() as server:
        server.send(mention(1, 1), span(2, attributes={"db.password": SHAPELESS}), mention(1, 2))
        server.send(mention(3, 1), mention(2, 2))
    kept = {(int(x.trace_id, 16), int(x.span_id, 16)) for x in stored() if SHAPELESS in repr(x)}
    assert kept == {(2, 1), (2, 2)}


def test_a_field_rule_spares_the_names_that_the_conventions_define():
    names = {"gen_ai.tool.name": "refund", "user.name": "Ann Smith"}
    with collecting(cleaner=cleaner("field:name")) as server:
        server.send(span(attributes=names, resource={"service.name": "shop"}))
    [kept] = stored()
    assert (kept.attributes["gen_ai.tool.name"], kept.resource["service.name"]) == (
        "refund",
        "shop",
    )
    assert kept.attributes["user.name"].startswith("redacted-field-")


@pytest.mark.parametrize("rules", [[], RULES])
def test_what_the_sdk_redacted_passes_unchanged_and_replays_to_its_digest(record, rules):
    original = record(*rules)
    with collecting(cleaner=cleaner(*rules)) as collect:
        collect.send(*reversed(shipped(original)))
        assert collect.counters()["spans_redacted_total"] == 0
    received = playhead.load(original.id, log=LOG)
    assert received.digest == original.digest
    replayed(lambda: support(original.input["url"]), received)


def test_a_run_that_it_redacted_says_so_has_no_digest_and_still_replays(record):
    original = record()
    with collecting(cleaner=cleaner("email", "field:status")) as collect:
        for _ in range(2):
            collect.send(*shipped(original))
    assert "shop.example" not in repr(stored())
    assert [find_damage(each) for each in stored()] == [None] * 4
    assert verify(LOG).intact
    assert "redacted some of its content" in command("show", original.id, "--log", LOG)[1]
    [listed] = json.loads(command("runs", "--json", "--log", LOG)[1])
    received = playhead.load(original.id, log=LOG)
    assert (listed["digest"], received.digest, len(received.gaps)) == (None, None, 1)
    with playhead.replay(received) as replay:
        whole, streamed = support(original.input["url"])
    assert json.loads(whole)["choices"][0]["message"]["content"].startswith("redacted-email-")
    assert (streamed.count("data: "), streamed[-3:]) == (2, "}\n\n")
    assert not replay.report.proven


def test_redaction_does_not_hide_that_a_payload_came_cut(record):
    tool = next(each for each in shipped(record()) if "look_up" in each.name)
    cut = {**tool.attributes, semconv.OUTPUT: tool.attributes[semconv.OUTPUT][:-9]}
    with collecting(cleaner=cleaner("email")) as collect:
        collect.send(replace(tool, attributes=cut))
    assert semconv.OUTPUT in find_damage(stored()[0])


def test_it_warns_once_of_spans_without_content(record, caplog):
    original = record()
    with collecting() as collect, caplog.at_level(logging.WARNING, "playhead"):
        collect.send(span())
        assert not caplog.messages
        for node in original.nodes:
            collect.send(export_filter.without_content(original.id, node, "setting"))
    [warning] = caplog.messages
    assert "PLAYHEAD_EXPORT_CONTENT=true" in warning


def test_the_entry_point_of_a_received_run_is_never_run(record):
    original = record()
    with collecting() as collect:
        collect.send(*shipped(original))
    assert verify(LOG).trusted
    with pytest.raises(PlayheadError, match="stored command or entry point"):
        command("replay", original.id, "--log", LOG)


def test_the_command_takes_its_rules_token_and_checkpoints_from_the_settings(monkeypatch):
    Path("pyproject.toml").write_text('[tool.playhead]\nredact = ["email"]\ncheckpoints = "kept"')
    monkeypatch.setenv("PLAYHEAD_COLLECT_TOKEN", SHAPELESS)
    headers = {**PROTOBUF, "authorization": f"Bearer {SHAPELESS}"}
    with Process("--http", "localhost:0", "--redact", "phone") as server:
        assert server.grpc is None
        assert server.post(request(span())).status_code == 401
        for number in 1, 2:
            server.post(request(span(number, name=f"{EMAIL} +14155550134 {SHAPELESS}")), headers)
        status, said = server.end(signal.SIGINT)
    assert (status, said) == (0, "playhead: stored 2 spans, dropped 0 duplicates and rejected 0.\n")
    email, phone, token = stored()[0].name.split()
    assert (email[:14], phone[:14], token) == ("redacted-email", "redacted-phone", GONE)
    checked = json.loads(command("verify", LOG, "--checkpoint", "kept", "--json")[1])
    assert (checked["holds"], checked["covered"]) == (True, 2)
