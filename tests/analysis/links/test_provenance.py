import json
from dataclasses import asdict

import pytest

import playhead
from playhead.analysis.links.provenance import provenance_of
from playhead.cli.reports import provenance as report
from tests.analysis.links.scripted import Chat, recorded, tool

pytestmark = pytest.mark.usefixtures("log")


@playhead.retrieval(source="policies", version="v7")
def search(query):
    return [
        {"id": "p1", "score": 0.9, "text": 'Refunds take "five" days.\nAsk at the café.'},
        {"id": "p2", "score": 0.2, "text": "Pets travel in the hold."},
    ]


def program():
    chat = Chat()
    chat.messages.append({"role": "user", "content": json.dumps(search("refund")[0]["text"])})
    tool("audit", "Written to the audit trail.")()
    Chat().says("An aside that nobody reads.")
    chat.asks("find", {"order": 7})
    chat.told(tool("find", "paid")(order=7))
    return chat.says("Yes.")


def test_the_output_leads_to_what_fed_it_and_to_nothing_else():
    found = provenance_of(recorded(program))
    assert list(report.lines(found)) == [
        "agent:agent#1",
        "  ← llm#3: its text was found there",
        "    ← tool:find#1: its result is in the prompt, by tool-call id a",
        "      ← llm#2: asked for this call",
        "    ← retrieval:search#1: its text was found there",
        "        1 of 2 chunks from policies, version v7",
        '        chunk p1, score 0.9: Refunds take "five" days.\\nAsk at the café.',
        "No link was found from 1 more of the tool calls and retrievals.",
    ]
    assert json.loads(json.dumps(asdict(found)))["untraced"] == ["tool:audit#1"]


def test_a_node_is_fed_only_by_what_came_before_it():
    recording = recorded(program)
    found = provenance_of(recording, recording.select("tool:find")[0])
    assert [feed.selector for feed in found.feeds] == ["llm#2", "retrieval:search#1"]


def test_a_guess_and_an_altered_result_are_marked():
    def altering():
        chat = Chat()
        chat.asks("find", {})
        tool("find", "unpaid")()
        chat.told("paid")
        return len(chat.says())

    last, result, _ = provenance_of(recorded(altering)).feeds
    assert (last.how, result.altered) == ("last_call", True)
