"""The stored form of Redis commands and replies.

Whatever is text is stored as text, with or without `decode_responses`. Redis sends the fields of a
hash in flat lists. They are stored by name, so that redaction can go by the name.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain
from typing import Any

from playhead.integrations.databases.redis import binary
from playhead_exporter.redact.secrets.names import secrecy_of

Command = Sequence[Any]
"""The arguments of `execute_command`. The first may have several words, as in `SCRIPT LOAD`."""

CARRIER_FIELD = "playhead_carrier"
"""The field of an RQ job's hash that holds its sender's link and tags. It is not compared."""

# For each command that ends in names and values, the position of the first name.
_PAIRS_FROM = {"HSET": 1, "HSETNX": 1, "HMSET": 1, "MSET": 0, "MSETNX": 0, "CONFIG SET": 0}
# For each command that sets one key, the position of the value.
_VALUE_AT = {"SET": 1, "SETNX": 1, "GETSET": 1, "SETEX": 2, "PSETEX": 2}
_READS_KEYS = ("GET", "GETDEL", "GETEX", "GETSET", "MGET")
_READS_FIELDS = ("HGET", "HMGET")
_READS_MAP = ("HGETALL", "CONFIG GET")
# These reply with lists of an id or a cursor, and then a flat list of fields.
_READS_ENTRIES = ("HSCAN", "XRANGE", "XREVRANGE", "XREAD", "XREADGROUP", "XCLAIM", "XAUTOCLAIM")
# The fields of an RQ result that it writes in base64.
_RQ_BASE64 = {"return_value", "exc_string"}


def verb_of(command: Command) -> str:
    verb = command[0]
    return (verb.decode(errors="replace") if isinstance(verb, bytes) else str(verb)).upper()


def arguments_of(command: Command) -> list[Any]:
    """Return a command's arguments as they are stored."""
    verb, given = verb_of(command), [_readable(each) for each in command[1:]]
    if verb == "XADD":
        start = _first_field_of_entry(given)
    elif verb == "HSETEX" and "FIELDS" in given:
        start = given.index("FIELDS") + 2
    else:
        start = _PAIRS_FROM.get(verb, len(given))
    if isinstance(fields := _by_name(given[start:]), dict):
        fields.pop(CARRIER_FIELD, None)
        return [*given[:start], fields]
    if 0 < (at := _VALUE_AT.get(verb, 0)) < len(given):
        given[at] = _under_key(given[0], given[at])
    return [
        {"password": each} if _is_password(verb, given, at) else each
        for at, each in enumerate(given)
    ]


def reply_as_stored(command: Command, reply: Any) -> Any:
    verb, reply = verb_of(command), _readable(reply)
    if reply is None or isinstance(reply, Exception):
        return reply
    if verb in _READS_KEYS or verb in _READS_FIELDS:
        is_field = verb in _READS_FIELDS
        names = map(_readable, command[2:] if is_field else command[1:])
        named = _under_field if is_field else _under_key
        is_one = not isinstance(reply, list)
        return named(next(names), reply) if is_one else list(map(named, names, reply))
    if verb in _READS_MAP and isinstance(reply, list):
        return _by_name(reply)
    if verb == "HSCAN" and _readable(command[-1]) == "NOVALUES":
        return reply
    return _with_named_entries(reply) if verb in _READS_ENTRIES else reply


def reply_from_stored(command: Command, stored: Any, protocol: int) -> Any:
    """Undo `reply_as_stored`, except that text stays text. See `as_parsed`."""
    verb = verb_of(command)
    if verb in _READS_KEYS or verb in _READS_FIELDS:
        return list(map(_unnamed, stored)) if isinstance(stored, list) else _unnamed(stored)
    if verb in _READS_MAP and protocol == 2:
        return _flat(stored)
    return _with_flat_entries(stored) if verb in _READS_ENTRIES else stored


def as_parsed(reply: Any, encoder: Any) -> Any:
    """Return a reply as redis-py's parser would. Without an `encoder`, strings are bytes."""
    if binary.is_opened(reply):
        reply = binary.closed(reply)
    if isinstance(reply, str):
        return reply if encoder else reply.encode("utf-8", "surrogateescape")
    if isinstance(reply, bytes):
        return encoder.decode(reply) if encoder else reply
    if isinstance(reply, list | tuple):
        return [as_parsed(each, encoder) for each in reply]
    if isinstance(reply, dict):
        return {as_parsed(key, encoder): as_parsed(reply[key], encoder) for key in reply}
    return reply


def _readable(value: Any) -> Any:
    if isinstance(value, bytes):
        return binary.opened(value)
    if isinstance(value, str):
        return str.__str__(value)  # An enum or another subclass is sent as its text.
    if isinstance(value, list):
        return [_readable(each) for each in value]
    if isinstance(value, dict):
        return {_as_name(key): _readable(value[key]) for key in value}
    return value


def _as_name(name: Any) -> Any:
    """Return a field's name as a key that cannot be taken for the mark of an opened value."""
    text = _readable(name)
    if isinstance(text, dict):
        return binary.closed(text)
    return text.encode() if text in binary.MARKS else text


def _by_name(flat: list[Any]) -> Any:
    """Return alternating names and values as a dict, or unchanged if that would lose something."""
    names = flat[::2]
    if not flat or len(flat) % 2 or not all(isinstance(each, str | bytes | int) for each in names):
        return flat
    fields = dict(zip(map(_as_name, names), flat[1::2], strict=True))
    if "worker_name" in fields:
        fields |= {name: binary.opened_base64(fields[name]) for name in _RQ_BASE64 & set(fields)}
    return fields if len(fields) == len(names) else flat


def _flat(fields: Any) -> Any:
    return list(chain.from_iterable(fields.items())) if isinstance(fields, dict) else fields


def _under_field(field: Any, value: Any) -> Any:
    return {_as_name(field): value} if isinstance(field, str) and value is not None else value


def _under_key(key: Any, value: Any) -> Any:
    """Put a value under the last part of its key, if that suggests a secret: `user:7:password`."""
    name = key.rpartition(":")[2] if isinstance(key, str) else ""
    return _under_field(name, value) if name and secrecy_of(name) else value


def _unnamed(value: Any) -> Any:
    is_named = isinstance(value, dict) and not binary.is_opened(value)
    return next(iter(value.values()), None) if is_named else value


def _with_named_entries(reply: Any) -> Any:
    if isinstance(reply, dict) and not binary.is_opened(reply):
        return {stream: _with_named_entries(reply[stream]) for stream in reply}
    if not isinstance(reply, list):
        return reply
    match reply:
        case [str(entry_id), [str() | bytes(), *_] as fields, *rest]:
            return [entry_id, _by_name(fields), *rest]
    return [_with_named_entries(each) for each in reply]


def _with_flat_entries(stored: Any) -> Any:
    if isinstance(stored, dict) and not binary.is_opened(stored):
        return {stream: _with_flat_entries(stored[stream]) for stream in stored}
    if not isinstance(stored, list):
        return stored
    match stored:
        case [str(entry_id), dict(fields), *rest]:
            return [entry_id, _flat(fields), *rest]
    return [_with_flat_entries(each) for each in stored]


def _first_field_of_entry(given: list[Any]) -> int:
    """Return where the fields of an XADD begin: after its options and the entry's id."""
    at = 1
    while at < len(given) and isinstance(given[at], str) and given[at].isalpha():
        takes_value = given[at].upper() in ("MAXLEN", "MINID", "LIMIT")
        at += 1 + takes_value + (given[at + 1 : at + 2] in (["~"], ["="]))
    return at + 1


def _is_password(verb: str, given: list[Any], at: int) -> bool:
    if verb == "AUTH":
        return at == len(given) - 1
    if verb == "ACL SETUSER":
        return str(given[at]).startswith((">", "<", "#", "!"))
    words = {"HELLO": ((2, "AUTH"),), "MIGRATE": ((1, "AUTH"), (2, "AUTH2"))}.get(verb, ())
    return any(at >= back and given[at - back] == word for back, word in words)
