"""Pydantic's models, secrets, URLs and validation errors."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from typing import Any

from ..form import ASIDE, REDACTED, Tagged, UnavailableError, aside_of, expect, set_aside
from ..introspection import Class, class_attribute, get_state, set_state, slot_names
from .exceptions import read_chain, write_chain
from .kind import Decoder, Encoder, ValueKind, descends_from, is_one_of

_EXTRA = "__pydantic_extra__"
_PRIVATE = "__pydantic_private__"
_VALIDATION_ERROR = "pydantic_core:ValidationError"

_is_model = descends_from("pydantic.main:BaseModel", "pydantic.v1.main:BaseModel")
_is_secret_bytes = descends_from("pydantic.types:SecretBytes", "pydantic.v1.types:SecretBytes")
_is_secret = descends_from(
    "pydantic.types:_SecretBase",
    "pydantic.types:_SecretField",
    "pydantic.types:SecretField",
    "pydantic.v1.types:SecretField",
)
_is_error = is_one_of(_VALIDATION_ERROR)
_is_core_url = is_one_of("pydantic_core:Url", "pydantic_core:MultiHostUrl")
_is_url = descends_from("pydantic.networks:_BaseUrl", "pydantic.networks:_BaseMultiHostUrl")


def _is_v1(cls: Class) -> bool:
    return "__fields_set__" in slot_names(cls)


def _fields_set_slot(cls: Class) -> str:
    return "__fields_set__" if _is_v1(cls) else "__pydantic_fields_set__"


def _declared(cls: Class) -> Collection[str]:
    for name in "__pydantic_fields__", "model_fields", "__fields__":
        if type(fields := class_attribute(cls, name)) is dict:
            return fields
    return ()


def _write_model(encoder: Encoder, model: object) -> Tagged:
    cls, state = type(model), get_state(model)
    fields_set = set(state.pop(_fields_set_slot(cls), ()))
    extra, private = state.pop(_EXTRA, None), state.pop(_PRIVATE, None)
    # Version 1 keeps extra fields among the declared ones.
    names = {*_declared(cls), *(fields_set if _is_v1(cls) else ())}
    fields = {name: state.pop(name) for name in list(state) if name in names}

    # Pydantic treats `Page[int]` and `Page` as equal, and creates the former only on first use.
    origin = (class_attribute(cls, "__pydantic_generic_metadata__") or {}).get("origin")
    node = {**encoder.label(origin or cls), "fields": encoder.fields(fields)}
    if extra:
        node["extra"] = encoder.fields(dict(extra))
    if private is not None:
        node[ASIDE]["private"] = encoder.aside(dict(private))
    return set_aside(
        node,
        generic=None if origin is None else encoder.label(cls),
        fields_set=None if fields_set == {*fields, *(extra or ())} else sorted(fields_set),
        allows_extra=True if extra is not None and not extra else None,
        attributes=encoder.aside(state),
    )


def _read_model(decoder: Decoder, node: Tagged) -> object:
    cls = decoder.find_class(node, _is_model, lambda cls: {*_declared(cls)} == {*node["fields"]})
    aside = aside_of(node)
    if "generic" in aside:
        with suppress(UnavailableError):
            cls = decoder.find_class(aside["generic"], _is_model)
    model = decoder.shell(object.__new__(cls))
    fields = decoder.fields(node["fields"])
    set_state(model, fields)
    extra = decoder.fields(node.get("extra", {}))
    fields_set = set(expect(aside.get("fields_set", [*fields, *extra]), list))
    machinery = {
        _fields_set_slot(cls): fields_set,
        _EXTRA: extra if extra or "allows_extra" in aside else None,
        _PRIVATE: decoder.aside(aside["private"]) if "private" in aside else None,
    }
    slots = slot_names(cls)
    set_state(model, {k: v for k, v in machinery.items() if v is not None or k in slots})
    set_state(model, decoder.aside(aside.get("attributes", {})))
    return model


def _write_secret(encoder: Encoder, secret: object) -> Tagged:
    return {**encoder.label(type(secret)), "value": REDACTED}


def _read_secret(decoder: Decoder, node: Tagged) -> object:
    cls = decoder.find_class(node, _is_secret)
    secret = object.__new__(cls)
    set_state(secret, {"_secret_value": REDACTED.encode() if _is_secret_bytes(cls) else REDACTED})
    return secret


def _is_any_url(cls: Class) -> bool:
    return _is_url(cls) or _is_core_url(cls)


def _write_url(encoder: Encoder, url: object) -> Tagged:
    core = url if _is_core_url(type(url)) else get_state(url)["_url"]
    if not _is_core_url(type(core)):
        raise TypeError("not a parsed URL")
    return {**encoder.label(type(url)), "value": str(core)}


def _read_url(decoder: Decoder, node: Tagged) -> object:
    cls, text = decoder.find_class(node, _is_any_url), expect(node["value"], str)
    if _is_core_url(cls):
        return cls(text)
    has_many_hosts = descends_from("pydantic.networks:_BaseMultiHostUrl")(cls)
    core = decoder.library("pydantic_core:MultiHostUrl" if has_many_hosts else "pydantic_core:Url")
    try:
        parsed = core(text)
    except ValueError:
        # A redaction marker's brackets are not valid everywhere in a URL.
        parsed = core(text.replace("[REDACTED:", "%5BREDACTED%3A").replace("]@", "%5D@"))
    url = object.__new__(cls)
    set_state(url, {"_url": parsed})
    return url


def _write_error(encoder: Encoder, error: Any) -> Tagged:
    # The state is in Rust, and only `__reduce__` exposes all of it.
    _, (title, _, input_type, hide_input) = error.__reduce__()
    node = {"title": title, "errors": encoder.value(error.errors(include_url=False))}
    set_aside(node, input_type=input_type, hide_input=hide_input)
    return write_chain(encoder, error, node)


def _read_error(decoder: Decoder, node: Tagged) -> object:
    make = decoder.library(_VALIDATION_ERROR).from_exception_data
    custom = decoder.library("pydantic_core:PydanticCustomError")
    aside = aside_of(node)
    input_type = aside.get("input_type", "python")

    def line(recorded: dict[str, Any]) -> dict[str, Any]:
        details = {name: recorded[name] for name in recorded if name != "msg"}
        with suppress(KeyError, TypeError):
            if make("", [details], input_type).errors()[0]["msg"] == recorded["msg"]:
                return details
        return {**details, "type": custom(recorded["type"], recorded["msg"], recorded.get("ctx"))}

    errors = decoder.items(node["errors"])
    # Pydantic formats the context into a message, but only stores the input.
    decoder.budget.check_whole(
        part for each in errors for name, part in expect(each, dict).items() if name != "input"
    )
    lines = list(map(line, errors))
    error = make(node["title"], lines, input_type, aside.get("hide_input", False))
    return read_chain(decoder, decoder.shell(error), node)


KINDS = (
    ValueKind("pydantic", _is_model, _write_model, _read_model),
    ValueKind("secret", _is_secret, _write_secret, _read_secret),
    ValueKind("pydantic_url", _is_any_url, _write_url, _read_url),
    ValueKind("validation_error", _is_error, _write_error, _read_error),
)
