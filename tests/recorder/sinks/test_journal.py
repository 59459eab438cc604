"""A finished call survives its process, and nothing is signed that a stranger wrote."""

import asyncio
import contextvars
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import httpx
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

import playhead
from playhead.recorder.sinks.journal_records import RecordReader
from playhead_exporter.log import Log, verify
from playhead_exporter.log.journal import layout, reader, writer
from playhead_exporter.log.journal.recovery import recover
from tests.support import witness
from tests.support.logs import all_content, journaled, lock_held_elsewhere
from tests.support.programs import PYTHON, cli, cli_json, complaints, python, write

refund = playhead.tool(lambda order: f"refunded {order}", name="refund")


@playhead.tool
def count():
    yield from range(3)


DIES = """
    import os, signal, sys, uuid, playhead

    @playhead.tool
    def refund(order):
        return f"refunded {order}"

    @playhead.agent
    def agent(orders):
        for order in orders:
            refund(f"{order} {uuid.uuid4()}")
        if sys.argv[1:2] == ["exit"]:
            os._exit(3)
        if sys.argv[1:2] != ["later"] and sys.argv[1:]:
            os.kill(os.getpid(), getattr(signal, sys.argv[1]))

    if __name__ == "__main__":
        playhead.init()
        agent(sys.argv[2:] or ["A-1", "A-2", "A-3"])
        os.kill(os.getpid(), signal.SIGKILL)
"""


def die(*arguments, **options):
    """Leaves a dead journal, and gives its path."""
    assert python(write("dies.py", DIES), *arguments, **options).returncode != 0
    (journal,) = Path(".playhead").glob("*.journal")
    return journal


def refunds(recording):
    return [node.output.split()[1] for node in recording.select("tool:refund") if node.end]


@pytest.mark.parametrize("death", ["SIGKILL", "SIGTERM", "SIGSEGV", "exit"])
def test_every_finished_call_survives_and_is_marked_as_recovered(death):
    die(death)
    assert Log.open(".playhead").runs() == []

    shown = cli_json("show", "last")

    assert (shown["status"], shown["origin"], shown["trusted"]) == ("incomplete", "recovered", True)
    assert refunds(playhead.load("last")) == ["A-1", "A-2", "A-3"]
    report = cli_json("verify")
    assert (report["holds"], report["entries"], report["unsealed_runs"]) == (True, 4, 0)
    assert "recovered entries (4)" in " ".join(report["not_proven"])
    assert journaled(".playhead") == b""


def test_a_run_that_ended_just_before_the_kill_is_whole_and_replays():
    die("later")

    assert "digests are equal" in cli("replay", "last").stderr
    assert "recovered from the journal" in cli("show", "last").stdout


def test_a_killed_run_has_what_its_agent_read_between_calls():
    die("SIGKILL")

    (draws,) = playhead.load("last").root.entropy

    assert len(draws.values) == 3


def test_a_recovered_run_is_the_run_that_its_own_process_seals(monkeypatch, server):
    monkeypatch.setattr("playhead.recorder.sinks.sealer._TICK_SECONDS", 600)
    playhead.init(log := Path(".playhead"))
    look = playhead.tool(lambda value: value, name="look")
    write("notes.txt", "Be kind.")

    async def main():
        await asyncio.gather(asyncio.sleep(0.001), asyncio.to_thread(look, {1, 2}))

    with playhead.run("rich", tags={"customer": 7}) as run:
        playhead.note("read", [Path("notes.txt").read_text(), os.environ["WITNESS"], time.time()])
        look(10**30), look("\udc00"), look(float("nan")), look(b"\xff"), list(count())
        httpx.post(f"{server.url}/v1/chat/completions", json={"model": "m", "messages": []})
        subprocess.run(["echo", "hello"], capture_output=True)
        asyncio.run(main())
        with pytest.raises(ZeroDivisionError):
            playhead.tool(lambda: 1 / 0, name="divide")()
    shutil.copytree(log, "copy")

    sealed, recovered = playhead.load(run.id), playhead.load(run.id, log="copy")

    assert (sealed.origin, recovered.origin) == ("recorded", "recovered")
    assert Log.open("copy").read(run.id).bodies == Log.open(log).read(run.id).bodies


def test_the_next_writer_recovers_even_if_it_records_nothing():
    die("SIGKILL")

    assert python("-c", "import playhead; playhead.init()").stderr == ""

    assert [run.node_count for run in Log.open(".playhead").runs()] == [4]
    assert sorted(os.listdir(".playhead")) == [".gitignore", "log.db", "log.lock"]


def test_the_parent_of_record_recovers():
    cli("record", "--", PYTHON, write("dies.py", DIES), "SIGTERM", status=128 + signal.SIGTERM)

    assert [run.node_count for run in Log.open(".playhead").runs()] == [5]


def test_a_worker_that_forks_for_each_job_loses_none_and_piles_up_no_journals():
    script = """
        import glob, os, playhead
        playhead.init()
        job = playhead.tool(lambda number: number, name="job")
        for number in range(80):
            if (pid := os.fork()) == 0:
                job(number)
                os._exit(0)
            os.waitpid(pid, 0)
        print(len(glob.glob(".playhead/*.journal")), flush=True)
        os._exit(0)
    """
    done = python(write("worker.py", script))

    assert (int(done.stdout) < 40, done.stderr) == (True, "")
    runs = cli_json("runs", "--limit", 100)
    assert sorted(playhead.load(run["id"]).output for run in runs) == list(range(80))


@pytest.mark.parametrize("change", ["deleted", "made anew", "rotated"])
def test_a_worker_that_never_commits_follows_what_happens_to_its_log(change):
    script = """
        import os, subprocess, sys, playhead
        playhead.init()
        subprocess.run(sys.argv[1], shell=True, check=True, capture_output=True)
        if (pid := os.fork()) == 0:
            playhead.tool(abs)(-7)
            os._exit(0)
        os.waitpid(pid, 0)
        os._exit(0)
    """
    commands = {
        "deleted": "rm -r .playhead",
        "made anew": f"rm -r .playhead; {PYTHON} -c 'import playhead; playhead.init()'",
        "rotated": f"{PYTHON} -m playhead keys rotate",
    }
    assert python(write("worker.py", script), commands[change]).stderr == ""

    shown = cli_json("show", "last")

    assert (shown["origin"], shown["nodes"][0]["output"]) == ("recovered", 7)


def test_a_call_survives_though_it_has_deleted_the_log():
    script = """
        import os, shutil, playhead
        playhead.init()
        with playhead.run("tidy"):
            playhead.tool(abs)(-1)
            playhead.tool(lambda: shutil.rmtree(".playhead"), name="clean")()
            os._exit(0)
    """
    assert python(write("clean.py", script)).stderr == ""

    assert [node.state for node in playhead.load("last").nodes] == ["open", *["returned"] * 2]


def test_a_copy_of_a_live_log_is_never_forked(log):
    with playhead.run("live") as run:
        refund("A-1")
        playhead.flush()
        refund("A-2")
        with playhead.off():
            shutil.copytree(log, "backup")
    before = Log.open("backup").heads()

    assert refunds(playhead.load(run.id, log="backup")) == ["A-1", "A-2"]
    assert Log.open("backup").heads()[:1] == before
    assert verify("backup").entries == 3


INTERRUPTED = """
    import os, signal, sys, playhead
    from playhead_exporter.log.journal import files

    def write_at(*arguments, real=files.write_at):
        if b"\\n" == arguments[1][-1:] and signal.getsignal(signal.SIGUSR1):
            files.write_at = real
            signal.raise_signal(signal.SIGUSR1)
        real(*arguments)

    def handle(*_):
        if sys.argv[1] == "raise":
            raise TimeoutError("the job took too long")
        playhead.tool(lambda: "released", name="release")()
        print(playhead.flush(), flush=True)
        os._exit(0)

    playhead.init()
    signal.signal(signal.SIGUSR1, handle)
    files.write_at = write_at
    playhead.tool(abs)(-1)
"""


def test_a_call_that_a_signal_handler_makes_in_the_middle_of_a_record_survives():
    done = python(write("handler.py", INTERRUPTED), "call", timeout=25)

    assert (done.stdout, playhead.load("last").output) == ("False\n", "released")


def test_what_a_signal_handler_raises_reaches_the_program():
    done = python(write("handler.py", INTERRUPTED), "raise")

    assert done.stderr.endswith("TimeoutError: the job took too long\n")
    assert "cannot be written" not in done.stderr


def test_a_child_that_outlives_its_parent_does_not_keep_the_journal_locked():
    script = """
        import os, signal, sys, playhead
        playhead.init()
        with playhead.run("parent"):
            playhead.tool(lambda: 1, name="look")()
            if os.fork() == 0:
                print(flush=True)
                sys.stdin.read()
            os.kill(os.getpid(), signal.SIGKILL)
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([PYTHON, write("parent.py", script)], **pipes) as parent:
        parent.stdout.readline()
        parent.wait()

        assert playhead.load("last").origin == "recovered"


def test_a_program_that_closes_every_descriptor_keeps_its_own_files():
    script = """
        import contextvars, os, subprocess, sys, playhead
        playhead.init()
        look = playhead.tool(lambda number: number, name="look")
        with playhead.run("daemon"):
            look(1)
            os.closerange(3, 256)
            own = [open(f"own-{number}", "w") for number in range(8)]
            look(2)
            other = [sys.executable, "-m", "playhead", "runs"]  # It recovers the first journal.
            contextvars.Context().run(subprocess.run, other, capture_output=True)
        assert playhead.flush()
        for file in own:
            file.write("mine")
            file.close()
    """
    done = python(write("daemon.py", script))

    assert (done.returncode, done.stderr) == (0, "")
    assert {path.read_text() for path in Path().glob("own-*")} == {"mine"}
    assert [node.output for node in playhead.load("last").select("tool:look")] == [1, 2]
    bodies = Log.open(".playhead").read(playhead.load("last").id).bodies
    assert len(bodies) == len(set(bodies))


def test_a_run_is_sealed_soon_after_its_end_with_no_flush(log):
    with playhead.run("ends"):
        refund("A-1")

    while not (runs := Log.open(log).runs()):
        time.sleep(0.05)

    assert Log.open(log).read(runs[0].id).origin == "recorded"
    assert verify(log).entries == 2  # A node that has ended needs no opening entry.


def test_a_journal_is_synced_and_sealed_while_its_run_goes_on(log, monkeypatch):
    synced = []
    monkeypatch.setattr("playhead.recorder.sinks.backlog._LONGEST_UNSEALED_SECONDS", 1.5)
    monkeypatch.setattr(writer, "sync_file", lambda _: synced.append(len(Log.open(log).runs())))
    with playhead.run("long"):
        refund("A-1")
        while not Log.open(log).runs():
            time.sleep(0.05)

    assert synced[0] == 0


def test_a_run_in_progress_is_shown_as_unsealed_and_proves_nothing(log):
    def read(run_id):
        refused = cli("export", run_id, "-o", "busy.playhead", status=2).stderr
        return *cli_json("runs"), cli_json("show", run_id), cli_json("verify"), refused

    with playhead.run("busy") as run:
        refund("A-1")
        playhead.flush()
        refund("A-2")

        listed, shown, report, refused = contextvars.Context().run(read, run.id)

    assert (listed["sealed"], listed["node_count"]) == (False, 3)
    assert (shown["origin"], shown["signer"], shown["trusted"]) == ("unsealed", None, False)
    assert (report["entries"], report["unsealed_runs"]) == (2, 1)
    assert "not sealed yet" in " ".join(report["not_proven"])
    assert "not sealed yet" in refused


def test_a_held_lock_delays_nobody_and_loses_nothing(log):
    with lock_held_elsewhere(log):
        with playhead.run("during") as run:
            refund("A-1")
        assert not playhead.flush(0.1)
        assert "ok, unsealed" in cli("runs").stdout
        assert "only in a journal" in cli("show", run.id).stdout

    assert playhead.flush()
    recording = playhead.load(run.id)
    assert (recording.origin, recording.gaps, refunds(recording)) == ("recorded", (), ["A-1"])


def test_a_backlog_too_large_for_memory_is_recovered_from_its_journal(log, monkeypatch):
    monkeypatch.setattr("playhead.recorder.sinks.sealer._MAX_BYTES", 5_000)
    with playhead.run("large") as run:
        for number in range(20):
            refund(number)

    assert playhead.flush()
    recording = playhead.load(run.id)
    assert (recording.status, recording.origin, len(refunds(recording))) == ("ok", "recovered", 20)


def test_a_reader_without_the_key_sees_a_dead_journal_and_leaves_it(tmp_path):
    before = (journal := die("later")).read_bytes()
    stranger = {"XDG_CONFIG_HOME": tmp_path / "stranger"}

    shown = cli_json("show", "last", env=stranger)

    assert (shown["status"], shown["origin"], shown["signer"]) == ("ok", "unsealed", None)
    assert "not sealed" in cli("replay", "last", env=stranger, status=2).stderr
    assert (journal.read_bytes(), witness.seen()) == (before, [])


def test_recovering_a_journal_again_adds_nothing():
    content = (journal := die("SIGKILL")).read_bytes()
    for _ in range(2):
        journal.write_bytes(content)
        assert cli_json("verify")["entries"] == 4


def test_a_record_that_was_cut_short_is_no_edit():
    content = (journal := die("SIGKILL")).read_bytes()
    for padding in 0, 5000:
        journal.write_bytes(content[:-30] + bytes(padding))

        assert cli("runs").stderr == ""
        assert refunds(playhead.load("last")) == ["A-1", "A-2"]


def test_no_change_to_a_journal_is_signed(caplog):
    content = (journal := die("later")).read_bytes()
    (whole,) = reader.read_journals(journal.parent)
    span_in = RecordReader().span_in
    genuine = {span_in(x.run_id, x.body) if x.kind == 4 else x.body for x in whole.records}
    shutil.copytree(".playhead", "pristine")
    step = 1 if os.environ.get("EXHAUSTIVE") else 97
    for at in [*range(0, len(content), step), len(content) - 1]:
        shutil.copytree("pristine", folder := Path("edited").absolute())
        edited = bytearray(content)
        edited[at] ^= 1
        (folder / journal.name).write_bytes(edited)

        assert recover(folder, span_in)

        log, report = Log.open(folder), verify(folder)
        assert (report.intact, len(report.rejected_journals)) == (True, 1), at
        assert "edited or planted" in caplog.messages.pop()
        for run in log.runs():
            assert (run.status, run.digest) == ("incomplete", None)
            assert set(log.read(run.id).bodies) <= genuine
        shutil.rmtree(folder)


def forged(content, change):
    """The journal with other records, as anyone without the log's key can encode them."""
    header = layout.Header.parse(content)
    codec, data, mac = layout.Codec(header, Ed25519PrivateKey.generate()), bytes(header), b""
    for kind, run_id, body, _ in layout.Codec(header, None).decode(content):
        record, mac = codec.encode(layout.JournalRecord(kind, run_id, change(body)), mac)
        data += record
    return data


@pytest.mark.parametrize("how", ["rewritten", "blanked", "another log's", "no journal"])
def test_a_planted_journal_is_reported_by_each_command_that_checks(how, signing_key):
    key = {"PLAYHEAD_SIGNING_KEY": signing_key}
    content = (journal := die("later", env=key)).read_bytes()
    if how == "rewritten":
        content = forged(content, lambda body: body.replace(b"A-1", b"Z-9"))
    elif how == "blanked":
        place = reader.read_journals(journal.parent)[0].records[0].place
        content = content[: place.start] + bytes(len(place)) + content[place.stop :]
    elif how == "another log's":
        shutil.rmtree(".playhead")
        python("-c", "import playhead; playhead.init()", env=key)
    else:
        content = b"Anything at all."
    journal.write_bytes(content)

    listed = cli("runs", "--json", env=key)

    assert (listed.stdout.strip(), "edited or planted" in listed.stderr) == ("[]", True)
    assert "Rejected, as edited or planted" in cli("verify", env=key).stdout
    assert "edited or planted" in cli("doctor", env=key, status=1).stdout
    assert verify(".playhead").entries == 0


def test_a_journal_under_a_key_that_was_rotated_away_is_not_signed():
    content = (journal := die("later")).read_bytes()
    journal.unlink()
    cli("keys", "rotate")
    journal.write_bytes(content)

    assert cli_json("show", "last")["origin"] == "unsealed"
    assert verify(".playhead").runs == 0


def test_a_journal_holds_no_secret_and_a_search_finds_no_prompt_in_it():
    secret = "sk-proj-Ab3dEf6hIj9kLm2nOp5qRs8t"
    journal = die("SIGKILL", f"needle,{secret}")

    assert b"needle" in journaled(".playhead")
    assert b"needle" not in journal.read_bytes()
    assert secret[8:].encode() not in all_content(".playhead")


def test_a_run_in_a_later_exit_handler_is_sealed():
    script = """
        import atexit, playhead
        atexit.register(playhead.tool(lambda: "last words", name="say"))
        playhead.init()
    """
    assert complaints(python(write("late.py", script))) == ""

    assert [run.status for run in Log.open(".playhead").runs()] == ["ok"]
