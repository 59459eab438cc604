"""Real GPT-4o runs, against each other and against copies with one call changed.

`EXHAUSTIVE=1` takes all 25 tasks, and otherwise one.
"""

import itertools
import json
import os
import secrets
from collections import Counter

import openai
import pytest

import playhead
from playhead.analysis.diff import as_json, compare
from tests.support.server import chat
from tests.support.shared import shared_rows


class Airline:
    """Has the conversation of one real run. The customer is a tool, and every id is fresh."""

    def __init__(self, server):
        self.client = openai.OpenAI(base_url=f"{server.url}/v1", api_key="unused", max_retries=0)
        server.respond = lambda request: self.reply

    def record(self, script):
        self.script = script
        self.converse(script[1]["content"])
        return playhead.load("last")

    @playhead.agent
    def converse(self, opening):
        messages = self.script[:2]
        for turn in self.script[2:]:
            if turn["role"] == "assistant":
                calls = [{**c, "id": secrets.token_hex(8)} for c in turn.get("tool_calls") or ()]
                self.reply = chat(turn["content"], tool_calls=calls or None)
                reply = self.client.chat.completions.with_raw_response.create(
                    model="gpt-4o", messages=[], extra_body={"messages": messages}
                )
                messages.append(json.loads(reply.content)["choices"][0]["message"])
            else:
                call = playhead.tool(name=turn["name"])(lambda given: self.result)
                self.result = turn["content"]
                messages.append({"role": turn["role"], "content": call(turn["given"])})
                if calls := messages[-2].get("tool_calls"):
                    messages[-1]["tool_call_id"] = calls[0]["id"]
        return messages[-1]["content"]


def script_of(run):
    """Each turn from the third on is one call. A tool's turn gets its name and its input."""
    script = [{"role": each["role"], "content": each["content"]} for each in run["messages"][:2]]
    for before, turn in itertools.pairwise(run["messages"][1:]):
        if turn["role"] == "tool":
            function = before["tool_calls"][0]["function"]
            turn = {**turn, "name": function["name"], "given": json.loads(function["arguments"])}
        elif turn["role"] == "user":
            turn = {**turn, "name": "customer", "given": before["content"]}
        script.append(turn)
    return script


@pytest.fixture(params=range(25) if os.environ.get("EXHAUSTIVE") else [1])
def runs(request):
    """The four runs of one task."""
    rows = shared_rows("airline-runs.jsonl")
    task = sorted({row["task_id"] for row in rows})[request.param]
    return [row for row in rows if row["task_id"] == task]


def said(turn):
    calls = [each["function"] for each in turn.get("tool_calls") or ()]
    return turn["content"] or "", [(each["name"], json.loads(each["arguments"])) for each in calls]


def test_runs_of_one_task_part_where_their_transcripts_do(runs, log, server):
    agent, causes = Airline(server), Counter()
    scripts = [script_of(run) for run in runs]
    # The customer's opening words nearly always differ, so each pair is also given the same.
    for same_opening in (False, True):
        if same_opening:
            scripts = [[*scripts[0][:2], *script[2:]] for script in scripts]
        recorded = [(script, agent.record(script)) for script in scripts]
        for (old, a), (new, b) in itertools.combinations(recorded, 2):
            diff = compare(a, b)
            turns = enumerate(zip(old, new, strict=False))
            place = next(place for place, (x, y) in turns if said(x) != said(y))
            cause = "sampling" if old[place]["role"] == "assistant" else "environment"
            assert diff.cause == ("input" if place == 1 else cause)
            assert diff.selector == a.nodes[place - 1].selector
            for side, run in enumerate((a, b)):
                aligned = [pair[side].id for pair in diff.pairs if pair[side]]
                assert sorted(aligned) == sorted(node.id for node in run.nodes)
            causes[same_opening, diff.cause] += 1
    assert json.loads(json.dumps(as_json(diff)))["selector"] == diff.selector
    print(sorted(causes.items()))
    assert causes.total() == 2 * 6


def test_one_call_changed_added_or_dropped_is_found_and_the_rest_lines_up(runs, log, server):
    agent = Airline(server)
    for number, run in enumerate(runs):
        script = script_of(run)
        a = agent.record(script)
        place = max(len(script) // 2 - number % 2, 2)
        before, turn, after = script[:place], script[place], script[place + 1 :]
        node, indexes = a.nodes[place - 1], list(range(len(a.nodes)))
        # An added call is of a kind that the run makes anyway, and every later prompt shows it.
        extra = {**turn, "content": "Zeppelin.", "tool_calls": None, "given": "zeppelin"}
        changed = {**turn, "content": f"{turn['content']} Zeppelin."}
        copies = {
            "changed": ([*before, changed, *after], indexes, indexes),
            "added": (
                [*before, turn, extra, *after],
                [*indexes[:place], None, *indexes[place:]],
                None,
            ),
            "dropped": (
                [*before, *after],
                indexes,
                [*indexes[: place - 1], None, *indexes[place - 1 : -1]],
            ),
        }
        for status, (copy, in_a, in_b) in copies.items():
            b = agent.record(copy)
            diff = compare(a, b)
            named = b.nodes[place] if status == "added" else node
            assert (diff.first.status, diff.selector) == (status, named.selector), number
            expected = [
                (None if i is None else a.nodes[i].id, None if j is None else b.nodes[j].id)
                for i, j in zip(in_a, in_b or range(len(b.nodes)), strict=True)
            ]
            assert [(p.a and p.a.id, p.b and p.b.id) for p in diff.pairs] == expected, number
