"""Checks the types in a node that was read from a span, since a signature does not prove them."""

from __future__ import annotations

import base64
from collections.abc import Callable
from typing import Any, get_args

import playhead_semconv as semconv
from playhead.envelope import values
from playhead.envelope.node import GENERATOR_SHAPES, Node
from playhead.envelope.process import EventName

_Check = Callable[[Any], bool]


def check(node: Node) -> None:
    """Raise `ValueError`, naming the attribute, if a node has a form that no recorder writes."""
    for key, value in node.attributes.items():
        if key in _ATTRIBUTES:
            _require(key, _ATTRIBUTES[key], value)
    for key, is_valid in _FIELDS.items():
        _require(key, is_valid, node)


def _require(key: str, is_valid: _Check, value: object) -> None:
    try:
        valid = is_valid(value)
    except (values.DecodeError, ValueError, TypeError, AttributeError):
        valid = False
    if not valid:
        raise ValueError(f"{key} is malformed")


def _of(*types: type) -> _Check:
    return lambda value: isinstance(value, types)


def _list_of(is_valid: _Check) -> _Check:
    return lambda value: isinstance(value, list | tuple) and all(map(is_valid, value))


def _json(is_valid: _Check) -> _Check:
    return lambda text: is_valid(values.loads(text))


_is_text = _of(str)
_is_texts = _list_of(_is_text)
_is_headers = _list_of(lambda pair: _is_texts(pair) and len(pair) == 2)


def _is_head(head: Any) -> bool:
    return (
        isinstance(head, dict)
        and _is_headers(head.get("headers", ()))
        and _is_texts([head.get("reason", ""), head.get("version", "")])
    )


def _has_valid_output(node: Node) -> bool:
    if node.output_data is None:
        return True
    if node.shape == "process":
        status = node.output_data.get("status")
        return isinstance(status, int | None) and all(
            each.name in get_args(EventName) and isinstance(each.number, int)
            for each in node.chunks
        )
    if node.shape == "exchange" and "base64" in node.output_data:
        text = node.output_data["base64"]
        return _is_text(text) and base64.b64decode(text) is not None
    return node.shape not in GENERATOR_SHAPES or isinstance(node.output_data, list)


_TEXTS = (
    *(semconv.DIALECT, semconv.URL_FULL, semconv.SERVER_ADDRESS, semconv.TOOL_SIGNATURE),
    *(semconv.RUN_DIGEST, semconv.RUN_GAP, semconv.RUN_LINK, semconv.RUN_RESUMES),
    *(
        semconv.RUN_SENDER,
        semconv.RUN_ROOT,
        semconv.RUN_PROTOCOL,
        semconv.RUN_ENTRY_POINT,
        semconv.RUN_ENTRY_FILE,
    ),
    *(semconv.RUN_STARTED_BY, semconv.RUN_DERIVED_FROM, semconv.RUN_SOURCE_SIGNER),
)
_LISTS_OF_TEXTS = (
    semconv.RUN_AUTOMATIC_TAGS,
    *(semconv.RUN_COMMAND, semconv.RUN_APPLICATION, semconv.RUN_INTEGRATIONS, semconv.RUN_STARTUP),
    *(semconv.RUN_MISFITS, semconv.RUN_SKIP, semconv.RUN_STRAYS, semconv.RUN_REDACTION),
    *(semconv.RUN_PSEUDONYMS, semconv.RUN_UNSUPPORTED, semconv.RUN_FOLDERS),
    *(semconv.RUN_CHANGED_FIELDS, semconv.RUN_CHANGED_FILES, semconv.RUN_SOURCE_TRUST),
)
_ATTRIBUTES: dict[str, _Check] = {
    **dict.fromkeys(_TEXTS, _is_text),
    **dict.fromkeys(_LISTS_OF_TEXTS, _is_texts),
    semconv.RUN_HASH_SEED: lambda seed: _of(int, str)(seed) and 0 <= int(seed) < 2**32,
    semconv.RUN_FORMAT: lambda version: _of(int, str)(version) and int(version) > 0,
    semconv.RUN_TAGS: _json(_of(dict)),
    semconv.HTTP_RESPONSE_STATUS_CODE: _of(int),
    semconv.HTTP_RESPONSE_HEAD: _json(_is_head),
}

_FIELDS: dict[str, Callable[[Node], bool]] = {
    semconv.NODE_PARENT: lambda node: isinstance(node.parent_id, str | None),
    semconv.NODE_SITE: lambda node: _is_text(node.site),
    semconv.NODE_LANE: lambda node: _is_text(node.lane),
    semconv.NODE_LATE: lambda node: isinstance(node.late, bool),
    semconv.NODE_PARTIAL: lambda node: isinstance(node.partial, bool),
    semconv.INPUT: lambda node: node.shape != "exchange" or isinstance(node.input_data, dict),
    semconv.OUTPUT: _has_valid_output,
    semconv.ERROR: lambda node: isinstance(node.error_data, dict | None),
    semconv.STREAM: lambda node: (
        _list_of(_of(int))(node.stream.get("sizes", ()))
        and all(isinstance(side, dict) for side in node.stream.get("changed", {}).values())
    ),
}
