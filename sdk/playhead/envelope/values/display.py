"""Converts encoded data to plain JSON for display."""

import json
from hashlib import sha256
from math import prod

from .form import ASIDE, MAX_DIMENSIONS, TYPE, Json, Tagged, unescape
from .opaque import type_name
from .stack import with_headroom

_MAX_KEY_LENGTH = 1000


def plain(data: Json) -> Json:
    """Return the data without type tags. It loses information, so never use it for comparing."""
    return with_headroom(_plain, data)


def _plain(data: Json) -> Json:
    if isinstance(data, list):
        return list(map(_plain, data))
    if not isinstance(data, dict):
        return data
    if TYPE in data:
        try:
            return _untag(data)
        except (LookupError, TypeError, ValueError, AttributeError):
            # Malformed data is shown as it is. A second walk would double the work at each level.
            return data
    return dict(zip(data, map(_plain, data.values()), strict=True))


def _untag(node: Tagged) -> Json:
    tag = node[TYPE]
    match tag:
        case "opaque" if not node.get("fields"):
            return f"<{type_name(node)}>"
        case "incidental":
            return _plain(node[ASIDE]["value"]) if ASIDE in node else node.get("text", "<id>")
        case "cycle" | "ref":
            return "<cycle>" if tag == "cycle" else "<shown earlier>"
        case "enum":
            name = node.get("name")
            return f"{node['class']}.{name}" if name else _plain(node["value"])
        case "exception":
            members = {**node.get("fields", {}), **node.get("attributes", {})}
            return _fields({"type": node["class"], "args": node.get("args", []), **members})
        case "dict" | "defaultdict" | "counter" | "ordereddict" | "headers" if "items" in node:
            return dict(map(_entry, node["items"]))
        case "ndarray" | "numpy_scalar":
            return _array(node)
        case "str" if "parts" in node:
            return "".join(node["parts"])
        case "bytes" | "bytearray" if "base64" in node:
            return f"<{len(node['base64'].rstrip('=')) * 3 // 4} bytes>"
    if "fields" in node:
        return _fields({**node["fields"], **node.get("extra", {})})
    for name in "value", "items", "text", "hex":
        if name in node:
            return _plain(node[name])
    return _fields({name: node[name] for name in node if name not in (TYPE, ASIDE, "id")})


def _fields(members: Tagged) -> Tagged:
    return dict(zip(map(unescape, members), map(_plain, members.values()), strict=True))


def _entry(entry: Json) -> tuple[str, Json]:
    if isinstance(entry, dict):
        [(name, value)] = entry.items()
        return unescape(name), _plain(value)
    key, value = map(_plain, entry)
    return key if isinstance(key, str) else _key_text(key), value


def _key_text(key: Json) -> str:
    text = json.dumps(key, ensure_ascii=False)
    if len(text) <= _MAX_KEY_LENGTH:
        return text
    # Truncate, or a key nested in keys would double its backslashes at each level.
    return f"{text[:_MAX_KEY_LENGTH]}… {sha256(text.encode(errors='replace')).hexdigest()[:12]}"


def _array(node: Tagged) -> Json:
    shape = node["shape"]
    if "fields" in node:
        return {unescape(name): _array(column) for name, column in node["fields"].items()}
    items = _plain(node.get("items"))
    if items == []:
        return items
    if items is None or len(shape) > MAX_DIMENSIONS or len(items) != prod(map(int, shape)):
        return f"<array of {node['dtype']}, shape {tuple(shape)}>"
    for size in reversed(shape):
        items = [items[start : start + size] for start in range(0, len(items), size)]
    return items[0]
