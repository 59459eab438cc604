"""Finds passwords by their surrounding syntax: SQL, connection strings and credential files.

A new syntax is a line in the table. Patterns read the text in lower case. Quotation marks and line
breaks may be escaped, as they are in JSON that is cut short and in a repr.
"""

from collections.abc import Iterator
from typing import NamedTuple

from playhead_exporter.redact.patterns import Pattern
from playhead_exporter.redact.secrets.values import COMMON_WORDS, is_placeholder


class _Syntax(NamedTuple):
    cue: str
    """A substring that is looked for first, which is far cheaper than the pattern."""
    pattern: Pattern
    """The pattern, whose last matching group is the secret."""
    before: Pattern | None
    """A pattern that must be found shortly before the match, if any."""


def _syntax(cue: str, rest: str, before: str = "") -> _Syntax:
    """Build a syntax whose pattern starts with the literal `cue`, so the engine can skip to it."""
    return _Syntax(cue, Pattern(cue + rest), Pattern(before) if before else None)


_SPACE = r"(?:\s|\\+[nrt]){1,40}+"
_ANY_SPACE = r"(?:\s|\\+[nrt]){0,40}+"
_MARK = r"\\{0,7}[\"']"
_LINE_START = r"(?:\A|\n|\\n)[ \t]*(?:\d+\t[ \t]*)?"
_LINE_END = r"(?=[ \t]+[#;]|[ \t]*(?:[\r\n]|\\+[rn]|\Z))"
_WORD = r"((?:[^\s\"'\\]|\\[^nrt\"'\\\s]){1,1000}+)"
# In SQL a quotation mark is doubled. One that is followed by a space closes some other string.
_STRING = (
    r"[en]?(?:'(?![\s,)])((?:[^'\\\n]|''|\\.){1,200}+)'|\"(?![\s,)])([^\"\\\n]{1,200}+)\""
    r"|\\{1,7}[\"'](?![\s,)])([^\"'\\\n]{1,200}+)\\{1,7}[\"']|\$\$([^$\n]{1,200}+)\$\$)"
)
_VALUE = rf"(?:{_STRING}|{_WORD})"
_ARGUMENT = rf"(?:{_STRING}|([^\s\"'`\\;&|<>]{{1,1000}}+))"
_ACCOUNT = r"\b(?:create|alter|grant)\b"
_KEY = rf"{_LINE_START}(?:- )?[\w.-]*\Z"
_IN_TAG = r"<[\w:.-]*\Z"
_TAG_TEXT = rf">{_ANY_SPACE}(?:<!\[cdata\[(.{{1,200}}?)\]\]>|([^<>\s]{{1,200}}?)){_ANY_SPACE}</"
_HASH = r"([a-z0-9./+=$,]{13,200}+)"


def _named(name: str) -> list[_Syntax]:
    """Return the XML and YAML syntaxes that assign a value to a key that ends in `name`."""
    label = rf"\b(?:name|key)={_MARK}[\w.:/-]*\Z"
    return [
        # <password encrypted="false">x</password>, <entry key="password">x</entry>
        _syntax(name, rf"(?: [^<>\n]{{1,100}}+)?{_TAG_TEXT}", _IN_TAG),
        _syntax(name, rf"{_MARK}{_TAG_TEXT}(?:entry|prop|param|string|setting|add|value)", label),
        # <add key="DbPassword" value="x"/>
        _syntax(name, rf"{_MARK}{_SPACE}value={_STRING}", label),
        # <name>db.password</name><value>x</value>
        _syntax(name, rf"</(?:name|key)>{_ANY_SPACE}<(?:value|string){_TAG_TEXT}"),
        # A variable of a Kubernetes container: `name: DB_PASSWORD`, then `value: x`.
        _syntax(name, rf"(?:{_MARK})?{_SPACE}value: +{_VALUE}", r"name: +[\w\"'\\.-]*\Z"),
        # A block of YAML.
        _syntax(name, rf": +([|>][+-]?(?:\r?\n|\\+n) +[^\s\\]{{1,1000}}+){_LINE_END}", _KEY),
    ]


_SYNTAXES = (
    # SQL.
    _syntax("password", rf"{_SPACE}{_STRING}", rf"{_ACCOUNT}|\b(?:with|set|login|options)\b"),
    _syntax("password", rf" ?\( ?{_STRING}", r"(?:= ?|\bselect )(?:old_)?\Z"),
    _syntax("password", rf" ?= ?(?=[en]\\*'){_STRING}"),
    _syntax("password", rf"{_SPACE}for [^=;\n]{{1,100}}+= ?{_STRING}", r"\bset\s+\Z"),
    _syntax(
        "identified",
        rf"{_SPACE}(?:(?:with|via) [\w'\\]{{1,40}}+{_SPACE})?(?:by|as|using){_SPACE}"
        rf"(?:password ?\(?|values )?{_STRING}",
        rf"{_ACCOUNT}|(?:\A|\n|[\"'])\s*\Z",
    ),
    _syntax(
        "identified",
        rf"{_SPACE}by{_SPACE}(?!password\b|random\b|values\b)([\w#$!@%^*+-]{{1,200}}+)(?!['\"]\w)",
        r"\b(?:(?:create|alter) (?:user|role)\s+\S+|grant\b.*\bto \S+|connect to \S+)\s+\Z",
    ),
    _syntax("replace", rf" {_STRING}", r"identified .*by \S+ \Z")._replace(cue="identified"),
    _syntax("crypt", rf"\({_STRING}(?=, ?gen_salt)"),
    # Connection strings: Oracle's, Go's for MySQL, and ODBC's.
    _syntax("sqlplus", rf"(?: -\w+){{0,4}} [\"']?\w{{1,40}}/(?:{_STRING}|([^\s@\"'\\]{{1,200}}+))"),
    _syntax("jdbc:oracle:", r"\w{1,10}:\w{1,40}/([^\s@\"']{1,200}+)@"),
    _Syntax("@tcp(", Pattern(r":(?<=\w:)(?!//)([^\s:\"']{1,100}?)@tcp\("), None),
    *(
        _syntax(name, r"=(?:\{(?!\w+\})((?:[^}\n]|\}\}){1,200}+)\}|([^;\"'\n{]{1,100}+);)", before)
        for name in ("password", "pwd")
        for before in [r"\b(?:server|source|host|uid|id|database|catalog)=[^;\n]*; ?\Z"]
    ),
    # Secrets that a command takes with no option before them.
    _syntax(
        "auth", rf" (?:[\w-]{{1,40}} (?=[^\s&|;>]))?{_ARGUMENT}", r"redis-cli [^\n;|&]*(?<= )\Z"
    ),
    _syntax("_authtoken", rf" {_ARGUMENT}", r"config set \S*\Z"),
    _syntax("secret_access_key", rf" {_ARGUMENT}", r"configure set \S*\Z"),
    # .netrc
    _syntax(
        "password",
        rf"{_SPACE}{_VALUE}",
        rf"(?:(?:\b|\\n)machine\s+\S+|default(?={_SPACE}login))"
        rf"(?:{_SPACE}(?:login|account|port)\s+\S+?){{0,3}}{_SPACE}\Z",
    ),
    # .pgpass
    _syntax(
        ":",
        r"(?:\d{4,5}|\*):(?:[a-z_][\w-]{0,62}+|\*):(?:[a-z_][\w.@-]{0,62}+|\*):"
        r"((?:[^\s:\\\"']|\\+:|\\\\| (?=\w)){1,200}+)(?=[ \t]*(?:[\r\n\"']|\\+[rn\"']|\Z))",
        r"(?:\A|[\s\"']|\\n)(?:\S*pgpass:)?(?:\d+:)?"  # As grep shows it.
        r"(?:[\w.-]+|\*)(?<!\.py)(?<!\.[jt]s)(?<!\.log)(?<!\.txt)(?<!\.go)\Z",
    ),
    # /etc/shadow and .htpasswd
    _Syntax(":$", Pattern(rf":(?=\$(?:[1567y]|2[abxy]?|apr1|gy|argon2i?d?)\$){_HASH}"), None),
    _Syntax("sha}", Pattern(rf"\{{s?sha\}}{_HASH}"), None),
    # Settings whose names do not say that they are secret.
    _syntax("-key-data", rf"(?:{_MARK})?: *{_VALUE}"),
    _syntax("dockerconfigjson", rf"(?:{_MARK})?: *(?:{_MARK})?([a-z0-9+/=]{{16,}}+)"),
    _syntax("requirepass", rf" +{_VALUE}{_LINE_END}"),
    _syntax("masterauth", rf" +{_VALUE}{_LINE_END}"),
    _syntax("sshpass=", _VALUE),
    _syntax("rediscli_auth=", _VALUE),
    _syntax("psk=", _VALUE, rf"{_LINE_START}\Z"),
    _syntax("presharedkey", rf" ?= ?{_WORD}", rf"{_LINE_START}\Z"),
    *(syntax for name in ("password", "secret") for syntax in _named(name)),
    # A line of YAML or INI whose value has punctuation, several words, or a comment after it.
    _syntax(
        "password",
        r" *[:=] *(?![\"'`$<{\[(|>&*!%\\]|\w+\[redacted)(?=[^\s#]*[&;,<>(){}\[\]\"'])"
        rf"((?:[^\s\\]){{4,200}}+)(?<![,;:(){{}}\[\]\"'`>]){_LINE_END}",
        _KEY,
    ),
    _syntax(
        "password", rf"(?:: +| = )([\w!@-]{{1,40}}+(?: [\w!@-]{{1,40}}+){{1,7}}+){_LINE_END}", _KEY
    ),
    _syntax("password", r": +(?!str\b|bytes\b|secretstr\b)([\w!@-]{4,100}+)(?= +#)", _KEY),
    # One plain word after ` = ` is a variable if the line is indented, as source code is.
    _syntax(
        "passw",
        rf"(?:or)?d += +(?!\w*(?:pass|pw|secret))([a-z]{{4,100}}+){_LINE_END}",
        r"(?:\A|\n|\\n)[\w.-]*\Z|(?:\A|\n)\[[\w .-]+\]\r?\n(?:.*\n)*[ \t]+[\w-]*\Z",
    ),
    # A card's security code.
    *(
        _syntax(
            name,
            r"2?(?:[ _]?(?:code|number))?(?:[ :=]{1,4}|\\*[\"']: ?\\*[\"']| is |=\\*[\"'])"
            r"(\d{3,4})(?![\w-]|\.\d)",
        )
        for name in ("cvv", "cvc")
    ),
)
# Each search for a cue reads the whole text. One search for a part that cues share spares several,
# and one for a single character takes next to no time.
_SHARED_PARTS = ("pass", "auth", "cv", "$", "@", "}", "=", "q", "j", "-key", "cr")


def _by_part_and_cue() -> dict[str, dict[str, list[_Syntax]]]:
    grouped: dict[str, dict[str, list[_Syntax]]] = {}
    for syntax in _SYNTAXES:
        part = next((each for each in _SHARED_PARTS if each in syntax.cue), "")
        grouped.setdefault(part, {}).setdefault(syntax.cue, []).append(syntax)
    return grouped


_GROUPED = _by_part_and_cue()
_LOOK_BACK = 160

SYNTAX_CUES = tuple({syntax.cue for syntax in _SYNTAXES})
"""Words that make the quick check, `is_clearly_clean`, pass a short text to the full search."""


def find_in_syntaxes(text: str, lower: str) -> Iterator[tuple[int, int]]:
    """Yield (start, end) of each password. `lower` is `text` lower-cased, equally long."""
    for part, by_cue in _GROUPED.items():
        if part in lower:
            for cue, syntaxes in by_cue.items():
                if cue in lower:
                    for syntax in syntaxes:
                        yield from _find(syntax, text, lower)


def _find(syntax: _Syntax, text: str, lower: str) -> Iterator[tuple[int, int]]:
    for match in syntax.pattern.re.finditer(lower):
        context = lower[max(0, match.start() - _LOOK_BACK) : match.start()]
        if syntax.before is None or syntax.before.re.search(context):
            start, end = match.span(match.lastindex or 0)
            if _may_be_secret(text, start, end):
                yield start, end


def _may_be_secret(text: str, start: int, end: int) -> bool:
    value = text[start:end]
    in_marker = value.startswith("[REDACTED:") or text.endswith("[REDACTED:", 0, start)
    if in_marker or is_placeholder(value):
        return False
    is_quoted = text[start - 1] in "\"'"
    return is_quoted or COMMON_WORDS.isdisjoint(value.lower().split())
