"""`state`, `note` and `check`."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

import playhead
from tests.support.programs import PYTHON, cli, write
from tests.support.replays import divergence, replayed


def agent_that(body):
    return playhead.agent(lambda: body(), name="agent")


def saying(*remarks):
    def body():
        for name, value in remarks:
            (playhead.check if isinstance(value, bool) else playhead.note)(name, value)

    return agent_that(body)


def test_outside_a_run_they_pass_their_values_through(log):
    memory = {"seen": []}
    assert playhead.state("memory", memory) is memory
    assert playhead.note("plan", "none") is None
    assert (playhead.check("a", [1]), playhead.check("b", 0)) == (True, False)
    with pytest.raises(playhead.PlayheadError):
        playhead.load("last")


@pytest.mark.parametrize("function", [playhead.state, playhead.note, playhead.check])
def test_a_name_is_needed(function):
    with pytest.raises(TypeError, match="takes a name first"):
        function(None, 1)


def test_replay_gives_the_state_as_it_was_when_it_was_taken(log):
    memory = {"balance": Decimal("4.50"), "seen": []}

    def body():
        held = playhead.state("memory", memory)
        held["seen"].append("A-1")
        return held

    assert agent_that(body)() is memory
    memory["balance"] = 0
    assert replayed(agent_that(body)) == {"balance": Decimal("4.50"), "seen": ["A-1"]}
    assert playhead.load("last").select("state:memory")[0].output["seen"] == []


def test_notes_and_checks_belong_to_the_node_that_made_them(log):
    @playhead.tool
    def refund():
        playhead.check("within limit", False)

    @playhead.step
    def plan():
        steps = ["look up", Decimal(40)]
        playhead.note("plan", steps)
        steps.clear()

    agent = agent_that(lambda: (plan(), refund(), playhead.check("total matches", 1)))
    agent()
    run = playhead.load("last")
    assert [(node.notes, node.checks) for node in run.nodes] == [
        ([], [("total matches", True)]),
        ([("plan", ["look up", Decimal(40)])], []),
        ([], [("within limit", False)]),
    ]
    assert run.status == "ok"
    replayed(agent)
    replayed(agent, live="tool:refund")


CHANGES = [
    ([("ok", True)], [], 'The check "ok" was skipped. In the recording it passed.'),
    ([("ok", True)], [("ok", False)], 'The check "ok" failed. In the recording it passed.'),
    ([], [("ok", True)], 'The check "ok" is new'),
    ([("a", True), ("b", True)], [("a", True)], 'The check "b" was skipped'),
    ([("ok", True)] * 2, [("ok", True)], "passed. In the recording it passed, then passed."),
    ([("ok", True), ("ok", False)], [("ok", False), ("ok", True)], '"ok" failed, then passed.'),
    ([("ok", True)] * 9, [("ok", True)] * 8 + [("ok", False)], "failed 1 of 9 times (number 9)"),
    ([("plan", "refund 40")], [("plan", "refund 4000")], "refund {+4000+}"),
    ([("n", "a x"), ("n", "m")], [("n", "z x"), ("n", "m")], "{+z+} x"),
    ([("plan", "x")], [], 'The note "plan" was skipped'),
]


@pytest.mark.parametrize(("before", "after", "words"), CHANGES)
def test_a_changed_remark_changes_the_digest_and_is_a_divergence(log, before, after, words):
    saying(*after)()
    other = playhead.load("last")
    saying(*before)()
    assert playhead.load("last").digest != other.digest
    assert words in divergence(saying(*after))
    with playhead.replay("last", match="order") as replay:
        saying(*after)()
    assert words in replay.report.changes[0]
    assert not replay.report.proven


def test_a_step_that_skips_its_check_stops_the_replay_there(log):
    def agent(careful):
        step = playhead.step(lambda: careful and playhead.check("ok", True) and None, name="s")
        return agent_that(lambda: step() or None)

    agent(True)()
    assert "Divergence at step:s#1, called from" in divergence(agent(None))


def test_remarks_made_side_by_side_count_in_any_order(log):
    async def branch(name, turns):
        for _ in range(turns):
            await asyncio.sleep(0)
        playhead.note("done", name)
        playhead.check("found", name == "a")

    async def both(first, second):
        await asyncio.gather(branch("a", first), branch("b", second))

    agent_that(lambda: asyncio.run(both(0, 5)))()
    digest = playhead.load("last").digest
    agent_that(lambda: asyncio.run(both(5, 0)))()
    assert playhead.load("last").digest == digest


def test_remarks_of_threads_replay(log):
    def body():
        with ThreadPoolExecutor(4) as pool:
            return list(pool.map(lambda n: playhead.check("even", n % 2 == 0), range(8)))

    agent_that(body)()
    assert len(playhead.load("last").root.checks) == 8
    replayed(agent_that(body))


@pytest.mark.parametrize(("mark", "kept"), [(playhead.step, 1), (playhead.tool, 0)])
def test_a_remark_that_outlives_its_node_counts_only_if_replay_would_repeat_it(log, mark, kept):
    def body():
        go, threads = threading.Event(), []

        @mark
        def begin():
            threads.append(threading.Thread(target=lambda: go.wait() and playhead.note("n", 1)))
            threads[0].start()

        begin()
        go.set()
        for thread in threads:
            thread.join()

    agent_that(body)()
    assert len(playhead.load("last").root.notes) == kept
    replayed(agent_that(body))


def test_a_note_is_redacted(log):
    agent = saying(("plan", {"password": "tr0ub4dor&3", "text": "\ud800"}))
    agent()
    assert playhead.load("last").root.notes == [
        ("plan", {"password": "[REDACTED:credentials]", "text": "\ud800"})
    ]
    replayed(agent)


def test_a_run_in_progress_shows_its_remarks_so_far(log):
    with playhead.run("slow"):
        playhead.flush()
        playhead.note("plan", "wait")
        assert playhead.load("last").root.notes == [("plan", "wait")]


def test_a_command_keeps_its_remarks_and_a_span_file_does_too():
    program = "import playhead, sys; playhead.check('no arguments', len(sys.argv) == 1)"
    cli("record", "--", PYTHON, write("app.py", program))
    cli("export", "last", "-o", "run.json", "--format", "otlp-json")
    assert playhead.load("run.json").root.checks == [("no arguments", True)]
    done = cli("replay", "run.json", "--", PYTHON, "app.py", "more", status=1)
    assert 'The check "no arguments" failed' in done.stderr
