"""Files look as they did in the recording, at each point of the run."""

import os
import pickle
import runpy
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

import playhead
from playhead.recorder.files.file_contents import MAX_FILE_BYTES
from tests.support.commands import command
from tests.support.disk import snapshot
from tests.support.programs import write
from tests.support.replays import divergence, replayed

pytestmark = pytest.mark.usefixtures("log")


@playhead.llm
def ask(prompt):
    return f"about {len(str(prompt))} letters"


@playhead.tool
def save(path, text):
    Path(path).write_text(text)


def sh(script):
    subprocess.run(script, shell=True, check=True)


def agent(steps):
    @playhead.agent(name="shop")
    def run():
        return steps()

    return run


def told(value):
    ask(value)
    return value


def seen(path):
    return told(Path(path).read_text() if os.path.exists(path) else None)


def tree():
    return told([(folder, files) for folder, _, files in sorted(os.walk("d"))])


def append(path, text):
    with open(path, "a") as file:
        file.write(text)


PROGRAMS = {
    "it rewrites a file": lambda: [seen("d/a"), Path("d/a").write_text("new"), seen("d/a")],
    "it makes a file": lambda: [seen("d/n"), Path("d/n").write_text("new"), seen("d/n")],
    "it appends": lambda: [append("d/a", "+"), seen("d/a"), append("d/a", "+"), seen("d/a")],
    "it removes a folder": lambda: [tree(), seen("d/a"), shutil.rmtree("d"), tree()],
    "it moves a folder": lambda: [os.rename("d", "e"), seen("e/a"), seen("e/s/b"), seen("d/a")],
    "it moves a file": lambda: [os.replace("d/a", "d/s/b"), seen("d/s/b"), tree()],
    "a tool writes": lambda: [save("d/n", "1"), seen("d/n"), save("d/n", "22"), seen("d/n")],
    "a tool rewrites": lambda: [seen("d/a"), save("d/a", "new"), seen("d/a"), tree()],
    "a tool writes unseen": lambda: [tree(), save("d/n", "1"), tree()],
    "a child rewrites": lambda: [seen("d/a"), sh("echo new > d/a"), seen("d/a")],
    "a child writes first": lambda: [
        sh("echo 1 > d/n"),
        seen("d/n"),
        sh("echo 2 > d/n"),
        seen("d/n"),
    ],
    "a child edits its file": lambda: [write("d/n", "1"), sh("echo 2 >> d/n"), seen("d/n")],
    "a child removes": lambda: [tree(), sh("rm -r d/s"), tree(), seen("d/s/b")],
    "a child makes a tree": lambda: [seen("d/x"), sh("mkdir -p d/x/y; echo 1 > d/x/y/z"), tree()],
    "a child changes it last": lambda: [seen("d/a"), tree(), sh("echo new > d/a; touch d/n")],
    "it reads through a link": lambda: [
        sh("ln -s a d/l"),
        seen("d/l"),
        save("d/l", "2"),
        seen("d/a"),
    ],
}


@pytest.mark.parametrize("afterwards", ["as it was left", "emptied", "edited"])
@pytest.mark.parametrize("name", PROGRAMS)
def test_a_file_that_the_run_changed_looks_as_it_did_then(name, afterwards):
    write("d/a", "old a")
    write("d/s/b", "old b")
    before = snapshot()
    program = agent(PROGRAMS[name])
    outcome = program()
    if afterwards == "emptied":
        for folder in ("d", "e"):
            shutil.rmtree(folder, ignore_errors=True)
    elif afterwards == "edited":
        for path, entry in snapshot().items():
            if entry[0] and entry != before.get(path) and not os.path.islink(path):
                append(path, " and more")
    disk = snapshot()
    with playhead.replay("last") as replay:
        assert program() == outcome
    assert replay.report.proven
    assert snapshot() == disk


def test_changed_code_reads_back_what_it_writes_now():
    def program(text):
        return agent(lambda: [write("notes", text), seen("notes")])

    program("one")()
    assert "{+two+}" in divergence(program("two"))


def test_what_a_stubbed_tool_wrote_is_there_although_the_run_never_read_it():
    program = agent(lambda: save("report.md", "done"))
    program()
    os.remove("report.md")
    with playhead.replay("last") as replay:
        program()
        assert Path("report.md").read_text() == "done"
    assert not replay.files
    assert not os.path.exists("report.md")


def test_a_temporary_file_is_the_same_file_in_a_replay():
    def steps():
        with tempfile.TemporaryDirectory() as folder:
            save(path := f"{folder}/out", "by a tool")
            return seen(path)

    assert agent(steps)() == replayed(agent(steps)) == "by a tool"


def test_an_edited_prompt_diverges_and_is_named():
    write("prompt.txt", "Be brief.")
    program = agent(lambda: ask(Path("prompt.txt").read_text()))
    program()
    write("prompt.txt", "Be rude.")
    message = divergence(program)
    assert "{+rude+}" in message
    assert "The file prompt.txt differs from the recording." in message


def test_a_file_that_differs_is_no_divergence_by_itself():
    write("prompt.txt", "Be brief.\n")
    program = agent(lambda: ask(Path("prompt.txt").read_text().strip()))
    program()
    write("prompt.txt", "Be brief.\n\n")
    with playhead.replay("last") as replay:
        program()
    assert replay.report.proven
    assert replay.report.notes == ("The file prompt.txt differs from the recording.",)


def test_a_new_file_in_a_folder_that_was_listed_is_named():
    write("d/a", "a")
    agent(tree)()
    write("d/b", "b")
    assert "The folder d/ now also holds b." in divergence(agent(tree))


@pytest.mark.parametrize(
    "content", [b"Be brief.", b"\xff\x00\xfe", "caf\xe9\r\n".encode("utf-16"), b"\xe9"]
)
def test_a_file_that_is_not_here_comes_from_the_recording_in_another_checkout(
    tmp_path, monkeypatch, content
):
    write("one/prompts/a", "")
    monkeypatch.chdir("one")
    Path("prompts/a").write_bytes(content)
    program = agent(lambda: told([path.read_bytes() for path in Path("prompts").iterdir()]))
    program()
    shutil.rmtree("prompts")
    (tmp_path / "two").mkdir()
    monkeypatch.chdir(tmp_path / "two")
    with playhead.replay("last") as replay:
        assert program() == [content]
    assert replay.report.notes == (
        "prompts/a is not on the disk, so it was read from the recording.",
    )


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
@pytest.mark.parametrize("remove", ["rm rules.txt", "git rm -q rules.txt; git commit -qm gone"])
def test_a_file_that_git_tracked_stays_deleted(monkeypatch, remove):
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "test")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "test@example.com")
    write("rules.txt", "rules")
    sh("git init -q; git add rules.txt; git commit -qm rules")
    program = agent(lambda: seen("rules.txt"))
    program()
    sh(remove)
    assert "The file rules.txt is gone." in divergence(program)


def test_a_large_file_is_stored_as_its_hash_and_a_replay_that_needs_it_says_so():
    Path("big").write_bytes(content := b"x" * (MAX_FILE_BYTES + 1))
    program = agent(lambda: told(len(Path("big").read_bytes())))
    program()
    (state,) = [each for each in playhead.load("last").root.files if each.path.endswith("big")]
    assert (state.content, state.sha256) == (
        None,
        __import__("hashlib").sha256(content).hexdigest(),
    )
    assert replayed(program) == len(content)
    os.remove("big")
    assert "it is too large, so only its hash was stored" in divergence(program)


def test_some_reads_are_never_stored():
    secret = "plain words that no rule would find"
    names = ".env", "token.json", "keys/id_rsa", "gcp-credentials.json", "api_key.txt", "shop.db"
    for name in (*names, "in_a_tool.txt"):
        write(name, secret)
    look = playhead.tool(lambda: len(Path("in_a_tool.txt").read_text()), name="look")
    outside = os.__file__, "/etc/passwd", ".playhead/log.db"
    agent(
        lambda: [
            look(),
            *(len(Path(name).read_bytes()) for name in (*names, *outside[:2])),
            os.stat(outside[2]).st_size > 0,
        ]
    )()
    states = [each for node in playhead.load("last").nodes for each in node.files]
    assert sorted(os.path.relpath(each.path) for each in states) == sorted(names)
    assert {(each.content, each.sha256) for each in states} == {(None, None)}


@pytest.mark.parametrize(
    ("name", "content", "use"),
    [
        ("plugin.py", b"x = 1", lambda p: Path(p).read_text() and runpy.run_path(p)),
        ("cache", pickle.dumps(1), lambda p: pickle.loads(Path(p).read_bytes())),
    ],
)
def test_nothing_is_run_from_a_recording_that_is_not_trusted(name, content, use):
    Path(name).write_bytes(content)
    program = agent(lambda: told(bool(use(name))))
    program()
    os.remove(name)
    assert replayed(program)
    assert command("export", "last", "-o", "spans.json", "--format", "otlp-json")[0] == 0
    assert "trusted" in divergence(program, "spans.json")


def test_with_the_hook_disabled_no_file_is_stored_and_a_replay_still_diverts():
    playhead.init(disable=["files"])
    program = agent(lambda: [append("notes", "x"), ask("hello")])
    program()
    assert playhead.load("last").root.files == ()
    replayed(program)
    assert Path("notes").read_text() == "x"
    playhead.init()
