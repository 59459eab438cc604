"""Finds passwords in the arguments of known command-line tools, which `_TABLE` lists."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from playhead_exporter.redact.patterns import Pattern
from playhead_exporter.redact.secrets.values import is_placeholder

# The forms of an option's value. The group is the password.
_WHOLE = Pattern(r"(?s)(.+)")
_AFTER_COLON = Pattern(r"(?s)[^:]*:(?!//)(.+)")
_AFTER_PERCENT = Pattern(r"(?s)[^%]*%(.+)")
_USER_OR_KEY = Pattern(r"(?s)(?:[^:]*:(?!//)(?=.)|(?=[\w-]{16,}:\Z))(.+?):?")
_OPENSSL_SOURCE = Pattern(r"(?s)pass:(.+)")
_NO_PORT = Pattern(r"(?s)(?![\d.]+:[\d:]+\Z)(.+)")

_LONG = r"--(?!no-|ask-|with-|skip-|prompt-)(?:[a-z]+-){0,3}(?:password|passwd|passphrase|pass|pw)"
_EXPANSION = Pattern(r"\$(?:[A-Z_][A-Z\d_]*|[a-z_]+|\d|\{.*\}|\(.*\))|`.*`|-")


@dataclass(frozen=True)
class Option:
    """A command-line option that takes a password."""

    flag: Pattern
    value: Pattern = _WHOLE
    may_be_apart: bool = True
    """Whether the value may be the next argument. In `mysql -p shop`, `shop` is no password."""


def _option(flags: str, value: Pattern = _WHOLE, *, may_be_apart: bool = True) -> Option:
    """Return an option whose value follows after `=`, or as the next word."""
    return Option(Pattern(rf"(?:{flags})(?:=|\Z)"), value, may_be_apart)


def _short(flags: str, value: Pattern = _WHOLE, *, may_be_apart: bool = True) -> Option:
    """Return an option whose value may be attached, as in `-psecret`, or be the next word."""
    return Option(Pattern(rf"(?:{flags})=?"), value, may_be_apart)


@dataclass(frozen=True)
class CliTool:
    """The ways in which one command-line tool is given a password."""

    options: Sequence[Option] = ()
    needs: Pattern | None = None
    """If set, the tool takes a password only if an argument matches, such as `login`."""
    last: int = 0
    """With at least this many positional arguments, the last is a password. 0 means never."""
    reads: Pattern | None = None
    """If an argument matches, a password is read from standard input. `_ALWAYS` needs none."""
    line: Pattern = _WHOLE
    """The pattern of a line of standard input. Its first group is the password."""
    until: Pattern | None = None
    """An argument that matches ends the tool's own arguments, as `ssh` does after `sshpass`."""

    @property
    def reads_all(self) -> bool:
        """Whether each line of its input has a password, and not only the first."""
        return self.reads is _ALWAYS


_P = _short("-p", _NO_PORT)
_PASSWORD = _option(_LONG)
_LOGIN = Pattern("login")
_STDIN = Pattern(r"--(?:password|passphrase)-stdin|--stdin|--with-token")
_ALWAYS = Pattern("")
_CREDENTIALS = _option("--(?:src-|dest-)?creds", _AFTER_COLON)

_TABLE = {
    "mysql mariadb mysqldump mysqlimport mysqlshow mysqlcheck mysqlpump mysqlbinlog mysqlslap "
    "mysqlsh mysql_upgrade mariadb-dump mariadb-import mariadb-check mariadb-show mariabackup "
    "xtrabackup": CliTool(
        [_short("-p", _NO_PORT, may_be_apart=False), _option(_LONG, may_be_apart=False)]
    ),
    "mysqladmin mariadb-admin": CliTool(
        [_short("-p", may_be_apart=False), _option(_LONG, may_be_apart=False), _option("password")]
    ),
    "mongo mongosh mongodump mongorestore mongoexport mongoimport mongostat mongotop mongofiles "
    "cqlsh cypher-shell mycli mydumper myloader rabbitmqadmin evil-winrm": CliTool(
        [_option("-password"), _P, _PASSWORD]
    ),
    "influx arangosh clickhouse clickhouse-client svn ansible-vault wget wget2 aria2c nats "
    "kubectl": CliTool([_option("-password"), _PASSWORD]),
    "redis-cli valkey-cli keydb-cli redis-benchmark": CliTool(
        [_option("-a|requirepass"), _PASSWORD]
    ),
    "redis-server valkey-server": CliTool([_option("--requirepass|--masterauth")]),
    "sqlcmd bcp osql isql tsql mssql-cli mosquitto_pub mosquitto_sub ipmitool": CliTool(
        [_short("-P"), _short("-Z"), _PASSWORD]
    ),
    "curl": CliTool(
        [
            _short("-[sSLkvfiIgGN]*[uU]", _USER_OR_KEY),
            _option("--user|--proxy-user", _USER_OR_KEY),
            _option("-E|--cert|--proxy-cert", _AFTER_COLON),
            _option("--oauth2-bearer|--tlspassword"),
            _PASSWORD,
        ]
    ),
    "http https xh": CliTool([_option("-a|--auth", _AFTER_COLON)]),
    "ab": CliTool([_option("-A|-P", _AFTER_COLON)]),
    "etcdctl": CliTool([_option("--user", _AFTER_COLON), _PASSWORD]),
    "lftp": CliTool([_option("-u", Pattern(r"(?s)[^,]*,(.+)")), _PASSWORD]),
    "sshpass": CliTool([_short("-p")], until=Pattern(r"(?:.*/)?(?:ssh.*|scp|sftp|rsync|git|sudo)")),
    "plink pscp psftp putty": CliTool([_option("-pw")]),
    "docker podman buildah nerdctl oras crane regctl oc cf fly argocd": CliTool(
        [_P, _PASSWORD], needs=_LOGIN, reads=_STDIN, until=Pattern("run|create")
    ),
    "helm skopeo": CliTool([_P, _PASSWORD, _CREDENTIALS], reads=_STDIN),
    "az": CliTool([_P, _PASSWORD], needs=_LOGIN),
    "aws gcloud npm": CliTool([_PASSWORD]),
    "gh": CliTool(needs=_LOGIN, reads=_STDIN),
    "twine": CliTool([_P, _PASSWORD]),
    "smbclient smbget smbmap smbcacls rpcclient net": CliTool(
        [_short("-U", _AFTER_PERCENT), _option("--user", _AFTER_PERCENT), _PASSWORD]
    ),
    "xfreerdp": CliTool([_short("/p:")]),
    "ldapsearch ldapadd ldapmodify ldapdelete ldapwhoami ldapcompare ldapmodrdn": CliTool(
        [_short("-[xLZv]*w")]
    ),
    "ldappasswd slappasswd": CliTool([_short("-[xZv]*w|-s|-a")]),
    "openssl": CliTool([_option(r"-[a-z_]*pass[a-z]*", _OPENSSL_SOURCE), _option("-k")]),
    "keytool jarsigner": CliTool([_option("-(?:src|dest)?(?:store|key)pass|-new")]),
    "ssh-keygen": CliTool([_option("-N|-P")]),
    "zip unzip": CliTool([_short("-[rqoej]*P"), _PASSWORD]),
    "7z 7za 7zr 7zz rar unrar": CliTool([_short("-h?p", may_be_apart=False)]),
    "gpg gpg2": CliTool([_PASSWORD], reads=Pattern("--passphrase-fd(?:=0)?")),
    "htpasswd": CliTool(needs=Pattern("-[A-Za-z]*b[A-Za-z]*"), last=2),
    "mosquitto_passwd": CliTool(needs=Pattern("-b"), last=3),
    "rabbitmqctl": CliTool(needs=Pattern("add_user|change_password|authenticate_user"), last=3),
    "useradd usermod": CliTool([_short("-p"), _PASSWORD]),
    "sudo": CliTool(reads=Pattern("-[A-Za-z]*S[A-Za-z]*|--stdin"), until=Pattern("[a-z/].*")),
    "chpasswd": CliTool(reads=_ALWAYS, line=_AFTER_COLON),
    "passwd smbpasswd": CliTool(reads=_ALWAYS),
}
TOOLS = {name: tool for names, tool in _TABLE.items() for name in names.split()}

# Room for `sudo -u ann docker exec -e A=1 -it db` and the like. A long list is not read further.
_LONGEST_PREFIX = 24
_LONGEST_PATH = 200
NAMING_OPTIONS = ("-name", "-iname", "--name", "-user", "-group", "-C")
"""Options whose value is a name and not a program to run, as in `find -name mysql -print`."""


def program_name(word: str) -> str:
    """Return `mysql` for `/usr/bin/mysql` or `mysql.exe`, but "" for `/var/lib/mysql`."""
    folder, _, name = word.replace("\\", "/").rpartition("/")
    if name.endswith(".exe") or not folder or folder.endswith(("bin", ".")):
        return name.removesuffix(".exe")
    return ""


def passwords_in(tool: CliTool, arguments: Sequence[str]) -> Iterator[tuple[int, int, int]]:
    """Yield (index of the argument, start, end) for each password in a tool's arguments."""
    arguments = _own_arguments(tool, arguments)
    plain = []
    waiting: Option | None = None
    for number, argument in enumerate(arguments):
        if waiting and not _is_flag(argument):
            yield from ((number, *span) for span in password_in(waiting.value, argument))
            waiting = None
            continue
        waiting = None
        for option in tool.options:
            if flag := option.flag.re.match(argument):
                if flag.end() == len(argument) and option.may_be_apart and argument[-1] != "=":
                    waiting = option
                spans = password_in(option.value, argument, flag.end())
                yield from ((number, *span) for span in spans)
                break
        if not argument.startswith("-"):
            plain.append(number)
    if 0 < tool.last <= len(plain):
        yield from ((plain[-1], *span) for span in password_in(_WHOLE, arguments[plain[-1]]))


def password_in(form: Pattern, text: str, start: int = 0) -> Iterator[tuple[int, int]]:
    """Yield (start, end) of the password that `form` captures in `text`, unless a placeholder."""
    found = form.re.fullmatch(text, start)
    if found and not is_placeholder(found[1]) and not _EXPANSION.re.fullmatch(found[1]):
        yield found.span(1)


def reads_a_password(tool: CliTool, arguments: Sequence[str]) -> bool:
    """Whether the command reads a password from its standard input."""
    if tool.reads is None:
        return False
    return any(map(tool.reads.re.fullmatch, ["", *_own_arguments(tool, arguments)]))


def _own_arguments(tool: CliTool, arguments: Sequence[str]) -> Sequence[str]:
    """Return the arguments that the tool itself reads, or none if `tool.needs` is not met."""
    if tool.until:
        ends = (n for n, each in enumerate(arguments) if tool.until.re.fullmatch(each))
        # A password, or a user's name, may look like a program.
        ends = (n for n in ends if n == 0 or arguments[n - 1] not in ("-p", "-u"))
        arguments = arguments[: next(ends, None)]
    if tool.needs and not any(map(tool.needs.re.fullmatch, arguments)):
        return ()
    return arguments


def _is_flag(argument: str) -> bool:
    """Whether an argument is an option (`--name`, `-a`, `-ab`). `-abc` may be a password."""
    return argument.startswith("--") or (argument.startswith("-") and len(argument) <= 3)


def find_in_argv(argv: Sequence[object]) -> Iterator[tuple[int, int, int]]:
    """Yield (index of the argument, start, end) for each password."""
    for tool, first, arguments in _tools(argv):
        for number, start, end in passwords_in(tool, arguments):
            yield first + number, start, end


def find_in_input(argv: Sequence[object], text: str) -> Iterator[tuple[int, int]]:
    """Yield the span of each password in `text`, the standard input of the command `argv`."""
    for tool, _, arguments in _tools(argv):
        if reads_a_password(tool, arguments):
            position = 0
            for line in text.splitlines(keepends=True)[: None if tool.reads_all else 1]:
                for start, end in password_in(tool.line, line.rstrip("\r\n")):
                    yield position + start, position + end
                position += len(line)


def _tools(argv: Sequence[object]) -> Iterator[tuple[CliTool, int, list[str]]]:
    """Yield each known tool in `argv`, with the index of its first argument and its arguments."""
    for position, word in enumerate(argv[:_LONGEST_PREFIX]):
        if type(word) is not str or len(word) > _LONGEST_PATH:
            continue
        tool = TOOLS.get(word) or TOOLS.get(program_name(word))
        if tool and not (position and argv[position - 1] in NAMING_OPTIONS):
            rest = [each if isinstance(each, str) else "" for each in argv[position + 1 :]]
            yield tool, position + 1, rest
