"""Carries a run's id and tags to a job or another service, as W3C trace context and baggage.

A *carrier* is a mapping of lower-case header names to values. The sender makes one with
`outgoing()`, and the receiver hands it to `CallScope.join`.
"""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any
from urllib.parse import quote, unquote

from playhead.boundary.scope import active_node

HEADERS = ("traceparent", "tracestate", "baggage")

BAGGAGE_KEYS = {
    "user": ("user.id", "enduser.id", "enduser.pseudo.id", "user_id", "langfuse.user.id"),
    "session": ("session.id", "gen_ai.conversation.id", "session_id", "langfuse.session.id"),
}
"""The baggage entries from which each conventional tag is taken. The first that is there counts."""

IDENTITY_KEYS = {
    "user": ("user_id",),
    "session": ("thread_id", "session_id", "conversation_id", "group_id"),
}
"""What frameworks and providers call each conventional tag. The first that is there counts."""

received: ContextVar[Mapping[str, str] | None] = ContextVar("playhead.carrier", default=None)
"""The carrier of the job that is running, if that is no run itself. Each run in it joins this."""

_VENDOR = "playhead"
_TAGS_KEY = "playhead.tags"
_SENDER = re.compile(rf"(?:^|,)[ \t]*{_VENDOR}=([0-9a-f]{{32}})[ \t]*(?:,|$)")
# The limits of the two standards. Servers refuse longer headers.
_MAX_HEADER, _MAX_STATE_MEMBERS = 8192, 32
_MAX_TAGS_TEXT = 2048
_MAX_VALUE = 512


def outgoing() -> dict[str, str]:
    """Return the carrier for the current run. It is empty outside a run, and in a replay."""
    node = active_node()
    return {} if node is None else node.carrier()


def carrier_of(run_id: str, trace_id: str, node_id: str, tags: Mapping[str, Any]) -> dict[str, str]:
    carrier = {"traceparent": f"00-{trace_id}-{node_id}-01", "tracestate": f"{_VENDOR}={run_id}"}
    if text := tags_as_text(tags):
        carrier["baggage"] = f"{_TAGS_KEY}={text}"
    return carrier


def merged(theirs: Mapping[str, str], ours: Mapping[str, str]) -> dict[str, str]:
    """Return the headers to set, so that a request has `ours` besides the application's own."""
    headers = {} if theirs.get("traceparent") else {"traceparent": ours["traceparent"]}
    state = [ours["tracestate"], *_members(theirs.get("tracestate", ""), without=_VENDOR)]
    headers["tracestate"] = ",".join(state[:_MAX_STATE_MEMBERS])
    if "baggage" in ours:
        others = _members(theirs.get("baggage", ""), without=_TAGS_KEY)
        if len(baggage := ",".join([*others, ours["baggage"]])) <= _MAX_HEADER:
            headers["baggage"] = baggage
    return headers


def sending_run(carrier: Mapping[str, object]) -> str | None:
    """Return the id of the run that sent a carrier, if a recorded run did."""
    found = _SENDER.search(_header(carrier, "tracestate"))
    return found[1] if found else None


def carried_tags(carrier: Mapping[str, object]) -> dict[str, Any]:
    """Return the sender's tags, with `user` and `session` from other baggage if it had none."""
    if not (header := _header(carrier, "baggage")):
        return {}
    pairs = (member.partition(";")[0].partition("=") for member in header.split(","))
    baggage = {key.strip(): value.strip() for key, _, value in pairs}
    conventional = tags_in_baggage({key: unquote(value) for key, value in baggage.items()})
    return conventional | tags_from_text(baggage.get(_TAGS_KEY, ""))


def tags_in_baggage(baggage: Mapping[str, object]) -> dict[str, Any]:
    """Return the `user` and `session` that OpenTelemetry baggage names."""
    return {
        name: baggage[key]
        for name, keys in BAGGAGE_KEYS.items()
        for key in reversed(keys)
        if _is_id(baggage.get(key))
    }


def identity_in(*holders: object) -> dict[str, Any]:
    """Return the `user` and `session` in these mappings or objects. An earlier one wins."""
    found: dict[str, Any] = {}
    for holder in holders:
        # Only stored fields are read, since a property could do anything.
        fields = holder if isinstance(holder, dict) else getattr(holder, "__dict__", None)
        for name, keys in IDENTITY_KEYS.items() if isinstance(fields, dict) else ():
            given = (dict.get(fields, key) for key in keys)  # type: ignore[arg-type]
            if name not in found and (ids := [each for each in given if _is_id(each)]):
                found[name] = ids[0]
    return found


def _is_id(value: object) -> bool:
    if isinstance(value, str):
        return 0 < len(value) <= _MAX_VALUE
    return type(value) is int or type(value).__name__ == "UUID"


def tags_as_text(tags: Mapping[str, Any]) -> str:
    """Return as many tags as fit in a header, as percent-encoded JSON. The user goes first."""
    fitting: dict[str, Any] = {}
    text = ""
    for name in sorted(tags, key=lambda name: (name != "user", name != "session")):
        more = fitting | {name: tags[name]}
        if len(longer := quote(json.dumps(more, separators=(",", ":")), safe="")) <= _MAX_TAGS_TEXT:
            fitting, text = more, longer
    return text


def tags_from_text(text: str) -> dict[str, Any]:
    """The inverse of `tags_as_text`. Text that it could not have written gives no tags."""
    try:
        tags = json.loads(unquote(text)) if 0 < len(text) <= _MAX_TAGS_TEXT else None
    except (ValueError, RecursionError):
        return {}
    if not isinstance(tags, dict):
        return {}
    return {name: value for name, value in tags.items() if name[:1] != "$" and _is_flat(value)}


def _is_flat(value: object) -> bool:
    items = value if isinstance(value, list) else [value]
    return all(isinstance(item, str | int | float | None) for item in items)


def _header(carrier: Mapping[str, object], name: str) -> str:
    value = carrier.get(name)
    return value if isinstance(value, str) and len(value) <= _MAX_HEADER else ""


def _members(header: str, *, without: str) -> list[str]:
    members = filter(None, map(str.strip, header.split(",")))
    return [member for member in members if member.partition("=")[0].strip() != without]
