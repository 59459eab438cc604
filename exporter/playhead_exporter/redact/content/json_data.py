"""Redacts JSON data: every string, every key, and the values of keys that name a secret."""

from base64 import b64decode, b64encode
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from playhead_exporter.redact.markers import CREDENTIAL
from playhead_exporter.redact.patterns import Pattern
from playhead_exporter.redact.secrets.cache import CleanStrings
from playhead_exporter.redact.secrets.detector import SecretDetector
from playhead_exporter.redact.secrets.names import Secrecy

# Keys of the SDK's value codec, for a type's name and for binary data. Neither is streamed text.
VERBATIM_KEYS = frozenset({"$type", "base64"})
# In a JSON schema these list names, so ["password", "user"] is not a name and its value.
_NAME_LISTS = frozenset({"required", "enum", "propertyOrdering", "property_ordering"})
# {"command": "mysql", "args": ["-psecret"]}
_ARGUMENT_LISTS = frozenset({"args", "argv"})
_PROGRAM_KEYS = ("command", "cmd", "program", "executable")
_SPECIAL_KEYS = VERBATIM_KEYS | _NAME_LISTS | _ARGUMENT_LISTS | {"value", "Value", "class"}
# A broad pattern of the user's must not make a value impossible to rebuild.
_CODEC_KEYS = frozenset({"$type", "$aside", "class", "module", "fields", "items", "value", "args"})
_CLASS = Pattern(r"[A-Za-z_][\w.<>]*")
_SCHEMA_KEYS = frozenset({"type", "$ref", "anyOf", "oneOf", "allOf", "description", "title"})
_CONTENT_KEYS = frozenset({"value", "text", "parts", "items", "fields", "_secret_value"})
# Inside an object under a secret name, these describe the secret and are not part of it.
_LABEL = Pattern(
    r"(?i)\$.*|.*(?:type|name|ids?|url|uri|arn|_at|time|date|path|file)|kind|class|module|title"
    r"|description|format|user|login|email|host|region|scopes?|status|error|message|version"
    r"|provider|method|mode|scheme|in|source|env|domain|expir.*"
)
_BASE64 = Pattern(r"[A-Za-z0-9+/]*+={0,2}")
_BYTES = ("bytes", "bytearray")
_STRICT = (Secrecy.PASSWORD, Secrecy.ALWAYS)


class DataWalker:
    """Walks JSON data and redacts it. Any part without a secret is returned as the same object.

    `text` and `binary` are the functions that redact a string and bytes.
    """

    def __init__(
        self,
        text: Callable[[str], str],
        binary: Callable[[bytes], bytes],
        credentials: SecretDetector,
        clean: CleanStrings,
    ) -> None:
        self._text, self._binary = text, binary
        self._credentials = credentials
        self._secrecy_of = credentials.secrecy_of
        self._clean = clean
        self._strings = clean.strings
        self._keys = clean.keys

    def walk(self, value: Any) -> Any:
        if isinstance(value, str):
            return value if value in self._strings else self._text(value)
        if isinstance(value, dict):
            return self._object(value)
        if isinstance(value, list | tuple):
            return self._array(value)
        return value

    def _object(self, members: Mapping[Any, Any]) -> Any:
        # The hot loop: it makes no call for a key and a string that are both known to be clean.
        keys, strings = self._keys, self._strings
        changes: dict[Any, tuple[Any, Any]] | None = None
        for key, value in members.items():
            new_key = key
            if key not in keys:
                new_key, new = self._key(key), self._member(key, value, members)
            elif value is None or (type(value) is str and value in strings):
                continue
            elif type(value) is dict:
                new = self._object(value)
            else:
                new = self.walk(value)
            if new is not value or new_key is not key:
                changes = changes or {}
                changes[key] = new_key, new
        return changed_object(members, changes) if changes else members

    def _key(self, key: Any) -> Any:
        new = key if key in _CODEC_KEYS else self.walk(key)
        if (
            new is key
            and isinstance(key, str)
            and key not in _SPECIAL_KEYS
            and not self._secrecy_of(key)
        ):
            self._clean.add(self._keys, key)
        return new

    def _member(self, key: Any, value: Any, siblings: Mapping[Any, Any]) -> Any:
        if not isinstance(key, str):
            return self.walk(value)
        if key == "base64" and isinstance(value, str) and _BASE64.re.fullmatch(value):
            return self._encoded(value) if siblings.get("$type") in _BYTES else value
        if key in ("$type", "class") and _is_codec_name(value, siblings):
            return value
        if key in _NAME_LISTS and isinstance(value, list | tuple):
            return changed_array(value, [self.walk(item) for item in value])
        if key in _ARGUMENT_LISTS and isinstance(value, list):
            program = next(filter(None, map(siblings.get, _PROGRAM_KEYS)), None)
            if program is not None:
                value = changed_array(value, self._credentials.in_argv([program, *value])[1:])
        if key in ("value", "Value"):  # {"name": "DB_PASSWORD", "value": ...}
            label = siblings.get("name") or siblings.get("key") or siblings.get("Name")
            key = label if isinstance(label, str) else key
        if key == "token" and _is_logprob(siblings):
            return self.walk(value)
        return self._under(value, self._secrecy_of(key))

    def _encoded(self, text: str) -> str:
        """Redact a `bytes` value that the SDK serialised as base64, and encode it again."""
        try:
            data = b64decode(text)
        except ValueError:
            return text
        clean = self._binary(data)
        return text if clean is data else b64encode(clean).decode()

    def _array(self, items: Sequence[Any]) -> Any:
        if len(items) > 1 and type(items[0]) is str:
            items = self._credentials.in_argv(items)
        if len(items) == 2 and isinstance(name := items[0], str) and " " not in name:
            return changed_array(items, [self.walk(name), self._member(name, items[1], {})])
        result = []
        flag: Secrecy | None = None
        for item in items:
            if type(item) is dict:
                result.append(self._object(item))
            elif isinstance(item, str):
                is_flag = item.startswith("--")
                result.append(self._under(item, None if is_flag else flag))
                if is_flag:  # a command line: ["login", "--password", "..."]
                    flag = None if "=" in item else self._secrecy_of(item)
                    continue
            else:
                result.append(item if type(item) is float else self.walk(item))
            flag = None
        return changed_array(items, result)

    def _under(self, value: Any, secrecy: Secrecy | None) -> Any:
        """Redact a value whose key suggests a secret (`secrecy`). Containers keep their shape."""
        if secrecy is None:
            return self.walk(value)
        if isinstance(value, str):
            return self.walk(self._credentials.under_name(value, secrecy))
        if type(value) is int:
            is_secret = secrecy in (Secrecy.PASSWORD, Secrecy.PIN) and 1000 <= value < 10**20
            is_code = secrecy is Secrecy.CARD_CODE and 0 < value < 10_000
            return CREDENTIAL if is_secret or is_code else value
        if isinstance(value, list | tuple):
            return changed_array(value, [self._item_under(item, secrecy) for item in value])
        if isinstance(value, dict) and not _is_schema(value):
            changes = {}
            for key, member in value.items():
                new_key, new = self.walk(key), self._member_under(key, member, value, secrecy)
                if new is not member or new_key is not key:
                    changes[key] = new_key, new
            return changed_object(value, changes) if changes else value
        return self.walk(value)

    def _item_under(self, item: Any, secrecy: Secrecy) -> Any:
        if isinstance(item, list | tuple) and len(item) == 2 and isinstance(item[0], str):
            key, value = item
            pair = [self.walk(key), self._member_under(key, value, {}, secrecy)]
            return changed_array(item, pair)
        return self._under(item, _weakened(secrecy))

    def _member_under(
        self, key: Any, value: Any, siblings: Mapping[Any, Any], secrecy: Secrecy
    ) -> Any:
        if key in _CONTENT_KEYS:
            return self._under(value, secrecy)
        if "$type" in siblings:  # The codec's other members say how to rebuild the value.
            return self._member(key, value, siblings)
        if isinstance(key, str) and (
            key in _SPECIAL_KEYS or self._secrecy_of(key) or _LABEL.re.fullmatch(key)
        ):
            return self._member(key, value, siblings)
        return self._under(value, _weakened(secrecy))


def _is_codec_name(value: Any, siblings: Mapping[Any, Any]) -> bool:
    is_name = "$type" in siblings and isinstance(value, str) and _CLASS.re.fullmatch(value)
    return bool(is_name) and sum(map(str.isdigit, value)) < 3 and len(value) < 40


def _is_logprob(members: Mapping[Any, Any]) -> bool:
    return "logprob" in members or "logProbability" in members or "log_probability" in members


def _is_schema(members: Mapping[Any, Any]) -> bool:
    return not _SCHEMA_KEYS.isdisjoint(members) and "value" not in members


def _weakened(secrecy: Secrecy) -> Secrecy:
    """Relax `secrecy` to keep sentences nested under a key: {"password": ["Is required."]}."""
    return Secrecy.WORD if secrecy in _STRICT else secrecy


def changed_array(old: Sequence[Any], new: list[Any]) -> Any:
    """Return `old` if `new` has the very same items, else `new` as the same type of sequence."""
    for before, after in zip(old, new, strict=True):
        if before is not after:
            return tuple(new) if isinstance(old, tuple) else new
    return old


def changed_object(old: Mapping[Any, Any], changes: Mapping[Any, tuple[Any, Any]]) -> Any:
    """Return a copy of `old` with `changes`, which maps old keys to (new key, new value)."""
    result: dict[Any, Any] = {}
    for position, member in enumerate(old.items(), 1):
        key, value = changes.get(member[0], member)
        # Two secret keys become the same marker, and neither entry may be lost.
        while key in result:
            key = f"{key}#{position}"
        result[key] = value
    return result
