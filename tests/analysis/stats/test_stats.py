import contextlib
import itertools
import json
import threading
import tracemalloc
import uuid

import httpx
import pytest

import playhead
from playhead.analysis.stats.failures import normalised
from playhead.analysis.stats.totals import FailureGroup, Stats, Tally
from playhead_exporter.errors import PlayheadError
from tests.support.commands import command
from tests.support.server import Reply, chat
from tests.support.shared import shared_rows


def stats(*arguments):
    playhead.flush()
    status, output = command("stats", "--json", *arguments)
    assert status == 0
    return json.loads(output)


def attempt(passed=True, **tags):
    with playhead.run("attempt", tags=tags):
        playhead.check("correct", passed)


@playhead.tool
def lookup(order):
    raise LookupError(f"order {order} not found")


@playhead.agent
def support(order):
    return lookup(order)


def failing(order):
    with contextlib.suppress(LookupError):
        support(order)


def ask(server):
    body = {"model": "gpt-4o", "messages": [{"role": "user", "content": "Hi"}]}
    return httpx.post(f"{server.url}/v1/chat/completions", json=body, verify=False)


def test_the_airline_runs_give_the_published_pass_k(log):
    for run in shared_rows("airline-runs.jsonl"):
        with playhead.run("airline", tags={"task": run["task_id"]}):
            playhead.check("reward", run["reward"] == 1)

    found = stats("--by", "task")

    chances = {k: round(chance, 3) for k, chance in found["pass_k"].items()}
    assert chances == {"1": 0.31, "2": 0.193, "3": 0.17, "4": 0.16}
    assert (found["runs"], found["failure_rate"], len(found["groups"])) == (100, 0.69, 25)


def test_pass_k_is_the_share_of_subsets_that_pass_among_groups_large_enough(log):
    groups = {"a": [1, 1, 1, 0, 1], "b": [1, 0], "c": [1, 1, 1]}
    for task, outcomes in groups.items():
        for passed in outcomes:
            attempt(passed, task=task)
    attempt(False)

    found = stats("--by", "task")

    for k in range(1, 6):
        subsets = [list(itertools.combinations(x, k)) for x in groups.values() if len(x) >= k]
        shares = [sum(map(all, each)) / len(each) for each in subsets]
        assert found["pass_k"][str(k)] == pytest.approx(sum(shares) / len(shares))
        assert found["pass_k_groups"][str(k)] == len(shares)
    assert (found["runs"], found["untagged"]) == (11, 1)
    assert [group["value"] for group in found["groups"]] == ["b", "a", "c"]
    assert "pass^3   0.700  over 2 groups" in command("stats", "--by", "task")[1]


def test_a_tag_that_no_run_has_is_an_error_that_names_the_others(log):
    attempt(task=1)
    with pytest.raises(PlayheadError, match=r"has the tag 'tsak'\. They have task\."):
        stats("--by", "tsak")


def test_failures_are_grouped_without_their_ids_and_flagged_from_three_percent(log):
    for order in (17, "A-9", uuid.uuid4()):
        failing(order)
    for number in range(31):
        attempt(number >= 1)

    found = stats()

    assert (found["runs"], found["failed"], found["failure_rate"]) == (34, 4, 4 / 34)
    assert [(x["signature"], x["where"], x["runs"], x["flagged"]) for x in found["failures"]] == [
        ("LookupError: order * not found", "tool:lookup", 3, True),
        ('The check "correct" failed', "agent:attempt", 1, False),
    ]
    assert playhead.load(found["failures"][0]["examples"][-1]).input == {"order": 17}
    assert Stats(None, Tally(runs=100)).is_flagged(FailureGroup(None, runs=3))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("took 1.5s at 0x7f3a", "took 1,200.25s at 0xdeadbeef"),
        ("balance -40 on 2026-03-01T10:00:00+01:00", "balance 7 on 2025-12-24T09:30:00Z"),
        ("no rows [1, 2, 3]", "no rows [9]"),
        ("request req_aBcDeFgHiJkLmNoPqR", "request req_011CSHoEeqs5C35K2UUqR7Fy"),
        ("commit deadbeef by ann@shop.example", "commit 12345678 by bo@mail.example"),
        ("GET /orders/12/items", "GET /orders/ZFA04Y/items"),
    ],
)
def test_messages_that_differ_in_particulars_share_a_signature(one, other):
    assert normalised(one) == normalised(other)


def test_messages_that_differ_in_words_do_not():
    assert normalised("KeyError: 'price' in get_order") == "KeyError: 'price' in get_order"


def test_an_error_that_was_handled_is_no_failure_and_no_origin(log):
    @playhead.agent
    def careful(then_fail):
        with contextlib.suppress(LookupError):
            lookup(1)
        if then_fail:
            raise ValueError("\x1b[31mgave up")

    careful(False)
    with pytest.raises(ValueError, match="gave up"):
        careful(True)

    found = stats()
    assert (found["failed"], found["failures"][0]["where"]) == (1, "agent:careful")
    assert "\x1b" not in command("stats")[1]


def test_incomplete_erased_and_linked_runs_are_counted_apart(log, server):
    attempt()
    playhead.flush()
    command("erase", "last", "--yes")
    released = threading.Event()

    def afterwards():
        released.wait()
        with playhead.run("background"):
            playhead.check("answered", not ask(server))

    with playhead.run("parent"):
        (thread := threading.Thread(target=afterwards)).start()
    released.set()
    thread.join()

    with playhead.run("at work"):
        playhead.tool(abs)(1)
        found, with_linked = stats(), stats("--linked")

    assert found["left_out"] == {"incomplete": 1, "erased": 1, "linked": 1, "unreadable": 0}
    assert (found["runs"], found["failed"], found["linked_failed"]) == (1, 0, 1)
    assert found["tokens"]["input"] == 11
    assert (with_linked["runs"], with_linked["failed"]) == (2, 1)


def test_tokens_are_counted_once_for_a_model_function_and_its_request(log, server):
    replies = iter([chat(), Reply({"error": {}}, 500), chat(), chat() | {"usage": None}])
    server.respond = lambda request: next(replies)

    with playhead.run("chat"):
        playhead.llm(lambda: ask(server).json())()
        for _ in range(3):
            ask(server)

    expected = {"input": 22, "output": 6, "model_calls": 4, "calls_without_usage": 1}
    assert stats()["tokens"] == expected


def spans(trace, seconds, *usages):
    """A chain of spans of other instrumentation, each inside the one before."""
    for depth, (operation, tokens) in enumerate(usages, 1):
        stated = [{"key": "gen_ai.operation.name", "value": {"stringValue": operation}}]
        if tokens:
            stated.append({"key": "gen_ai.usage.input_tokens", "value": {"intValue": tokens}})
        yield {
            "traceId": f"{trace:032x}",
            "spanId": f"{depth:016x}",
            "parentSpanId": f"{depth - 1:016x}" if depth > 1 else "",
            "name": operation,
            "startTimeUnixNano": 10**18 + depth,
            "endTimeUnixNano": 10**18 + seconds * 10**9,
            "attributes": stated,
        }


def test_span_files_give_latency_and_the_innermost_usage(tmp_path):
    chains = [spans(n, n, ("invoke_agent", 5), ("chat", 5), ("chat", 5)) for n in range(1, 20)]
    chains.append(spans(20, 20, ("invoke_agent", 7), ("chat", None)))
    request = {"resourceSpans": [{"scopeSpans": [{"spans": list(itertools.chain(*chains))}]}]}
    (tmp_path / "spans.json").write_text(json.dumps(request))

    found = stats("spans.json")

    assert (found["tokens"]["input"], found["tokens"]["calls_without_usage"]) == (19 * 5 + 7, 0)
    assert found["latency_seconds"] == pytest.approx({"p50": 10, "p95": 19, "max": 20})


def test_a_run_in_several_places_counts_once(tmp_path):
    for name, passed in (("one", True), ("two", False)):
        playhead.init(log=tmp_path / name)
        attempt(passed)
    playhead.flush()
    command("export", "last", "--log", "two", "-o", "copy.json", "--format", "otlp-json")

    found = stats("--log", "one", "--log", "two", "--log", "copy.json")

    assert (found["runs"], found["failed"]) == (2, 1)


def test_it_takes_the_filters_of_runs(log):
    failing(1)
    attempt(False, task=1)
    attempt(task=2)

    assert stats("--name", "attempt")["failure_rate"] == 0.5
    assert stats("--tool", "lookup")["runs"] == stats("--tag", "task=2")["runs"] == 1
    assert stats("--limit", 1)["failure_rate"] == 0
    assert stats("--until", "1h")["failure_rate"] is None
    assert command("stats", "--text", "absent") == (0, "No run matches.\n")


def test_memory_does_not_grow_with_the_size_of_the_runs(log):
    size = 200_000
    for _ in range(30):
        playhead.tool(len)("a word " * (size // 7))
    stats("--limit", 1)

    tracemalloc.start()
    try:
        assert stats()["runs"] == 30
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 15 * size
