"""On Windows bundles can be read, and recording says that it is unsupported.

A `sitecustomize` stands in for that system, by removing the modules and names that it lacks.
"""

import json
import os
import subprocess
from pathlib import Path

import httpx
import pytest

from tests.support.programs import PYTHON, cli, python, write

WITHOUT_POSIX = """
    import os, select, signal, socket, sys, time
    # These have code of their own for Windows, which needs its modules.
    import asyncio, ctypes, getpass, multiprocessing, pathlib, platformdirs, shutil, tempfile

    for name in "posix fcntl termios pwd grp resource pty tty readline syslog".split():
        sys.modules[name] = None
    missing = {
        os: '''fork forkpty register_at_fork getuid geteuid getgid getegid getpgrp getpgid setsid
            killpg tcgetpgrp fchmod fchown chown lchown mkfifo mknod pread pwrite fdatasync
            statvfs uname wait wait3 wait4 waitid sched_getaffinity getxattr setxattr listxattr
            removexattr posix_spawn posix_spawnp openpty pipe2 pidfd_open sysconf O_NOFOLLOW
            O_DIRECTORY O_NONBLOCK O_CLOEXEC O_PATH O_ACCMODE WNOHANG''',
        signal: '''SIGKILL SIGHUP SIGCHLD SIGPIPE SIGALRM SIGUSR1 SIGUSR2 SIGSTOP SIGCONT SIGWINCH
            SIGQUIT alarm setitimer pthread_sigmask pthread_kill''',
        socket: "AF_UNIX SCM_RIGHTS send_fds recv_fds SO_REUSEPORT SO_PEERCRED MSG_DONTWAIT",
        select: "poll epoll PIPE_BUF",
        time: "clock_gettime clock_gettime_ns tzset",
    }
    for module, names in missing.items():
        for name in names.split():
            vars(module).pop(name, None)
    __import__("subprocess")._USE_POSIX_SPAWN = False
    os.waitpid = lambda pid, _, wait=os.waitpid: wait(pid, 0)
    import selectors
    selectors.DefaultSelector = selectors.SelectSelector
    socket.socketpair = lambda real=socket._socket.socketpair: [
        socket.socket(fileno=end.detach()) for end in real()
    ]
"""

PROGRAM = """
    import sys, playhead
    playhead.init(strict=bool(sys.argv[1:]))
    print(playhead.tool(lambda: "served", name="serve")(), playhead.flush())
"""


@pytest.fixture
def windows():
    write("windows/sitecustomize.py", WITHOUT_POSIX)
    return {"PYTHONPATH": os.path.abspath("windows")}


@pytest.fixture
def bundle():
    python(write("app.py", PROGRAM))
    cli("export", "last", "-o", "run.playhead")
    Path("key.txt").write_text(cli("keys").stdout)
    os.rename(".playhead", "elsewhere")
    return "run.playhead"


def test_a_bundle_is_loaded_shown_verified_and_viewed(bundle, windows):
    loaded = python("-c", f"import playhead; print(playhead.load({bundle!r}).output)", env=windows)

    assert (loaded.stdout, loaded.stderr) == ("served\n", "")
    assert "tool:serve#1" in cli("show", bundle, env=windows).stdout
    assert "Verified." in cli("verify", bundle, "--key", "key.txt", env=windows).stdout
    cli("view", bundle, "-o", "page.html", env=windows)
    assert "served" in Path("page.html").read_text()


def test_the_viewer_serves_a_bundle(bundle, windows):
    command = [PYTHON, "-m", "playhead", "view", bundle, "--no-open", "--port", "0", "--json"]
    with subprocess.Popen(command, env=os.environ | windows, stdout=subprocess.PIPE) as viewer:
        try:
            url = json.loads(viewer.stdout.readline())["url"]
            assert "<html" in httpx.get(url, follow_redirects=True).text
        finally:
            viewer.kill()


def test_recording_says_that_it_is_unsupported_and_the_program_runs(windows):
    lenient = python(write("app.py", PROGRAM), env=windows)
    strict = python("app.py", "strict", env=windows)
    recorded = cli("record", "--", PYTHON, "-c", "print('served')", env=windows)

    assert (lenient.returncode, lenient.stdout) == (0, "served False\n")
    assert (strict.returncode, strict.stdout, recorded.stdout) == (1, "", "served\n")
    for done in lenient, strict, recorded:
        assert "unsupported on Windows" in done.stderr
    assert "unsupported on Windows" in cli("doctor", env=windows, status=1).stdout
    assert not os.path.exists(".playhead")
