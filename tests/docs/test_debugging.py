"""The examples on finding, reading and comparing runs."""

import contextlib
import itertools
import math
from pathlib import Path

import playhead
from playhead.runtime.hook_table import switches
from tests.docs.examples import examples
from tests.docs.model import calling
from tests.docs.shell import page_at, quick
from tests.support.server import chat


@examples("docs/guides/inspect.md", show="$ playhead show last")
def test_show_prints_the_tree(show, app, log):
    app.support("Refund order 7")
    [printed] = show.run_in_shell()
    assert playhead.load("last").digest in printed


@examples("docs/guides/inspect.md", view="-o ticket.html")
def test_view_serves_runs_and_writes_one_to_a_file(view, app, recording):
    quick("export", "last", "--format", "otlp-json", "-o", "result.jsonl")
    app.support("Hi")
    last = playhead.load("last")
    *served, _ = view.run_in_shell({"3f2a 9c41": f"{recording.id} {last.id}"}, visit=page_at)
    assert all("<title>" in each for each in served)
    assert last.id in Path("ticket.html").read_text()


def with_odds(reply, **odds):
    """The reply, with the log-probabilities of its first two tokens."""
    top = [{"token": f" {word}", "logprob": math.log(each)} for word, each in odds.items()]
    tokens = [{"token": "I", "logprob": 0, "top_logprobs": []}, top[0] | {"top_logprobs": top}]
    reply["choices"][0]["logprobs"] = {"content": tokens}
    return reply


@examples("docs/guides/compare.md", diff="Cause: sampling")
def test_diff_names_sampling_and_the_token(diff, app, log, server):
    @playhead.agent
    def support():
        reply = app.ask([{"role": "user", "content": "Refund order 7"}])["content"]
        if "approve" in reply:
            app.refund(7, 40)
        return reply

    server.respond = lambda _: with_odds(chat("I approve the refund."), approve=0.52, decline=0.46)
    support()
    yesterday = playhead.load("last")
    server.respond = lambda _: with_odds(chat("I decline the refund."), decline=0.46, approve=0.52)
    support()
    [printed] = diff.run_in_shell({"diff ed1f3390": f"diff {yesterday.id}"}, status=1)
    assert 'A took " approve" at 52.0%; " decline" had 46.0%' in printed


@examples("docs/guides/inspect.md", stats="$ playhead stats", runs="$ playhead runs")
def test_stats_counts_failures_and_runs_lists_them(stats, runs, app, log):
    @playhead.llm
    def model():
        raise RuntimeError("no model")

    for task, rude, broken in [("track", 0, 0), ("cancel", 1, 1), ("refund", 3, 0)]:
        for number in range(12):
            with contextlib.suppress(RuntimeError), playhead.run("support", tags={"task": task}):
                app.ask([{"role": "user", "content": "Hi"}])
                playhead.check("polite", number >= rude)
                if number >= 12 - broken:
                    model()

    [printed] = stats.run_in_shell()
    assert "36, of which 5 failed (13.9%)" in printed
    [printed] = runs.run_in_shell()
    assert printed.count('task="refund"') == 2


@examples("docs/guides/compare.md", vary="$ playhead vary")
def test_vary_counts_what_each_layer_changes(vary, app, log, server):
    conversations, answers = itertools.count(), itertools.count()

    def respond(request):
        if request.json["messages"][-1]["role"] == "tool":
            return chat("Go away." if next(answers) == 5 else "Both have arrived.")
        if next(conversations) in (2, 3):
            return calling("refund", {"order": 7, "amount": 40})
        return calling("lookup", {"order": 7}, {"order": 8})

    server.respond = respond
    app.support("Where are my orders?")
    [printed] = vary.run_in_shell(status=1)
    assert "anything differed  3 of 10, 30% (11% to 60%)" in printed


@examples("docs/guides/record.md", doctor="$ playhead doctor")
def test_doctor_lists_the_libraries_that_are_hooked(doctor, monkeypatch):
    # It would import each framework that the tests use.
    monkeypatch.setenv("PLAYHEAD_DISABLE", ",".join(set(switches()) - {"httpx2", "urllib3"}))
    [printed] = doctor.run_in_shell()
    assert "Problem:" not in printed
