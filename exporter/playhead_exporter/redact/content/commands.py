"""Redacts command lines that are lists of arguments."""

from playhead_exporter.redact.content.http import redact_url
from playhead_exporter.redact.content.scanner import Scanner
from playhead_exporter.redact.patterns import Pattern
from playhead_exporter.redact.secrets.names import Secrecy, secrecy_of

_ASSIGNMENT = Pattern(r"(?s)([\w.-]+)=(.*)")
_FLAG = Pattern(r"--?[A-Za-z][\w.-]*")
_USER_FLAGS = ("-u", "--user", "--proxy-user")
# These options take no value. The next word must survive, since a stored command is run again.
_SWITCH_PREFIXES = ("--no-", "--ask-", "--with-", "--skip-", "--prompt-")


def redact_command(scanner: Scanner, argv: list[str]) -> list[str]:
    words = scanner.credentials.in_argv(argv)
    result = [
        _argument(argument, previous, scanner)
        for previous, argument in zip(["", *words], words, strict=False)
    ]
    return argv if result == argv else result


def _argument(argument: str, previous: str, scanner: Scanner) -> str:
    under_name = scanner.credentials.under_name
    takes_value = _FLAG.re.fullmatch(previous) and not previous.startswith(_SWITCH_PREFIXES)
    if takes_value and not argument.startswith("--") and (secrecy := _secrecy(previous)):
        argument = under_name(argument, secrecy)
    elif previous in _USER_FLAGS and ":" in argument and "://" not in argument:
        user, _, password = argument.partition(":")
        if not password.isdigit():  # docker run -u 1000:1000
            argument = f"{user}:{under_name(password, Secrecy.PASSWORD)}"
    elif (pair := _ASSIGNMENT.re.fullmatch(argument)) and (secrecy := _secrecy(pair[1])):
        argument = f"{pair[1]}={under_name(pair[2], secrecy)}"
    if takes_value and not argument.startswith("--"):
        argument = scanner.under(previous.lstrip("-"), argument)
    if pair := _ASSIGNMENT.re.fullmatch(argument):
        argument = f"{pair[1]}={scanner.under(pair[1].lstrip('-'), pair[2])}"
    if argument.startswith(("http://", "https://")):
        return redact_url(scanner, argument)
    return scanner.text(argument)


def _secrecy(name: str) -> Secrecy | None:
    bare = name.lstrip("-").lower()
    if bare == "key":
        return Secrecy.OPAQUE
    return Secrecy.ALWAYS if bare == "token" else secrecy_of(name)
