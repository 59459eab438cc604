"""A project, a home folder and a scripted model for one third-party agent, all on this machine."""

import contextlib
import fcntl
import os
import socket
import struct
import subprocess
import termios
import threading
from pathlib import Path

import pytest

from tests.support.server import Server

ENVIRONMENTS = Path(__file__).parents[2] / ".components" / "agents"
BEFORE, AFTER = "greeting = 'hello'\n", "greeting = 'goodbye'\n"
_TOKENS = 2000


class Starts:
    """Counts the starts of the scripts that `wrap` writes.

    Each takes a line out of a pipe. A replay diverts or refuses a write and a connection, so a
    witness that used either would stay silent even if the program did start.
    """

    def __init__(self, folder, stack):
        self._folder = folder
        folder.mkdir()
        os.mkfifo(folder / "tokens")
        self._pipe = os.open(folder / "tokens", os.O_RDWR)
        stack.callback(os.close, self._pipe)
        os.write(self._pipe, b"\n" * _TOKENS)

    def wrap(self, name, command):
        script = self._folder / name
        script.write_text(f"#!/bin/sh\nread -r token < '{self._folder}/tokens'\n{command}\n")
        script.chmod(0o755)
        return str(script)

    def count(self):
        (left,) = struct.unpack("i", fcntl.ioctl(self._pipe, termios.FIONREAD, bytes(4)))
        return _TOKENS - left


class DeadEnd:
    """The proxy for every host but this one. It notes what was asked for, and forwards nothing."""

    def __init__(self, stack):
        self.asked = []
        self._listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._hang_up, daemon=True).start()

    def _hang_up(self):
        with contextlib.suppress(OSError):
            while True:
                with self._listener.accept()[0] as client:
                    self.asked.append(client.recv(200).partition(b"\r\n")[0])


class Workspace:
    def __init__(self, name, folder, stack):
        self.bin = ENVIRONMENTS / name / "bin"
        if not self.bin.is_dir():
            pytest.fail(f"{name} is not installed: run `make test-agents`")
        self.project, self.home = folder / "project", folder / "home"
        for each in self.project, self.home, folder / "tmp":
            each.mkdir()
        self.edited, self.made = self.project / "greeting.py", self.project / "checked.txt"
        self.edited.write_text(BEFORE)
        self.model, self.proxy = stack.enter_context(Server()), DeadEnd(stack)
        self.starts = Starts(folder / "programs", stack)
        self.check = self.starts.wrap("check", "echo checked > checked.txt; echo all is well")
        """The shell command for the agent to run."""
        self.env = {
            "PATH": f"{self.bin}{os.pathsep}{os.defpath}",
            "HOME": str(self.home),
            "TMPDIR": str(folder / "tmp"),
            "LANG": "C.UTF-8",
            "PLAYHEAD_LOG": str(folder / "log"),
            "XDG_CONFIG_HOME": str(self.home / ".config"),
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
            "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
            "HF_HUB_OFFLINE": "1",
            "DO_NOT_TRACK": "1",
        }
        proxies = {"http_proxy": self.proxy.url, "https_proxy": self.proxy.url}
        for variable, value in {**proxies, "no_proxy": "127.0.0.1"}.items():
            self.env[variable] = self.env[variable.upper()] = value

    def run(self, *command):
        done = subprocess.run(
            list(map(str, command)),
            cwd=self.project,
            env=self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=240,
        )
        assert done.returncode == 0, f"{done.stdout}\n{done.stderr}"
        return done

    def playhead(self, *arguments):
        return self.run(self.bin / "playhead", *arguments)

    def disk(self):
        """Each entry of the project and of the home folder, with its mode and its bytes."""

        def content(path):
            return path.readlink() if path.is_symlink() else path.is_file() and path.read_bytes()

        paths = [*self.project.rglob("*"), *self.home.rglob("*")]
        return {str(path): (path.lstat().st_mode, content(path)) for path in paths}
