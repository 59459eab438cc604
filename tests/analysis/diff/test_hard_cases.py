import asyncio
import contextlib
import io
import json
import os
import re
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import replace
from pathlib import Path

import httpx
import pytest

import playhead
from playhead.analysis.diff import compare
from playhead.envelope.node import Mark, Node
from playhead.envelope.recording import Recording
from tests.support.server import Reply, Server, chat
from tests.support.shared import shared_rows

pytestmark = pytest.mark.usefixtures("log")


def run_of(program, *arguments):
    with playhead.run("case") as run:
        program(*arguments)
    return playhead.load(run.id)


def diff_of(program, a, b):
    return compare(run_of(program, a), run_of(program, b))


def verdict(program, a, b):
    diff = diff_of(program, a, b)
    return diff.cause, diff.selector


def giving(result, name="fetch", kind=playhead.tool, **arguments):
    def call(**arguments):
        if isinstance(result, Exception):
            raise result
        return result

    return kind(name=name)(call)(**arguments)


def gemini(text):
    return {"candidates": [{"content": {"parts": [{"text": text}]}, "finishReason": "STOP"}]}


DIALECTS = {
    "/v1/chat/completions": (lambda s: {"messages": [], **s}, chat),
    "/v1/responses": (
        lambda s: {"input": "Hi", **s},
        lambda t: {
            "output": [{"type": "message", "content": [{"type": "output_text", "text": t}]}]
        },
    ),
    "/v1/messages": (
        lambda s: {"model": "m", "max_tokens": 9, "messages": [], **s},
        lambda t: {"role": "assistant", "content": [{"type": "text", "text": t}]},
    ),
    "/v1beta/models/m:generateContent": (lambda s: {"contents": [], "generationConfig": s}, gemini),
    "/model/m/converse": (
        lambda s: {"messages": [], "inferenceConfig": s},
        lambda t: {"output": {"message": {"role": "assistant", "content": [{"text": t}]}}},
    ),
}


@pytest.mark.parametrize("path", DIALECTS)
def test_temperature_is_read_in_every_dialect(path, server):
    request, reply = DIALECTS[path]
    with httpx.Client(verify=False) as client:
        for settings, cause in (({}, "sampling"), ({"temperature": 0}, "infrastructure")):

            def ask(text, settings=settings):
                server.respond = lambda _: reply(text)
                client.post(server.url + path, json={"model": "m", **request(settings)})

            assert verdict(ask, "Yes.", "No.") == (cause, "llm#1")


def test_real_replies_with_fresh_ids_times_and_usage_do_not_differ(server):
    rows = [row for row in shared_rows("provider-traffic.jsonl") if row.get("response")]
    fresh = re.compile(r'("(?:id|call_id|tool_use_id|item_id|toolUseId|responseId)": ?"[^"]+)"')
    counts = re.compile(r'("(?:created|created_at|\w+_tokens|\w+TokenCount|latencyMs)": ?)\d+')

    def ask_all(change):
        with httpx.Client(verify=False) as client:
            for row in rows[:: 1 if os.environ.get("EXHAUSTIVE") else 8]:
                body = row["response"]
                body = change(body if isinstance(body, str) else json.dumps(body))
                reply = Reply(body, row["status"], {"Content-Type": row["content_type"]})
                server.respond = lambda _, reply=reply: reply
                client.post(server.url + row["path"], json=row["request"])

    diff = diff_of(ask_all, str, lambda text: counts.sub(r"\g<1>77", fresh.sub(r'\1Z"', text)))
    assert len(diff.a.select("llm")) > 25
    assert all(pair.a and pair.b for pair in diff.pairs)
    # An id among a tool's arguments is the model's own word, and does count.
    assert not [d for pair in diff.pairs for d in pair.differences if "arguments" not in d.path]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({}, "sampling"),
        ({"temperature": 0.8}, "sampling"),
        ({"temperature": 0.0}, "infrastructure"),
        ({"options": {"temperature": 0}}, "infrastructure"),
        ({"do_sample": False}, "infrastructure"),
    ],
)
def test_a_model_that_is_a_function(settings, cause):
    def ask(reply):
        giving(reply, "model", playhead.llm, prompt="Hi", **settings)

    assert verdict(ask, "Yes.", "No.") == (cause, "llm#1")
    doubts = diff_of(ask, "Yes.", "No.").doubts
    assert [each for each, _ in doubts] == ([] if settings else ["infrastructure"])


def test_a_function_s_reply_counts_without_its_metadata_and_chunks():
    def ask(reply):
        giving(giving(reply, "model", playhead.llm), "keep", what=reply)

    def stream(pieces):
        list(playhead.llm(name="model")(lambda: (yield from pieces))())

    old = {"id": "resp-a1", "text": "Yes", "usage": {"tokens": 3}, "score": 1}
    assert verdict(ask, old, {**old, "id": "resp-b2", "usage": {"tokens": 4}}) == (None, None)
    assert verdict(ask, old, {**old, "score": 2}) == ("sampling", "llm#1")
    assert verdict(ask, {"id": "order-1"}, {"id": "order-2"}) == ("sampling", "llm#1")
    assert verdict(stream, ["Ye", "s."], ["Y", "es."]) == (None, None)


def test_metadata_matters_once_the_program_uses_it():
    def bill(tokens):
        reply = giving({"text": "Yes", "usage": {"tokens": tokens}}, "model", playhead.llm)
        giving(None, "bill", tokens=reply["usage"]["tokens"])

    def forward(request_id):
        giving(None, "report", about=giving({"request_id": request_id, "total": 1}))

    assert verdict(bill, 31, 47) == ("infrastructure", "llm#1")
    assert verdict(forward, "r-1", "r-2") == ("environment", "tool:fetch#1")


def test_a_result_that_had_no_effect_gives_way_to_one_that_had():
    def program(results):
        giving(results[0], "load")
        giving(None, "report", price=giving(results[1], "price"))

    diff = diff_of(program, ("idle", 40), ("busy", 41))
    assert (diff.cause, diff.selector) == ("environment", "tool:price#1")
    assert "tool:load#1 had another result" in diff.harmless[0]
    assert verdict(program, ("idle", 40), ("busy", 40)) == ("environment", "tool:load#1")


def test_what_a_tool_reads_from_its_closure_is_named_beside_the_cause():
    diff = diff_of(giving, "north", "south")
    assert diff.cause == "environment"
    assert "closure.result of tool:fetch#1" in diff.warnings[0]


def test_a_child_program_that_answers_otherwise_is_the_environment():
    def program(text):
        Path("stock").write_text(text)
        giving(None, "report", stock=subprocess.check_output("cat st*", shell=True))

    assert verdict(program, "3", "0") == ("environment", "process:cat#1")


def test_values_of_another_type_differ():
    assert verdict(giving, [1], (1,)) == ("environment", "tool:fetch#1")
    assert verdict(giving, 1, True) == ("environment", "tool:fetch#1")


def test_the_same_question_in_a_row_is_compared_in_order():
    def poll(answers):
        for answer in answers:
            giving(answer)

    assert verdict(poll, ["wait", "wait", "go"], ["wait", "go"]) == ("environment", "tool:fetch#2")
    assert verdict(poll, ["yes", "no"], ["no", "yes"]) == ("environment", "tool:fetch#1")


def test_a_changed_request_keeps_its_failed_attempts_and_a_changed_host_its_call(server):
    def refund(amount):
        with contextlib.suppress(TimeoutError):
            giving(TimeoutError(), amount=amount)
        giving("sent", amount=amount)

    assert [pair.status for pair in diff_of(refund, 40, 4000).pairs[1:]] == ["changed"] * 2
    with Server() as other, httpx.Client(verify=False) as client:
        diff = diff_of(client.get, server.url, other.url)
    assert diff.first.differences[0].path == ("input", "url")
    assert compare(diff.a, diff.b, ["url"]).cause is None


def test_calls_in_another_order_matter_only_by_their_effect():
    def program(order, report=False):
        results = [giving(name.upper(), name) for name in order]
        giving(None, "report", results=results if report else sorted(results))

    order = ["stock", "price"]
    assert verdict(program, order, order[::-1]) == (None, None)
    assert verdict(lambda o: program(o, True), order, order[::-1]) == ("code", "tool:report#1")


def test_threads_that_append_in_order_of_arrival():
    def program(first):
        taken = threading.Event()

        @playhead.tool
        def search(source):
            if source != first:
                taken.wait()
            return {"hits": [source.upper()]}

        with ThreadPoolExecutor(2) as pool:
            hits = []
            for job in as_completed([pool.submit(search, each) for each in ("web", "wiki")]):
                hits += job.result()["hits"]
                taken.set()
        giving(None, "report", hits=hits)

    assert verdict(program, "web", "wiki") == ("scheduling", "tool:report#1")


def test_a_call_that_timed_out_in_one_run_is_named_with_the_doubt():
    async def program(delay):
        async def search():
            await asyncio.sleep(delay)

        try:
            await asyncio.wait_for(playhead.tool(name="search")(search)(), 0.01 if delay else 60)
        except TimeoutError:
            giving(None, "apologise")

    diff = diff_of(lambda delay: asyncio.run(program(delay)), 0, 60)
    assert (diff.cause, diff.selector) == ("environment", "tool:search#1")
    assert "scheduling" in dict(diff.doubts)


def test_typed_text_is_input(monkeypatch):
    def program(line):
        monkeypatch.setattr("sys.stdin", io.StringIO(line))
        giving(None, text=input())

    assert verdict(program, "yes\n", "no\n") == ("input", "tool:fetch#1")


def test_a_run_that_broke_off_is_not_blamed_on_its_code():
    whole = run_of(lambda: [giving(1, name) for name in ("a", "b", "c")])
    root, a, b, _ = whole.nodes
    unfinished = [replace(node, state="open", end=None, output_data=None) for node in (root, b)]
    killed = Recording.of("killed", [*unfinished, a])
    for diff in (compare(whole, killed), compare(killed, whole)):
        assert (diff.cause, diff.selector) == ("environment", "tool:b#1")
        assert "breaks off in tool:b#1" in diff.evidence[0]
        assert "is incomplete" in diff.warnings[0]


def long_run(calls):
    root = run_of(lambda: None).root
    nodes = [
        Node(
            id=str(place),
            parent_id=root.id,
            kind="tool",
            name="work",
            state="returned",
            input_data={"item": given},
            output_data=got,
            start=Mark(2 * place, 0, 0),
            end=Mark(2 * place + 1, 0, 0),
        )
        for place, (given, got) in enumerate(calls, 1)
    ]
    facts = {**root.attributes, "playhead.run.node_count": len(nodes) + 1}
    return Recording.of("long", [replace(root, attributes=facts), *nodes])


@pytest.mark.parametrize("got", [lambda item: item, lambda item: "ok"])
def test_thousands_of_calls_line_up_though_each_one_changed(got):
    a = long_run((f"old {item}", got(item)) for item in range(2000))
    b = long_run((f"new {item}", got(item)) for item in range(2000) if item != 1500)
    diff = compare(a, b)
    assert (diff.cause, diff.selector) == ("code", "tool:work#1")
    assert [pair.status for pair in diff.pairs].count("changed") == 1999
    assert all(p.a.output_data == p.b.output_data for p in diff.pairs if p.b)


@pytest.mark.parametrize(
    ("use", "stock", "expected"),
    [
        (sorted, "plenty", (None, None)),
        (sorted, "none", ("environment", "tool:stock#1")),
        (list, "plenty", ("scheduling", "step:gather#1")),
        (lambda found: found[0], "plenty", ("scheduling", "step:gather#1")),
        (lambda found: found[0] == "oak", "plenty", ("scheduling", "step:gather#1")),
    ],
)
def test_a_step_that_returns_its_items_in_another_order_counts_only_if_that_is_used(
    use, stock, expected
):
    def program(case):
        slow, left = case

        @playhead.tool
        async def find(wood):
            for _ in range(9 if wood == slow else 1):
                await asyncio.sleep(0)
            return wood

        @playhead.step
        async def gather():
            tasks = [asyncio.create_task(find(wood)) for wood in ("oak", "elm")]
            return [await each for each in asyncio.as_completed(tasks)]

        @playhead.agent
        async def buyer():
            used = use(await gather())
            return [used, giving({"left": left, "request_id": slow * 3}, "stock")["left"]]

        asyncio.run(buyer())

    diff = diff_of(program, ("oak", "plenty"), ("elm", stock))
    assert (diff.cause, diff.selector) == expected
    assert "tool:stock#1" not in [pair.node.selector for pair in diff.followed]
    if diff.cause != "scheduling":
        assert "step:gather#1 gave the same items in another order." in diff.harmless
