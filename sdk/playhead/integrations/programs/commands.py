"""Describes the start of a child process as a `Call` that is the same on any machine."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import stat
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import playhead_semconv as semconv
from playhead.boundary.native import posix
from playhead.boundary.scope import NULL_SCOPE, Call, FileHandler, inside
from playhead.boundary.system import descriptors, paths
from playhead.recorder.files import file_rules
from playhead.recorder.files.file_contents import MAX_FILE_BYTES

_PYTHON = re.compile(r"python[\d.]*t?")
_IGNORES_ENVIRONMENT = re.compile(r"-[a-zA-Z]*[IES][a-zA-Z]*")
_SHELLS = frozenset({"sh", "bash", "dash", "zsh"})
_SHELL_SYNTAX = re.compile(r"[;&|<>()`$\n]")
_SHELL_WORD = re.compile(r"[^\s;&|<>()'\"=]+")
# Variables that describe the machine, or the library that sets them, are not part of the input.
_MACHINE_VARIABLE = re.compile(
    r".*(PATH|VERSION|PWD|DIR|HOME)|(PLAYHEAD|PYTEST|LC|OTEL)_.*|TRACE.*"
)
_MAX_FILE_NAMES = 1000


@dataclass(frozen=True)
class ChildCommand:
    args: list[str]
    """The program and its arguments. For a shell command: `/bin/sh`, `-c` and the command line."""
    cwd: str | None
    env: Mapping[str, str] | None

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> ChildCommand:
        """Build the command from the arguments of `Popen._execute_child`."""
        args, cwd, env = given["args"], given["cwd"], given["env"]
        is_one = isinstance(args, str | bytes | os.PathLike)
        words = [os.fsdecode(each) for each in ([args] if is_one else args)]
        words = ["/bin/sh", "-c", *words] if given["shell"] else words
        words[0] = os.fsdecode(given["executable"] or words[0])
        env = env if env is None else {os.fsdecode(k): os.fsdecode(v) for k, v in env.items()}
        return cls(words, None if cwd is None else os.fsdecode(cwd), env)

    @property
    def words(self) -> list[str]:
        """The arguments. For `sh -c` with one simple command, the words of that command instead."""
        args = self.args
        if len(args) == 3 and os.path.basename(args[0]) in _SHELLS and args[1] == "-c":
            try:
                return args if _SHELL_SYNTAX.search(args[2]) else shlex.split(args[2]) or args
            except ValueError:
                pass
        return args

    def is_python(self) -> bool:
        """Return whether this runs Python without `-I`, `-E` or `-S`, so can load Playhead."""
        program, *rest = self.words
        if not _PYTHON.fullmatch(os.path.basename(program)):
            return self._has_a_python_shebang(program)
        flags = (word for word in rest[:4] if word.startswith("-"))
        return not any(map(_IGNORES_ENVIRONMENT.fullmatch, flags))

    def _has_a_python_shebang(self, program: str) -> bool:
        try:
            with inside(NULL_SCOPE):
                relative = os.path.join(self.cwd or "", program)
                found = relative if "/" in program else shutil.which(program)
                if found is None or descriptors.is_open(os.stat(found)):
                    return False
                with open(found, "rb") as file:
                    return re.match(rb"#!\S*(env )?python[\d.]*\s*\n", file.read(256)) is not None
        except OSError:
            return False

    def call(self, files: FileHandler | None, stdin: int) -> Call:
        """Describe the command. `stdin` is the descriptor that the child will read, or -1."""
        portable = _PortablePaths(files)
        given: dict[str, Any] = {"args": [_program(self.args[0]), *self.args[1:]]}
        if self.cwd is not None and (folder := portable(paths.absolute(self.cwd))) != ".":
            given["cwd"] = folder
        given["args"] = list(map(portable, given["args"]))
        named = {portable(name): portable(text) for name, text in self._files(files, stdin)}
        return Call(
            "process",
            os.path.basename(_program(self.words[0])) or "program",
            given,
            "process",
            {semconv.PROCESS_PYTHON: True} if self.is_python() else {},
            context={"env": self._own_variables(), "files": named},
        )

    def _own_variables(self) -> dict[str, str]:
        return {
            name: value
            for name, value in (self.env or {}).items()
            if os.environ.get(name) != value and not _MACHINE_VARIABLE.fullmatch(name)
        }

    def _files(self, files: FileHandler | None, stdin: int) -> Iterator[tuple[str, str]]:
        """Yield `(name, text)` for a file on stdin, and for argument files that this run wrote."""
        is_a_file = stdin > 2 and stat.S_ISREG(os.fstat(stdin).st_mode)
        if is_a_file and not file_rules.withheld(descriptors.path_of(stdin)):
            yield from _text("<stdin>", stdin, os.fstat(stdin).st_size)
        words = (word for each in self.args for word in (each, *_SHELL_WORD.findall(each)))
        names = [each for each in dict.fromkeys(words) if 0 < len(each) < 1000]
        for name in names[:_MAX_FILE_NAMES]:
            path = paths.absolute(os.path.join(self.cwd or "", name))
            if files is None or not files.is_written(path) or file_rules.withheld(path):
                continue
            try:
                status = posix.stat(location := files.scratch_copy_of(path) or path)
                if stat.S_ISREG(status.st_mode):
                    yield from _content(name, location, status)
            except OSError:
                continue


def _content(name: str, location: str, status: os.stat_result) -> Iterator[tuple[str, str]]:
    # Closing a new descriptor would release the program's locks on the file, so reuse an open one.
    for descriptor, each in descriptors.all_open():
        if os.path.samestat(each, status):
            yield from _text(name, descriptor, status.st_size)
            return
    descriptor = posix.open(location, os.O_RDONLY)
    try:
        yield from _text(name, descriptor, status.st_size)
    finally:
        posix.close(descriptor)


def _text(name: str, descriptor: int, size: int) -> Iterator[tuple[str, str]]:
    content = posix.pread(descriptor, min(size, MAX_FILE_BYTES), 0)
    if size > MAX_FILE_BYTES or b"\0" in content:
        yield name, f"{size} bytes"
    else:
        yield name, content.decode(errors="replace")


def _program(path: str) -> str:
    """Return a program's name without its install folder or Python version, which vary."""
    name = os.path.basename(path)
    if _PYTHON.fullmatch(name):
        return "python"
    return name if path.startswith("/") and file_rules.is_ignored(path, os.getcwd()) else path


class _PortablePaths:
    """Replaces machine-specific paths in a text, such as the home folder, with fixed names."""

    def __init__(self, files: FileHandler | None) -> None:
        scratch = files.scratch_copy_of("") if files else None
        folders = {os.getcwd(): ".", sys.executable: "python", os.path.expanduser("~"): "~"}
        folders = {paths.temporary_folder(): "/tmp", **folders}
        self._scratch, self._folders = scratch, {k: v for k, v in folders.items() if len(k) > 1}
        longest_first = sorted(map(re.escape, self._folders), key=len, reverse=True)
        self._pattern = re.compile(rf"(?<![\w./-])(?:{'|'.join(longest_first)})(?![\w.-])")

    def __call__(self, text: str) -> str:
        text = text.replace(self._scratch, "") if self._scratch else text
        return self._pattern.sub(lambda found: self._folders[found[0]], text)
