"""Checks whether a tool ran with the arguments that the model asked for."""

from collections.abc import Collection, Iterator

import playhead_semconv as semconv
from playhead.analysis.links import normalize
from playhead.analysis.links.equivalence import ABSENT, Mismatch, best, compare, worst
from playhead.analysis.links.normalize import Instance, Opaque, Value
from playhead.analysis.links.tool_calls import ToolRequest, ToolUse
from playhead.dialects.fields import Object, as_list, as_object, as_text
from playhead.dialects.partial_json import parse

_CALL_IDS = ("tool_call_id", "call_id", "tool_use_id")
_JSON_TYPES = {"string": str, "array": list, "object": dict}


def mismatch(request: ToolRequest, use: ToolUse, ever_asked: Collection[str]) -> Mismatch | None:
    """Return how a tool's arguments differ from the model's request, or None if they match.

    `ever_asked` holds the names of all arguments that a model gave this tool anywhere in the run.
    """
    asked, given = request.arguments, use.arguments
    if not isinstance(given, dict):
        return compare(asked, given, coerced=True)
    if not isinstance(asked, dict):
        # Free text for a custom tool, or broken JSON that the program may have repaired.
        if any(compare(asked, value, coerced=True) is None for value in given.values()):
            return None
        is_free_text = len(given) == 1 and not as_text(asked).lstrip().startswith("{")
        doubt = "" if is_free_text else "the model's arguments are not a JSON object"
        return Mismatch((), asked, next(iter(given.values())) if is_free_text else given, doubt)
    direct = worst(_by_name(asked, given, request, use, ever_asked))
    if direct is None or (asked.keys() & given.keys()):
        return direct
    # The tool may take all the arguments in one parameter: a pydantic model, a dict or JSON.
    outcomes: list[Mismatch | None] = []
    for name, value in given.items():
        whole = normalize.from_text(value) if isinstance(value, str) else value
        if isinstance(whole, dict) and (whole.keys() & asked.keys() or not asked):
            rest = {other: each for other, each in given.items() if other != name}
            others = _by_name({}, rest, request, use, ever_asked)
            outcomes.append(worst([compare(asked, whole, coerced=True), *others]))
    if outcomes:
        return best(outcomes)
    unnamed = list(normalize.leaves(given))[: len(wanted := list(normalize.leaves(asked)))]
    if asked and compare(wanted, unnamed, coerced=True) is None:
        return Mismatch((), asked, given, "the values are the same, but under other names")
    return direct


def _by_name(
    asked: Object, given: Object, request: ToolRequest, use: ToolUse, ever_asked: Collection[str]
) -> Iterator[Mismatch | None]:
    signature = use.node.attributes.get(semconv.TOOL_SIGNATURE)
    roles = as_object(parse(as_text(signature)))
    properties = as_object(request.schema.get("properties"))
    for name, value in asked.items():
        is_default = name in as_list(roles.get("defaults"))
        if name in given and not (value is None and is_default):
            yield compare(value, given[name], (name,), coerced=True)
        elif value is not None:
            doubt = ""
            if name in as_list(roles.get("excluded")):
                doubt = "the argument is excluded from the recording"
            elif signature is None and properties and name not in properties:
                doubt = "the tool has no such argument, and its framework dropped it"
            yield Mismatch((name,), value, ABSENT, doubt)
    for name, value in given.items():
        if name in asked or value is None or name in as_list(roles.get("defaults")):
            continue
        if name in _CALL_IDS and value == request.id:
            continue
        schema = as_object(properties.get(name))
        if "default" in schema:
            outcome = compare(schema["default"], value, (name,), coerced=True)
            yield outcome and Mismatch((name,), ABSENT, value, outcome.doubt)
            continue
        from_model = name in properties or name in ever_asked
        if isinstance(value, Opaque | Instance) and not from_model:
            continue  # A connection or a context, which no model could have given.
        doubt = ""
        if not from_model and (signature is None or name in as_list(roles.get("required"))):
            doubt = "the program supplied this argument, which is not the model's to give"
        elif signature is None and not (properties and value):
            doubt = "the recording does not say whether this is the argument's default"
        yield Mismatch((name,), ABSENT, value, doubt)


def invalid_reason(request: ToolRequest) -> str:
    """Return how a model's tool request violates the tool's schema, or "" if it does not."""
    asked, schema = request.arguments, request.schema
    if not isinstance(asked, dict):
        is_json = bool(schema) or as_text(asked).lstrip().startswith("{")
        return "its arguments are not a JSON object" if is_json else ""
    if missing := [name for name in as_list(schema.get("required")) if as_text(name) not in asked]:
        return f"it lacks the required argument {missing[0]}"
    for name, value in asked.items():
        if not _fits_schema(value, as_object(as_object(schema.get("properties")).get(name))):
            return f"its argument {name} does not fit the tool's schema"
    return ""


def _fits_schema(value: Value, schema: Object) -> bool:
    kind = as_text(schema.get("type")).lower()
    if value not in as_list(schema.get("enum", [value])):
        return False
    if kind in ("integer", "number"):
        return isinstance(parse(value) if isinstance(value, str) else value, int | float)
    return isinstance(value, _JSON_TYPES.get(kind, object))
