"""Opaque values: those that cannot be rebuilt, and are known by the name of their type."""

from typing import NoReturn

from .form import ASIDE, TYPE, Json, Tagged


class Opaque:
    """A placeholder for a value that cannot be rebuilt. It encodes as the data it came from.

    Placeholders compare by identity, so a set of two locks keeps two members.
    """

    __slots__ = ("_data", "_text", "type_name")

    def __init__(self, data: Tagged, text: str | None = None) -> None:
        self._data: Tagged = copy_json(data)
        self._text = text
        self.type_name = type_name(data)

    def __repr__(self) -> str:
        return f"<opaque {self.type_name}>" if self._text is None else self._text

    def __getattr__(self, name: str) -> NoReturn:
        if name in Opaque.__slots__:  # `copy` probes an instance before it has any state.
            raise AttributeError(name)
        raise AttributeError(
            f"Cannot read {name!r}: this is a placeholder for a recorded {self.type_name}, which "
            "Playhead could not rebuild. Teach it the type with playhead.register_type, and "
            "record again."
        )


def opaque_types(data: Json, *, with_fields: bool = True) -> list[str]:
    """Return the distinct names of the opaque types in the data, in order, ignoring asides.

    If `with_fields` is False, leave out those whose fields were stored.
    """
    names: dict[str, None] = {}
    pending = [data]
    while pending:
        node = pending.pop()
        if isinstance(node, list):
            pending.extend(reversed(node))
        elif isinstance(node, dict):
            if node.get(TYPE) == "opaque" and (with_fields or "fields" not in node):
                names[type_name(node)] = None
            else:
                pending.extend(node[name] for name in reversed(node) if name != ASIDE)
    return list(names)


def type_name(node: Tagged) -> str:
    """Return the name of a tagged value's type, for a message."""
    name = node.get("class", node.get(TYPE))
    aside = node.get(ASIDE)
    module = aside.get("module") if isinstance(aside, dict) else None
    if not isinstance(name, str):
        return "value"
    return f"{module}.{name}" if isinstance(module, str) and module != "builtins" else name


def copy_json(data: Json) -> Json:
    if type(data) is dict:
        return dict(zip(data, map(copy_json, data.values()), strict=True))
    return list(map(copy_json, data)) if type(data) is list else data
