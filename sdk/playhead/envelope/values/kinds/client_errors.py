"""Special cases for the exceptions of urllib and botocore."""

from __future__ import annotations

import io
from collections.abc import Callable
from types import FunctionType
from typing import Any

from ..form import Tagged, aside_of
from ..introspection import Class, get_state, inherits, loaded
from .http import is_credential
from .kind import Decoder

_URLLIB = "urllib.error:HTTPError"
_BOTOCORE = "botocore.exceptions:ClientError"
_BOTOCORE_MADE = "botocore.errorfactory"

# The attributes that make an HTTPError a file. They vary by Python version, and are recreated.
_URLLIB_FILE = ("fp", "file", "name", "delete", "_closer", "headers")
_EXCHANGE = ("RequestId", "HostId", "HTTPHeaders")


def take_incidental(
    error: BaseException, fields: dict[str, Any], state: dict[str, Any]
) -> dict[str, Any]:
    """Remove and return an error's per-request details, such as the URL and the headers."""
    if inherits(type(error), loaded(_URLLIB)):
        # Never read a body that is still in the socket: the program may yet read it.
        file = state.get("fp")
        body = file.getvalue() if type(file) is io.BytesIO and not file.closed else b""
        incidental = {
            "url": fields.pop("filename", None) or state.get("url"),
            "headers": state.pop("hdrs", None),
            "body": body,
        }
        for name, value in list(state.items()):
            if name in (*_URLLIB_FILE, "url") or type(value) is FunctionType:
                del state[name]
        return incidental
    if inherits(type(error), loaded(_BOTOCORE)) and (metadata := _metadata(state)):
        kept = {name: value for name, value in metadata.items() if name not in _EXCHANGE}
        state["response"] = {**state["response"], "ResponseMetadata": kept}
        if type(headers := metadata.get("HTTPHeaders")) is dict:
            safe = {name: value for name, value in headers.items() if not is_credential(name)}
            metadata = {**metadata, "HTTPHeaders": safe}
        return {"metadata": metadata}
    return {}


def restore_incidental(
    cls: Class, fields: dict[str, Any], state: dict[str, Any], incidental: dict[str, Any]
) -> None:
    if (base := loaded(_URLLIB)) and inherits(cls, base):
        url, file = incidental["url"], io.BytesIO(incidental["body"])
        model = base(url, state.get("code"), state.get("msg"), incidental["headers"], file)
        fields["filename"] = url
        state.update({**get_state(model), **state})
    elif "metadata" in incidental:
        state["response"]["ResponseMetadata"] = incidental["metadata"]


def class_factory(decoder: Decoder, node: Tagged) -> Callable[[str], Class] | None:
    """Return a factory for botocore's generated error classes, which a replay may never create."""
    if aside_of(node).get("module") != _BOTOCORE_MADE:
        return None
    return lambda name: type(name, (decoder.library(_BOTOCORE),), {"__module__": _BOTOCORE_MADE})


def _metadata(state: dict[str, Any]) -> dict[str, Any] | None:
    response = state.get("response")
    metadata = response.get("ResponseMetadata") if type(response) is dict else None
    return metadata if type(metadata) is dict else None
