"""Crashes, forks, faults and size."""

import asyncio
import base64
import gc
import logging
import os
import signal
import sys

import openai
import pytest

import playhead
from playhead.integrations import Block, Call
from playhead_exporter.log import verify
from tests.support import witness
from tests.support.programs import cli, cli_json, complaints, python, write
from tests.support.replays import divergence, replayed

echo = playhead.tool(lambda value: value, name="echo")

KILLED = """
    import os, pathlib, signal, sys
    import playhead

    @playhead.tool
    def look(key):
        return key * 2

    @playhead.tool
    def refund(amount):
        pathlib.Path(os.environ["WITNESS"]).write_text("refund ")
        if sys.argv[1] == "flush":
            playhead.flush()
        os.kill(os.getpid(), signal.SIGKILL)

    @playhead.agent
    def agent(question):
        refund(look(20))

    if __name__ == "__main__":
        playhead.init()
        look(1)
        playhead.flush()
        agent("Where is my money?")
"""


@pytest.mark.parametrize("how", ["flush", "no flush"])
def test_a_killed_run_keeps_its_input_and_its_unfinished_call(how):
    assert python(write("killed.py", KILLED), how).returncode == -signal.SIGKILL
    recording = playhead.load("last")
    assert (recording.status, recording.digest) == ("incomplete", None)
    assert recording.input == {"question": "Where is my money?"}
    assert [node.state for node in recording.nodes] == ["open", "returned", "open"]
    assert recording.nodes[-1].input == {"amount": 40}
    assert witness.seen() == ["refund"]
    assert "incomplete run stopped at tool:refund#1" in cli("replay", "last", status=1).stderr
    assert witness.seen() == []
    assert [run["status"] for run in cli_json("runs")] == ["incomplete", "ok"]
    assert verify(".playhead").intact


def test_workers_forked_without_pythons_hooks_write_one_valid_log():
    script = """
        import ctypes, os, playhead
        playhead.init()
        work = playhead.agent(lambda who: who, name="work")
        work("parent")
        playhead.tool(lambda: None, name="queued")()
        children = []
        for number in range(3):
            if (pid := ctypes.PyDLL(None).fork()) == 0:
                work(f"child {number}")
                os._exit(0)
            children.append(pid)
        assert [os.waitpid(pid, 0)[1] for pid in children] == [0, 0, 0]
        work("parent again")
    """
    done = python(write("forks.py", script))
    assert (done.returncode, complaints(done)) == (0, "")
    runs = cli_json("runs")
    assert sorted(run["name"] for run in runs) == ["queued", *["work"] * 5]
    assert {run["status"] for run in runs} == {"ok"}
    assert verify(".playhead").intact


def test_a_fault_in_the_recorder_is_logged_once_and_marks_a_gap(log, monkeypatch, caplog):
    from playhead.boundary import warning_log
    from playhead_exporter.redact import Redactor

    def faulty(self, data):
        if "boom" in repr(data):
            raise ZeroDivisionError
        return data

    monkeypatch.setattr(warning_log, "_logged", set())
    monkeypatch.setattr(Redactor, "data", faulty)
    speak = playhead.tool(lambda: "boom", name="speak")
    for _ in range(2):
        with caplog.at_level(logging.WARNING), playhead.run("faulty") as run:
            assert (echo("boom"), speak(), echo("fine")) == ("boom", "boom", "fine")
    recording = playhead.load(run.id)
    assert len(caplog.records) == 1
    assert "ZeroDivisionError" in recording.gaps[0]
    assert recording.digest is None
    assert recording.nodes[-1].output == "fine"
    monkeypatch.undo()
    assert "gap" in divergence(lambda: speak(), recording)


def test_a_node_that_cannot_be_encoded_costs_no_other_node(log):
    class Unprintable:
        def __str__(self):
            raise ValueError

    call = Call("step", "odd", {}, attributes={"table": {Unprintable(): 1}})
    with playhead.run("odd") as odd, Block(call):
        echo("inside")
    with playhead.run("later") as later:
        echo("kept")
    assert not playhead.flush()
    assert playhead.load(later.id).nodes[1].output == "kept"
    assert playhead.load(odd.id).gaps == ("a node could not be made a span (ValueError)",)


def test_a_full_disk_does_not_stop_the_agent_and_is_reported():
    script = """
        import os, resource, signal, playhead
        playhead.init()
        blob = playhead.tool(lambda: os.urandom(300_000).hex(), name="blob")
        with playhead.run("before"):
            pass
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, limits[1]))
        with playhead.run("during") as run:
            print(len(blob()))
        print(playhead.flush())
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        print(playhead.flush(), len(playhead.load(run.id).nodes[1].output))
    """
    done = python(write("full.py", script))
    assert done.stdout.splitlines() == ["600000", "False", "True 600000"], done.stderr
    (warning,) = complaints(done).splitlines()
    assert "cannot be written" in warning
    assert [run["status"] for run in cli_json("runs")] == ["ok", "ok"]
    assert verify(".playhead").intact


@pytest.mark.slow
def test_a_large_image_is_stored_once_through_ten_turns_and_replays(log, server):
    image = "data:image/png;base64," + base64.b64encode(os.urandom(20 << 20)).decode()
    report = os.urandom(3 << 20).hex()
    client = openai.OpenAI(base_url=server.url, api_key="unused")
    server.respond = lambda request, answer=server.respond: (
        server.requests.clear(),
        answer(request),
    )[1]

    @playhead.agent
    def agent():
        messages = [
            {"role": "user", "content": [{"type": "image_url", "image_url": {"url": image}}]}
        ]
        for turn in range(10):
            messages.append({"role": "user", "content": f"Turn {turn}"})
            client.chat.completions.create(model="gpt-4o", messages=messages)
        return playhead.tool(lambda: report, name="report")() == report

    agent()
    server.stop()
    assert playhead.flush(120)
    recording = playhead.load("last")
    assert (
        recording.select("llm#10")[0].input["body"]["messages"][0]["content"][0]["image_url"]["url"]
        == image
    )
    assert sum(file.stat().st_size for file in log.rglob("*")) < 30 << 20
    assert replayed(agent, recording) is True


@pytest.mark.slow
def test_memory_levels_off_over_2000_runs(log):
    @playhead.agent
    async def agent(number):
        return echo([number] * 20)

    def blocks_after(numbers):
        async def all_at_once():  # They then share commits.
            await asyncio.gather(*map(agent, numbers))

        asyncio.run(all_at_once())
        playhead.flush()
        gc.collect()
        return sys.getallocatedblocks()

    counts = [blocks_after(range(start, start + 250)) for start in range(0, 2000, 250)]
    assert counts[-1] - counts[3] < 1000


def test_waiting_for_the_log_never_costs_an_agent_its_result(log):
    @playhead.agent
    async def agent():
        return "done"

    async def main():
        async with asyncio.timeout(0):
            result = await agent()
        await asyncio.sleep(0.01)  # The cancellation that the timeout withdrew does not return.
        with pytest.raises(TimeoutError):  # noqa: PT012
            async with asyncio.timeout(0):
                await agent()
                await asyncio.sleep(3600)
        return result

    assert asyncio.run(main()) == "done"


def test_recording_and_loading_outlive_the_current_folder(log, tmp_path):
    (gone := tmp_path / "gone").mkdir()
    os.chdir(gone)
    gone.rmdir()
    echo("still here")
    assert playhead.load("last").output == "still here"


@pytest.mark.parametrize("error", ["KeyboardInterrupt", "ValueError"])
def test_the_work_done_at_exit_leaves_the_exit_status_alone(error):
    program = f"""
        import atexit, dataclasses, playhead

        playhead.init()
        atexit.register(dataclasses.make_dataclass, "AsAnImportWould", ["field"])
        raise {error}
    """
    status = python(write("app.py", program)).returncode
    assert status == python("-c", f"raise {error}").returncode
