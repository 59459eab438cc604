"""Finds the passwords of known command-line tools in a list of arguments."""

from collections.abc import Iterator, Sequence

from playhead_exporter.redact.secrets.clients import (
    CLIENTS,
    Client,
    password_in,
    passwords_in,
    program_name,
    reads_a_password,
)

# Room for `sudo -u ann docker exec -e A=1 -it db` and the like. A long list is not read further.
_LONGEST_PREFIX = 24
_LONGEST_PATH = 200
NAMING_OPTIONS = ("-name", "-iname", "--name", "-user", "-group", "-C")
"""The word after one of these is not a program, as in `find -name mysql -print`."""


def find_in_argv(argv: Sequence[object]) -> Iterator[tuple[int, int, int]]:
    """Yield (index of the argument, start, end) for each password."""
    for client, first, arguments in _clients(argv):
        for number, start, end in passwords_in(client, arguments):
            yield first + number, start, end


def find_in_input(argv: Sequence[object], text: str) -> Iterator[tuple[int, int]]:
    """Yield the span of each password in `text`, the standard input of the command `argv`."""
    for client, _, arguments in _clients(argv):
        if reads_a_password(client, arguments):
            position = 0
            for line in text.splitlines(keepends=True)[: None if client.reads_all else 1]:
                for start, end in password_in(client.line, line.rstrip("\r\n")):
                    yield position + start, position + end
                position += len(line)


def _clients(argv: Sequence[object]) -> Iterator[tuple[Client, int, list[str]]]:
    """Yield each known tool in `argv`, with the index of its first argument and its arguments."""
    for position, word in enumerate(argv[:_LONGEST_PREFIX]):
        if type(word) is not str or len(word) > _LONGEST_PATH:
            continue
        client = CLIENTS.get(word) or CLIENTS.get(program_name(word))
        if client and not (position and argv[position - 1] in NAMING_OPTIONS):
            rest = [each if isinstance(each, str) else "" for each in argv[position + 1 :]]
            yield client, position + 1, rest
