"""Runs the commands of a block, and compares their output with what the block shows.

A real shell would start an interpreter for each `playhead`, at several times the cost. So this
knows the little that the manual uses: comments, `export`, variables before a command, `>>` and `&`.
"""

import io
import json
import os
import re
import shlex
import subprocess
import urllib.request
from dataclasses import dataclass, field
from unittest import mock

from tests.support.commands import command
from tests.support.programs import PYTHON, cli

_START_A_PROGRAM = {"--", "replay", "--replay", "gate", "vary"}
_ASSIGNMENT = re.compile(r"[A-Z_]+=")
_URL = re.compile(r"http://127\.0\.0\.1:\d+[^\s'\"]*")
_INCIDENTAL = re.compile(
    r"\b[0-9a-f]{12,}\b"  # An id or a digest.
    r"|(?<=-)[a-z]{14}\b"  # The letters of a pseudonym.
    r"|\S+\.py:\d+|(?<!\S)/\S+"  # A call site or a path.
    r"|\d+(\.\d+)*( m?s\b)?"  # A number or a duration.
)


def commands(text):
    """Return each command, with the lines that are shown as its output."""
    lines = text.replace("\\\n", " ").splitlines()
    if not text.startswith("$ "):
        return [(line, []) for line in lines if line.strip() and line[0] != "#"]
    found = []
    for line in lines:
        if line.startswith("$ "):
            found.append((line[2:], []))
        elif line.strip() not in ("", "…"):
            found[-1][1].append(line)
    return found


def not_printed(shown, *streams):
    """Return the first shown line that no stream has in order, ignoring ids, numbers and paths."""

    def form(line):
        return _INCIDENTAL.sub("*", line).split()

    unread = [[form(line) for line in each.splitlines()] for each in streams]
    for line in shown:
        stream = next((each for each in unread if form(line) in each), None)
        if stream is None:
            return line
        del stream[: stream.index(form(line)) + 1]
    return None


def quick(*arguments, status=0, stdin=""):
    """Run a `playhead` command that starts no program, in this process. Return its output."""
    with mock.patch("sys.stdin", io.StringIO(stdin)):
        actual, output = command(*arguments)
    assert actual == status, output
    return output


@dataclass
class Shell:
    status: int = 0
    """What each command must exit with."""
    stdin: str = ""
    visit: object = None
    """Called with the URL of each server in the foreground, which is then stopped."""
    variables: dict = field(default_factory=dict)
    _background: list = field(default_factory=list)

    def run(self, text):
        """Run the commands, and return the output of each."""
        try:
            return [self._line(line, shown) for line, shown in commands(text)]
        finally:
            for server in self._background:
                _stop(server)

    def _line(self, line, shown):
        # A `#` inside a word, as in `llm#2`, begins no comment.
        line = re.sub(r"\s+#\s.*", "", line)
        words = shlex.split(re.sub(r"\$(\w+)", lambda found: self.variables[found[1]], line))
        exported = words[0] == "export" and words.pop(0)
        variables = self.variables if exported else dict(self.variables)
        while words and _ASSIGNMENT.match(words[0]):
            variables.update([words.pop(0).split("=", 1)])
        streams = self._command(words, variables) if words else []
        output, missing = "".join(streams), not_printed(shown, *streams)
        assert missing is None, f"`{line}` did not print\n{missing}\nbut\n{output}"
        return output

    def _command(self, words, variables):
        """Run one command, and return what it printed: one text, or one for each stream."""
        if words[0] != "playhead":
            environment = os.environ | variables
            return [subprocess.check_output(words, env=environment, text=True)]
        if words[-1] == "&":
            return [self._collect(words[1:-1], variables)]
        if words[1] in ("view", "serve") and not {"-o", "--"} & set(words):
            return [self._serve(words[1:], variables)]
        if words[-2] == ">>":
            with open(words[-1], "a") as file:
                file.write(quick(*words[1:-2]))
            return []
        if not variables and not _START_A_PROGRAM & set(words):
            return [quick(*words[1:], status=self.status, stdin=self.stdin)]
        done = cli(*words[1:], env=variables, status=self.status, stdin=self.stdin)
        return [done.stderr, done.stdout]

    def _collect(self, arguments, variables):
        """Start `collect` on a free port, since its usual ones may be taken. Set `$COLLECT`."""
        self._background.append(_start([*arguments, "--http", "0", "--json"], variables))
        line = self._background[-1].stdout.readline()
        self.variables["COLLECT"] = json.loads(line)["http"]
        return line

    def _serve(self, arguments, variables):
        server = _start(arguments, variables | {"BROWSER": "true"})
        try:
            url = next(filter(None, map(_URL.search, server.stdout)), None)
            assert url, f"playhead {shlex.join(arguments)} ended, and gave no URL."
            return self.visit(url[0])
        finally:
            _stop(server)


def _start(arguments, variables):
    words = [PYTHON, "-m", "playhead", *arguments]
    return subprocess.Popen(words, env=os.environ | variables, stdout=subprocess.PIPE, text=True)


def _stop(server):
    server.terminate()
    server.communicate(timeout=60)
    assert server.returncode == 0, server.args


def page_at(url):
    """A `visit` that fetches the URL. An error status raises."""
    with urllib.request.urlopen(url) as reply:
        return reply.read().decode()
