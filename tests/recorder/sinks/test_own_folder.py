"""A program may read, copy and archive the log that is in its working folder."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

import pytest

import playhead
from playhead_exporter.log import Log, verify
from playhead_exporter.log.storage import connections, lock
from playhead_exporter.log.writer import Writer
from tests.exporter.log.making import whole_run
from tests.support.programs import PYTHON, cli, cli_json, python, write

ROUNDS = 400 if os.environ.get("EXHAUSTIVE") else 40

AGENT = """
    import io, mmap, pathlib, shutil, sys, tarfile, tempfile, threading, playhead

    def search():
        for path in pathlib.Path(".playhead").iterdir():
            with path.open("rb") as file:
                if path.stat().st_size:
                    mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ).find(b"needle")

    def copy():
        with tempfile.TemporaryDirectory() as folder:
            shutil.copytree(".playhead", f"{folder}/copy")

    def archive():
        with tarfile.open(fileobj=io.BytesIO(), mode="w") as file:
            file.add(".playhead")

    @playhead.tool
    def look_around():
        # Commits go on meanwhile, in this process and in the others.
        (committing := threading.Thread(target=playhead.flush)).start()
        while committing.is_alive():
            search(), copy(), archive()

    @playhead.agent
    def agent():
        look_around()

    playhead.init()
    with playhead.run("waiting"):
        playhead.tool(playhead.flush)()
        print(flush=True)
        sys.stdin.readline()
    for _ in range(int(sys.argv[1])):
        agent()
    assert playhead.flush()
"""


def test_agents_that_search_copy_and_archive_their_log_harm_nothing():
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [PYTHON, write("agent.py", AGENT), str(ROUNDS)]
    agents = [subprocess.Popen(command, text=True, **pipes) for _ in range(4)]
    for agent in agents:
        agent.stdout.readline()
    for agent in agents:
        print(file=agent.stdin, flush=True)
    while any(agent.poll() is None for agent in agents):
        assert cli_json("verify")["intact"]

    assert [(*agent.communicate(), agent.returncode) for agent in agents] == [("", "", 0)] * 4
    assert [run.status for run in Log.open(".playhead").runs(None)] == ["ok"] * 4 * (ROUNDS + 1)
    assert verify(".playhead").intact


def test_a_commit_is_safe_though_its_process_has_read_the_files_in_the_middle_of_it(tmp_path):
    Writer(folder := tmp_path / ".playhead").append(whole_run(1))
    other = "import playhead; playhead.init(); print(flush=True); playhead.tool(abs)(1)"
    with lock.writers_lock(folder), connections.writing(folder / "log.db") as database:
        database.execute("BEGIN IMMEDIATE")
        database.execute("UPDATE head SET key = key")
        for file in folder.iterdir():
            file.read_bytes()
        writer = subprocess.Popen([PYTHON, "-c", other], stdout=subprocess.PIPE)
        writer.stdout.readline()

        assert [run["sealed"] for run in cli_json("runs")][-1]

        assert (folder / "log.db-wal").exists()
        database.execute("COMMIT")
    writer.communicate()
    assert cli_json("verify")["runs"] == 2


@pytest.fixture
def stopped_in_a_commit():
    script = """
        import os, pathlib, signal
        from playhead_exporter.log.storage import connections
        with connections.writing(pathlib.Path(".playhead/log.db").absolute()) as database:
            database.execute("BEGIN IMMEDIATE")
            os.kill(os.getpid(), signal.SIGSTOP)
    """
    Writer(Path(".playhead")).append(whole_run(1))
    with subprocess.Popen([PYTHON, write("stops.py", script)]) as process:
        os.waitpid(process.pid, os.WUNTRACED)
        yield
        with contextlib.suppress(ProcessLookupError):
            process.send_signal(signal.SIGKILL)


@pytest.mark.usefixtures("stopped_in_a_commit")
def test_a_writer_that_is_stopped_in_a_debugger_stops_no_reader(tmp_path):
    (temporary := tmp_path / "temporary").mkdir()

    assert "Verified." in cli("verify", env={"TMPDIR": temporary}).stdout
    assert list(temporary.iterdir()) == []


def test_a_program_that_starts_beside_busy_writers_loses_no_call_to_a_kill():
    busy = """
        import itertools, os, pathlib, time
        from playhead_exporter.log.storage.folder_lock import folder_lock
        with folder_lock(pathlib.Path(".playhead").absolute(), 5):
            print(flush=True)
            for moment in itertools.count():
                os.utime(".playhead/log.db", ns=(moment, moment))
                if os.path.exists("starting") and time.time() > os.path.getmtime("starting") + 3:
                    break
    """
    program = """
        import os, pathlib, playhead
        pathlib.Path("starting").touch()
        playhead.init()
        look_up = playhead.tool(lambda: "found")
        playhead.agent(lambda: (look_up(), os._exit(0)))()
    """
    Writer(Path(".playhead")).append(whole_run(1))
    with subprocess.Popen([PYTHON, write("busy.py", busy)], stdout=subprocess.PIPE) as writers:
        writers.stdout.readline()
        assert python(write("program.py", program)).stderr == ""

    assert playhead.load(cli_json("runs")[0]["id"]).nodes[1].output == "found"
