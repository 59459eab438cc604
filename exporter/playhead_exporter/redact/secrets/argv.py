"""Finds the passwords of known command-line tools in a list of arguments."""

from collections.abc import Iterator, Sequence

from playhead_exporter.redact.secrets import clients
from playhead_exporter.redact.secrets.clients import TOOLS, CliTool

# Room for `sudo -u ann docker exec -e A=1 -it db` and the like. A long list is not read further.
_LONGEST_PREFIX = 24
_LONGEST_PATH = 200
NAMING_OPTIONS = ("-name", "-iname", "--name", "-user", "-group", "-C")
"""The word after one of these is not a program, as in `find -name mysql -print`."""


def find_in_argv(argv: Sequence[object]) -> Iterator[tuple[int, int, int]]:
    """Yield (index of the argument, start, end) for each password."""
    for tool, first, arguments in _tools(argv):
        for number, start, end in clients.passwords_in(tool, arguments):
            yield first + number, start, end


def find_in_input(argv: Sequence[object], text: str) -> Iterator[tuple[int, int]]:
    """Yield the span of each password in `text`, the standard input of the command `argv`."""
    for tool, _, arguments in _tools(argv):
        if clients.reads_a_password(tool, arguments):
            position = 0
            for line in text.splitlines(keepends=True)[: None if tool.reads_all else 1]:
                for start, end in clients.password_in(tool.line, line.rstrip("\r\n")):
                    yield position + start, position + end
                position += len(line)


def _tools(argv: Sequence[object]) -> Iterator[tuple[CliTool, int, list[str]]]:
    """Yield each known tool in `argv`, with the index of its first argument and its arguments."""
    for position, word in enumerate(argv[:_LONGEST_PREFIX]):
        if type(word) is not str or len(word) > _LONGEST_PATH:
            continue
        tool = TOOLS.get(word) or TOOLS.get(clients.program_name(word))
        if tool and not (position and argv[position - 1] in NAMING_OPTIONS):
            rest = [each if isinstance(each, str) else "" for each in argv[position + 1 :]]
            yield tool, position + 1, rest
