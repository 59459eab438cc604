"""Exceptions, with the state that the interpreter keeps outside their `__dict__`."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from ..form import Tagged, UnavailableError, aside_of, expect, set_aside
from ..introspection import Class, builtin_base, class_attribute, get_state, inherits, set_state
from . import client_errors
from .kind import Decoder, Encoder, ValueKind

_UNICODE = ("encoding", "object", "start", "end", "reason")

# A fixed list, so that a field added by a later Python does not change a digest.
_FIELDS: dict[Class, tuple[str, ...]] = {
    OSError: ("errno", "strerror", "filename", "filename2", "characters_written"),
    UnicodeEncodeError: _UNICODE,
    UnicodeDecodeError: _UNICODE,
    UnicodeTranslateError: _UNICODE,
    SyntaxError: ("msg", "filename", "lineno", "offset", "text", "end_lineno", "end_offset"),
    StopIteration: ("value",),
    SystemExit: ("code",),
    ImportError: ("msg", "name", "path"),
    AttributeError: ("name",),
    NameError: ("name",),
    BaseExceptionGroup: ("message",),
}

_BASE = vars(BaseException)


def _is_exception(cls: Class) -> bool:
    return inherits(cls, BaseException)


def _members(cls: Class) -> dict[str, Any]:
    return {
        name: vars(base)[name]
        for base, names in _FIELDS.items()
        if inherits(cls, base)
        for name in names
    }


def _write(encoder: Encoder, error: BaseException) -> Tagged:
    cls, args = type(error), _BASE["args"].__get__(error)
    fields = {}
    for name, member in _members(cls).items():
        with suppress(AttributeError):
            # An OSError prints a filename of None, but not one that was never set.
            if (value := member.__get__(error)) is not None:
                fields[name] = value
    state = get_state(error) | client_errors.native_state(error)
    state.pop("__notes__", None)
    incidental = client_errors.take_incidental(error, fields, state)

    was_inside, encoder.in_exception = encoder.in_exception, True
    try:
        node = encoder.label(cls)
        if fields:
            node["fields"] = encoder.fields(fields)
        if inherits(cls, BaseExceptionGroup):
            grouped = vars(BaseExceptionGroup)["exceptions"].__get__(error)
            node["exceptions"] = encoder.items(grouped)
            if _repeats_group(args, fields["message"], grouped):
                args = None
        if args is not None:
            node["args"] = encoder.items(args)
        if state:
            node["attributes"] = encoder.fields(state)
        set_aside(node, incidental=encoder.aside(incidental))
        return write_chain(encoder, error, node)
    finally:
        encoder.in_exception = was_inside


def _repeats_group(args: tuple[Any, ...], message: str, grouped: tuple[Any, ...]) -> bool:
    """Return whether an exception group's `args` are just its message and members, so redundant."""
    if len(args) != 2 or args[0] is not message or type(args[1]) is not list:
        return False
    return list(map(id, args[1])) == list(map(id, grouped))


def write_chain(encoder: Encoder, error: BaseException, node: Tagged) -> Tagged:
    """Add an exception's cause, context and notes to `node`'s "$aside", where none is compared."""
    chain = {"cause": _BASE["__cause__"].__get__(error), "notes": get_state(error).get("__notes__")}
    if not _BASE["__suppress_context__"].__get__(error):
        chain["context"] = _BASE["__context__"].__get__(error)
    return set_aside(node, **encoder.aside(chain))


def read_chain(decoder: Decoder, error: BaseException, node: Tagged) -> BaseException:
    aside = aside_of(node)
    chain = decoder.aside({name: aside.get(name) for name in ("cause", "context", "notes")})
    if _is_exception(type(chain["context"])):
        _BASE["__context__"].__set__(error, chain["context"])
    if _is_exception(type(chain["cause"])):
        _BASE["__cause__"].__set__(error, chain["cause"])
    if chain["notes"] is not None:
        set_state(error, {"__notes__": chain["notes"]})
    return error


def _allocate(cls: Class, *arguments: object) -> BaseException:
    base = client_errors.native_base(cls) or builtin_base(cls)
    try:
        error: BaseException = class_attribute(base, "__new__")(cls, *arguments)
    except TypeError as cause:
        raise UnavailableError(
            "only its own constructor can make one. Give the type to playhead.register_type, and "
            "record again"
        ) from cause
    return error


def _read(decoder: Decoder, node: Tagged) -> object:
    factory = client_errors.class_factory(decoder, node)
    cls = decoder.find_class(node, _is_exception, fallback=factory)
    if inherits(cls, BaseExceptionGroup):
        message = expect(decoder.fields(node["fields"])["message"], str)
        grouped = decoder.items(node["exceptions"])
        if not all(_is_exception(type(member)) for member in grouped):
            raise UnavailableError(
                "the class of an exception in it is not loaded. Import its module"
            )
        error, fields = decoder.shell(_allocate(cls, message, grouped)), {}
        args = decoder.items(node["args"]) if "args" in node else [message, grouped]
    else:
        error = decoder.shell(_allocate(cls))
        fields = decoder.fields(node.get("fields", {}))
        args = decoder.items(node["args"])
    state = decoder.fields(node.get("attributes", {}))
    incidental = decoder.aside(aside_of(node).get("incidental", {}))
    client_errors.restore_incidental(cls, fields, state, incidental)

    _BASE["args"].__set__(error, tuple(args))
    members = _members(cls)
    for name, value in fields.items():
        members[name].__set__(error, value)
    client_errors.restore_native_state(error, state)
    set_state(error, state)
    return read_chain(decoder, error, node)


KINDS = (ValueKind("exception", _is_exception, _write, _read),)
