"""Child programs are `process` nodes: a replay starts none, and the program sees no difference."""

import asyncio
import contextlib
import ctypes.util
import json
import os
import platform
import pty
import secrets
import shlex
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from subprocess import PIPE, STDOUT, Popen

import anyio
import pytest
import uvloop

import playhead
from tests.support import witness
from tests.support.programs import PYTHON, cli, write
from tests.support.replays import divergence, replayed

pytestmark = pytest.mark.usefixtures("log")


def sh(script):
    return ["sh", "-c", f'printf "ran " > "$WITNESS"; {script}']


def agent(steps):
    @playhead.agent(name="shop")
    def run():
        return steps()

    return run


def run(script, **options):
    done = subprocess.run(sh(script), capture_output=True, **options)
    return done.returncode, done.stdout, done.stderr


def conversation():
    with Popen(
        sh('while read x; do echo "got $x $$"; done'), stdin=PIPE, stdout=PIPE, text=True
    ) as p:
        answers = []
        for word in ("one", "two", "three"):
            print(word, file=p.stdin, flush=True)
            answers.append(p.stdout.readline())
    return answers, p.returncode


def pipeline():
    first = Popen(sh("yes $$"), stdout=PIPE)
    second = Popen(sh("head -2"), stdin=first.stdout, stdout=PIPE)
    first.stdout.close()
    return second.communicate()[0], first.wait()


def timed_out():
    try:
        run("echo $$; exec sleep 30", timeout=0.3)
    except subprocess.TimeoutExpired as error:
        return error.output, error.timeout


def killed(stop):
    with Popen(sh("echo $$; exec sleep 30"), stdout=PIPE, start_new_session=True) as process:
        line, is_running = process.stdout.readline(), process.poll() is None
        stop(process)
    return line, is_running, process.returncode


def written_to_too_late():
    with Popen(sh("exec <&-; echo $$; exec sleep 30"), stdin=PIPE, stdout=PIPE, bufsize=0) as child:
        line = child.stdout.readline()
        time.sleep(0.2)
        with contextlib.suppress(BrokenPipeError):
            child.stdin.write(b"never read")
        child.kill()
    return line


def polled():
    process, polls = Popen(sh("sleep 0.1")), 0
    while process.poll() is None:
        polls += 1
        time.sleep(0.02)
    return polls


def waited_twice():
    process = Popen(sh("sleep 0.3; exit 3"))
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(0.05)
    return process.wait(30)


def into_a_file():
    with tempfile.TemporaryFile() as file:
        subprocess.run(sh("echo $$; echo e >&2"), stdout=file, stderr=STDOUT)
        file.seek(0)
        return file.read()


def missing():
    run("true")
    try:
        subprocess.run(["no-such-program"])
    except FileNotFoundError as error:
        return str(error)


def left_running():
    process = Popen(sh("echo $$; cat"), stdin=PIPE, stdout=PIPE)
    left_running.processes.append(process)
    return process.stdout.readline()


left_running.processes = []


async def awaited():
    process = await asyncio.create_subprocess_exec(*sh("cat; echo $$"), stdin=PIPE, stdout=PIPE)
    shell = await asyncio.create_subprocess_shell(shlex.join(sh("exit 4")))
    return await process.communicate(b"in "), await shell.wait()


async def awaited_too_long():
    process = await asyncio.create_subprocess_exec(*sh("echo $$; exec sleep 30"), stdout=PIPE)
    line = await process.stdout.readline()
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(process.wait(), 0.1)
    process.kill()
    return line, await process.wait()


async def gathered():
    done = await asyncio.gather(*(anyio.run_process(sh("echo $$")) for _ in range(4)))
    return [each.stdout for each in done]


PROGRAMS = {
    "streams and status": lambda: run("echo $$; echo err >&2; exit 3"),
    "bytes": lambda: run("head -c 300000 /dev/urandom"),
    "input": lambda: run("tr a-z A-Z; echo $$", input=b"abc\n" * 100_000),
    "input that is not read": lambda: run("echo $$", input=b"x" * 1_000_000),
    "merged": lambda: subprocess.check_output(sh("echo 1; echo $$ >&2; echo 3"), stderr=STDOUT),
    "os.system": lambda: os.system(shlex.join(sh("exit 2"))),
    "os.popen": lambda: os.popen(shlex.join(sh("echo $$"))).read(),
    "kill": lambda: killed(Popen.kill),
    "killpg": lambda: killed(lambda p: os.killpg(os.getpgid(p.pid), signal.SIGTERM)),
    **{each.__name__: each for each in (conversation, pipeline, timed_out, polled, waited_twice)},
    **{each.__name__: each for each in (into_a_file, missing, left_running, written_to_too_late)},
    **{
        f"{each.__name__} on {loop.__name__}": lambda each=each, loop=loop: loop.run(each())
        for each in (awaited, awaited_too_long, gathered)
        for loop in (asyncio, uvloop)
    },
}


@pytest.fixture(autouse=True)
def end_what_is_left():
    yield
    while left_running.processes:
        with left_running.processes.pop():
            pass


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_child_is_served_and_does_not_start(name):
    program = agent(PROGRAMS[name])
    outcome = program()
    assert witness.seen()
    assert playhead.load("last").unsupported == ()
    with playhead.replay("last") as replay:
        assert program() == outcome
    assert replay.report.proven
    assert witness.seen() == []


def test_the_node_holds_the_arguments_the_streams_and_the_status():
    agent(lambda: subprocess.run(["tr", "a", "b"], input=b"a\n", capture_output=True))()
    (node,) = playhead.load("last").select("process:tr")
    assert node.input == {"args": ["tr", "a", "b"]}
    assert node.output == {"status": 0, "stdin": "a\n", "stdout": "b\n", "stderr": ""}
    assert "process:tr#1" in cli("show", "last").stdout


def test_inherited_output_is_written_again(capfd):
    program = agent(lambda: subprocess.run(sh("echo out $$; echo err $$ >&2")).returncode)
    program()
    recorded = capfd.readouterr()
    replayed(program)
    assert recorded.out.startswith("out ")
    assert capfd.readouterr() == recorded


@pytest.mark.parametrize(
    ("steps", "said"),
    [
        (lambda who: run(f"echo {who}"), "args[2] differs"),
        (lambda who: run("cat", input=who.encode()), "stdin differs"),
        (lambda who: run("echo $WHO", env={**os.environ, "WHO": who}), "env.WHO differs"),
        (lambda who: [write("s.sh", f"echo {who}"), run("sh s.sh")], "files.s.sh differs"),
        (lambda who: run(f"echo {uuid.uuid5(uuid.NAMESPACE_DNS, who)}"), "args[2] differs"),
    ],
)
def test_another_command_or_input_diverges(steps, said):
    agent(lambda: steps("alice"))()
    witness.seen()
    assert said in divergence(agent(lambda: steps("bob")))
    with playhead.replay("last", match="order") as replay:
        agent(lambda: steps("bob"))()
    assert [node.source for node in replay.result.select("process")] == ["stale"]
    assert witness.seen() == []


def test_a_conversation_that_takes_another_turn_diverges_and_does_not_hang():
    def talk(words):
        with Popen(["cat"], stdin=PIPE, stdout=PIPE) as process:
            for word in words:
                process.stdin.write(word + b"\n")
                process.stdin.flush()
                process.stdout.readline()

    agent(lambda: talk([b"one", b"two"]))()
    assert "{+three+}" in divergence(agent(lambda: talk([b"one", b"three"])))
    assert "[-two" in divergence(agent(lambda: talk([b"one"])))


def test_an_id_that_was_just_made_up_is_put_into_the_answer():
    def request():
        made = {"id": f"req_{secrets.token_hex(4)}", "session": secrets.token_urlsafe(12)}
        output = run(f"cat; echo {secrets.token_hex(8)}", input=json.dumps(made).encode() + b"\n")[
            1
        ]
        return json.loads(output.splitlines()[0]) == made

    assert agent(request)()
    assert replayed(agent(request))


def test_a_tool_may_talk_to_a_child_that_its_agent_started():
    def steps():
        with Popen(sh("cat"), stdin=PIPE, stdout=PIPE, bufsize=0) as shell:

            def say(word):
                shell.stdin.write(word.encode() + b"\n")
                return shell.stdout.readline()

            return say("before"), playhead.tool(say)("tool"), say("after")

    assert agent(steps)() == replayed(agent(steps))


def test_a_child_that_is_older_than_the_run_is_told_nothing_in_a_replay():
    with Popen(["cat"], stdin=PIPE, stdout=PIPE, bufsize=0) as shell:
        program = agent(lambda: shell.stdin.write(b"pay\n"))
        program()
        assert playhead.load("last").unsupported == (
            "cat, a program that was started before the run",
        )
        assert "older than the replay" in divergence(program)
        assert shell.communicate()[0] == b"pay\n"


def test_the_options_work_on_it_as_on_any_call():
    program = agent(lambda: run("echo hello")[:2])
    program()
    witness.seen()

    def under(**options):
        with playhead.replay("last", **options) as replay:
            outcome = program()
        return outcome, witness.seen(), replay.report.proven

    assert under(override={"process": "given"}) == ((0, b"given"), [], False)
    assert under(override={"process:sh": {"status": 2}}) == ((2, b""), [], False)
    assert under(faults="error@process") == ((1, b""), [], False)
    assert under(faults="empty@process") == ((0, b""), [], False)
    assert under(fallback="process") == ((0, b"hello\n"), [], True)
    assert under(live="process") == ((0, b"hello\n"), ["ran"], False)
    with pytest.raises(subprocess.TimeoutExpired):
        under(faults="timeout@process")


def test_a_delay_makes_the_programs_own_timeout_fire():
    program = agent(lambda: run("echo hello", timeout=0.3))
    program()
    with (
        pytest.raises(subprocess.TimeoutExpired),
        playhead.replay("last", faults="delay=60s@process"),
    ):
        program()


def test_a_program_inside_a_live_tool_stays_stubbed():
    program = agent(playhead.tool(lambda: run("echo $$"), name="look"))
    outcome = program()
    witness.seen()
    assert replayed(program, live="tool:look") == outcome
    assert witness.seen() == []


@pytest.mark.parametrize("when", ["recording", "replay"])
def test_asking_the_system_about_itself_is_no_call(when):
    def steps(is_cold):
        if is_cold:
            platform._Processor.from_subprocess()
            assert ctypes.util.find_library("c")
        return run("true")

    agent(lambda: steps(when == "recording"))()
    assert len(playhead.load("last").select("process")) == 1
    with playhead.replay("last") as replay:
        agent(lambda: steps(when == "replay"))()
    assert replay.report.proven


def test_a_program_that_is_started_in_another_way_is_listed_and_refused():
    program = agent(lambda: os.waitpid(os.posix_spawnp("sh", sh("true"), os.environ), 0)[1])
    program()
    assert witness.seen() == ["ran"]
    assert playhead.load("last").unsupported == ("os.posix_spawnp, to start a program",)
    assert "os.posix_spawn" in divergence(program)
    assert witness.seen() == []


def test_a_token_that_a_command_prints_is_not_stored():
    write("auth", "#!/bin/sh\necho plainwordsecret\n")
    os.chmod("auth", 0o755)
    agent(lambda: len(subprocess.check_output(["./auth", "print-access-token"])))()
    assert playhead.load("last").select("process")[0].output["stdout"] == "[REDACTED:credentials]\n"


def test_a_child_that_outlives_the_program_keeps_its_streams():
    script = "sleep 0.5; cat; echo late"
    write(
        "app.py",
        f"""
        import subprocess
        child = subprocess.Popen(["sh", "-c", {script!r}], stdin=subprocess.PIPE)
        child.stdin.write(b"sent ")
        child.stdin.close()
    """,
    )
    done = subprocess.run(
        [PYTHON, "-m", "playhead", "record", PYTHON, "app.py"], capture_output=True
    )
    assert done.stdout == b"sent late\n"


def test_a_terminal_stays_a_terminal():
    write(
        "app.py",
        """
        import subprocess, sys
        print("own", sys.stdout.isatty(), flush=True)
        subprocess.run("test -t 0 && test -t 1 && test -t 2 && echo child True", shell=True)
    """,
    )

    def on_a_terminal(*arguments):
        ours, theirs = pty.openpty()
        subprocess.run(
            [sys.executable, "-m", "playhead", *arguments],
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
            check=True,
        )
        os.close(theirs)
        with open(ours, "rb", buffering=0) as terminal:
            return terminal.read(4096)

    for arguments in (("record", PYTHON, "app.py"), ("replay", "last")):
        assert on_a_terminal(*arguments).startswith(b"own True\r\nchild True\r\n")
