"""Decides from the name of a key, header or variable whether its value is a secret."""

from enum import Enum, auto
from functools import lru_cache

from playhead_exporter.redact.patterns import Pattern


class Secrecy(Enum):
    """How strongly a name suggests a secret, and so which of its values are removed."""

    PASSWORD = auto()  # any value, even a number
    ALWAYS = auto()  # any text
    PARAMETER = auto()  # any text, but removed elsewhere only if it looks random
    WORD = auto()  # any text but a sentence
    LIKELY = auto()  # text that does not read as a word: "token" has other meanings
    OPAQUE = auto()  # long and random text only
    PIN = auto()
    CARD_CODE = auto()  # three or four digits
    AUTHORIZATION = auto()  # what follows the scheme
    COOKIE = auto()  # the value of each pair
    SET_COOKIE = auto()  # the value of the first pair


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_WORD = Pattern(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_LONGEST_NAME = 100

# API_KEY_PROD and password_confirmation hold what API_KEY and password do.
_QUALIFIERS = _set(
    "value string str text plain plaintext raw b base hex confirm confirmation old new "
    "prod production dev staging test live v"
)
_QUESTIONS = _set("is has use uses show needs require requires num max min total count")
_SECRET_KEYS = _set(
    "api secret access private signing encryption master account subscription auth admin "
    "functions shared"
)
_PLAIN_KEYS = _set(
    "public publishable cache idempotency partition sort primary foreign object s row hash range "
    "routing gpg project issue storage file"
)
_SECRET_TOKENS = _set(
    "access refresh id auth oauth api bearer session security private secret bot personal "
    "github gh gitlab slack hf npm vault"
)
# Cursors, idempotency tokens and a tokenizer's vocabulary.
_PLAIN_TOKENS = _set(
    "page next prev previous continuation continue pagination paging cursor sync resume skip "
    "delta scroll start starting end forward backward marker idempotency request change "
    "cancellation eos bos pad unk sep cls mask stop special first last per input output"
)
_PASS_OWNERS = _set("db database smtp mail email ftp user admin root redis mysql pg proxy auth")
_LAST_WORDS = {
    "passcode": Secrecy.PASSWORD,
    "pwd": Secrecy.WORD,
    "pin": Secrecy.PIN,
    "authorization": Secrecy.AUTHORIZATION,
    "auth": Secrecy.LIKELY,
    "bearer": Secrecy.LIKELY,
    "credential": Secrecy.LIKELY,
    "jwt": Secrecy.LIKELY,
}
_CARD_CODE = Pattern(
    r"(?i)(?:cv[vcn]2?(?:[_ -]?(?:code|number))?|(?:security|card)[_ -]?code"
    r"|card[_ -]?verification[_ -]?(?:code|value))\Z"
)
_MORE_SECRETS = Pattern(
    r"(?i)(?:client[_-]?key[_-]?data|dockerconfigjson|sshpass|requirepass|_auth_user_hash)\Z"
)
_QUERY_NAMES = _set("key sig signature x-amz-signature x-goog-signature")
_OPAQUE_QUERY_NAMES = _set("code jsessionid phpsessid")


def secrecy_of(name: str) -> Secrecy | None:
    """Classify the name of a key, argument, header or variable. None if it suggests no secret."""
    return _secrecy_of(name[-_LONGEST_NAME:])


def secrecy_since_second_edition(name: str) -> Secrecy | None:
    """Like `secrecy_of`, but also recognise the names added in `Edition.SECOND`, such as `cvv`."""
    return _secrecy_since_second_edition(name[-_LONGEST_NAME:])


@lru_cache(maxsize=4096)
def _secrecy_since_second_edition(name: str) -> Secrecy | None:
    if _CARD_CODE.re.search(name):
        return Secrecy.CARD_CODE
    return Secrecy.ALWAYS if _MORE_SECRETS.re.search(name) else _secrecy_of(name)


def secrecy_in_query(name: str, *, certain: bool) -> Secrecy | None:
    """Classify a query parameter's name. `certain` is False if the text only resembles a URL."""
    lower = name.lower()
    if lower in _QUERY_NAMES:
        return Secrecy.PARAMETER if certain else Secrecy.OPAQUE
    if lower in _OPAQUE_QUERY_NAMES:
        return Secrecy.OPAQUE
    return Secrecy.ALWAYS if certain and lower == "token" else secrecy_of(name)


@lru_cache(maxsize=512)
def secrecy_in_header(name: str) -> Secrecy | None:
    """Classify a header's name. Headers hold no prose, so an ambiguous name counts as secret."""
    secrecy = secrecy_of(name)
    if secrecy is None and name.lower().endswith("-key"):
        return secrecy_of(name.upper().replace("-", "_"))
    if secrecy is Secrecy.LIKELY and not name.lower().endswith(("credentials", "tokens")):
        return Secrecy.ALWAYS
    return secrecy


@lru_cache(maxsize=4096)
def _secrecy_of(name: str) -> Secrecy | None:
    if "REDACTED" in name or name.count(" ") > 3 or name in ("PWD", "OLDPWD"):
        return None
    words = [word.lower() for word in _WORD.re.findall(name)]
    while words and words[-1] in _QUALIFIERS:
        words.pop()
    if not words or words[0] in _QUESTIONS:
        return None
    last = words[-1].removesuffix("s") if words[-1] != "pass" else "pass"
    before = words[-2] if len(words) > 1 else ""
    if last.endswith(("password", "passwd", "passphrase")):
        return Secrecy.PASSWORD
    if last.endswith("secret"):
        return Secrecy.ALWAYS
    if last.endswith("key"):
        return _of_key(last.removesuffix("key") or before, name)
    if last.endswith("token"):
        return _of_token(last.removesuffix("token") or before, words)
    if last == "cookie":
        return Secrecy.SET_COOKIE if before == "set" else Secrecy.COOKIE
    if last == "pass":
        return Secrecy.PASSWORD if before in _PASS_OWNERS else None if before else Secrecy.LIKELY
    return None if words[-1] == "pins" else _LAST_WORDS.get(last)


def _of_key(kind: str, name: str) -> Secrecy | None:
    if kind in _SECRET_KEYS or kind.endswith("api"):
        return Secrecy.ALWAYS
    is_variable = name.isupper() and "_KEY" in name
    return Secrecy.OPAQUE if is_variable and kind not in _PLAIN_KEYS else None


def _of_token(kind: str, words: list[str]) -> Secrecy | None:
    if kind in _SECRET_TOKENS:
        return Secrecy.LIKELY if words[-1].endswith("s") else Secrecy.ALWAYS
    if words[-1].endswith("s") or kind in _PLAIN_TOKENS or words[0] == "next":
        return None
    return Secrecy.LIKELY
