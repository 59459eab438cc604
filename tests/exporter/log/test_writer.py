import ctypes
import os
import resource
import shutil
import signal
import stat
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from playhead_exporter.errors import PlayheadError
from playhead_exporter.log import Log, TamperedError, verify
from playhead_exporter.log import writer as writer_module
from playhead_exporter.log.storage import connections, lock
from playhead_exporter.log.writer import Writer
from tests.exporter.log.making import (
    contents,
    interleaved_log,
    new_pem,
    node,
    run_id,
    sql,
    whole_run,
)
from tests.support.logs import lock_held_elsewhere

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
FORKS = {"with hooks": os.fork, "without hooks": ctypes.PyDLL(None).fork}


def in_child(work, fork=os.fork):
    if pid := fork():
        return pid
    try:
        work()
        os._exit(0)
    finally:
        os._exit(1)


def exit_code(pid):
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def test_the_automatic_key_is_private_kept_apart_and_used_again(folder, config):
    assert Writer(folder).verifier_key == Writer(folder).verifier_key
    (key_file,) = config.rglob("*.pem")
    assert stat.S_IMODE(key_file.stat().st_mode) == 0o600
    assert sorted(contents(folder)) == [".gitignore", "log.db", "log.lock"]


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_git_ignores_the_log_and_nothing_else(tmp_path):
    project = tmp_path / "project"
    subprocess.run(["git", "init", "-q", project], check=True)
    (project / "agent.py").touch()
    Writer(project / ".playhead")
    Writer(project)
    status = subprocess.check_output(["git", "status", "--porcelain"], cwd=project, text=True)
    assert status == "?? agent.py\n"


def test_a_lost_key_starts_a_sibling_that_readers_see(folder, config, caplog):
    first = Writer(folder)
    first.append(whole_run(1))
    shutil.rmtree(config)
    second = Writer(folder)
    second.append(whole_run(2))
    assert "sibling log-2.db" in caplog.text
    assert Writer(folder).verifier_key == second.verifier_key
    log = Log.open(folder)
    signers = [log.read(run.id).signer for run in log.runs()]
    assert signers == [second.verifier_key, first.verifier_key]
    assert (verify(folder).intact, verify(folder).trusted) == (True, False)
    assert verify(folder, signers).trusted
    second.append([node(1, 9)])
    with pytest.raises(PlayheadError, match="signed separately"):
        log.read(run_id(1))


def test_a_key_is_taken_as_text_as_a_path_or_from_the_environment(folder, tmp_path, monkeypatch):
    pem = new_pem()
    (tmp_path / "key.pem").write_text(pem)
    key = Writer(folder, pem).verifier_key
    assert Writer(folder, tmp_path / "key.pem").verifier_key == key
    monkeypatch.setenv("PLAYHEAD_SIGNING_KEY", pem.replace("\n", "\\n"))
    assert Writer(folder).verifier_key == key


def test_another_key_than_the_logs_is_refused(folder):
    interleaved_log(folder)
    before = contents(folder)
    with pytest.raises(PlayheadError, match="but the signing key given is"):
        Writer(folder, new_pem())
    assert contents(folder) == before


def test_a_bad_key_is_refused_without_being_shown(folder):
    secret = new_pem().splitlines()[1]
    for key in (secret, f"-----BEGIN PRIVATE KEY-----\n{secret}", "absent.pem"):
        with pytest.raises(PlayheadError, match="Ed25519") as caught:
            Writer(folder, key)
        assert secret not in str(caught.value)
    assert not folder.exists()


def test_an_unwritable_log_or_config_folder_is_refused_at_once(folder, config, monkeypatch):
    config.touch()
    for path in (config, config / "below"):
        with pytest.raises(PlayheadError, match="Cannot write the log"):
            Writer(path)
    monkeypatch.setenv("TMPDIR", str(config))
    with pytest.raises(PlayheadError, match="XDG_CONFIG_HOME"):
        Writer(folder)


@pytest.mark.parametrize(
    "forgery",
    [
        "INSERT INTO entries SELECT 36, leaf, run, bases, body FROM entries WHERE number = 35",
        "UPDATE entries SET leaf = zeroblob(67) WHERE number = 35",
        "UPDATE tree SET hash = zeroblob(32)",
        "UPDATE head SET checkpoint = replace(checkpoint, '36' || char(10), '35' || char(10))",
    ],
)
def test_a_writer_never_signs_on_top_of_a_forgery(folder, forgery):
    interleaved_log(folder)
    sql(folder, forgery)
    with pytest.raises(TamperedError, match="nothing is added"):
        Writer(folder)


def test_a_commit_that_fails_on_a_full_disk_can_be_retried(folder):
    writer = Writer(folder)
    bodies = [node(1, number, payload=os.urandom(99_000).hex()) for number in range(4)]

    def fill_and_retry():
        writer.append(bodies[:1])
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
        with pytest.raises(PlayheadError, match="free space"):
            writer.append(bodies[1:])
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        writer.append(bodies[1:])

    assert exit_code(in_child(fill_and_retry)) == 0
    assert Log.open(folder).read(run_id(1)).bodies == tuple(bodies)


def test_a_span_over_the_limit_becomes_a_gap(folder, monkeypatch):
    monkeypatch.setattr(writer_module, "MAX_BODY", 1000)
    Writer(folder).append([node(1, 1, payload="x" * 1000), node(1, 2)])
    run = Log.open(folder).read(run_id(1))
    assert run.bodies == (node(1, 2),)
    assert "over the limit" in run.gaps[0]


def test_a_writer_carries_on_after_its_log_is_restored_or_deleted(folder):
    writer = Writer(folder)
    writer.append([node(1, 1)])
    older = (folder / "log.db").read_bytes()
    writer.append([node(1, 2)])
    (folder / "log.db").write_bytes(older)
    writer.append([node(1, 3)])
    assert Log.open(folder).read(run_id(1)).bodies == (node(1, 1), node(1, 3))
    shutil.rmtree(folder)
    writer.append([node(1, 4)])
    assert Log.open(folder).read(run_id(1)).bodies == (node(1, 4),)


@pytest.mark.parametrize("fork", FORKS.values(), ids=FORKS)
def test_forked_workers_and_threads_write_one_valid_log(folder, fork):
    writer = Writer(folder)
    writer.append([node(1, 0, state="open")])

    def write(worker):
        for number in range(10):
            writer.append([node(1, worker * 10 + number)])

    children = [in_child(lambda worker=worker: write(worker), fork) for worker in (1, 2, 3)]
    with ThreadPoolExecutor() as pool:
        list(pool.map(write, (4, 5)))
    assert [exit_code(pid) for pid in children] == [0, 0, 0]
    report = verify(folder)
    assert (report.intact, report.entries) == (True, 51)
    assert len(Log.open(folder).files()) == 1


def test_a_child_forked_in_mid_commit_loses_nothing(folder):
    writer = Writer(folder)
    with lock.writers_lock(folder), connections.writing(folder / "log.db") as database:
        database.execute("BEGIN IMMEDIATE")
        child = in_child(lambda: writer.append(whole_run(2)), FORKS["without hooks"])
    writer.append(whole_run(1))
    assert exit_code(child) == 0
    assert (verify(folder).intact, verify(folder).trusted, verify(folder).runs) == (True, True, 2)


def test_what_was_committed_survives_a_kill(folder):
    def write_and_die():
        Writer(folder).append(whole_run(1))
        with lock.writers_lock(folder), connections.writing(folder / "log.db") as database:
            database.execute("BEGIN IMMEDIATE")
            database.execute("DELETE FROM entries")
            os.kill(os.getpid(), signal.SIGKILL)

    assert exit_code(in_child(write_and_die)) == -signal.SIGKILL
    Writer(folder).append(whole_run(2))
    assert (verify(folder).intact, verify(folder).entries) == (True, 10)


def test_a_stuck_lock_fails_the_commit_and_writing_resumes_once_it_is_free(folder, monkeypatch):
    writer = Writer(folder)
    monkeypatch.setattr(lock, "TIMEOUT_SECONDS", 0.05)
    with lock_held_elsewhere(folder):
        for _ in range(2):
            with pytest.raises(PlayheadError, match="Another writer has held"):
                writer.append(whole_run(1))
        (waiter,) = (thread for thread in threading.enumerate() if thread.name == "playhead-lock")
        assert waiter.daemon
    waiter.join()
    writer.append(whole_run(1))
    assert verify(folder).entries == 5
