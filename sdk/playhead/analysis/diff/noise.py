"""Removes from values what a provider generates anew for each call: ids, timestamps and usage."""

import re
from collections.abc import Iterable, Mapping

from playhead.dialects.partial_json import parse
from playhead.envelope.values import Json

_ID_KEY = re.compile(
    r"_?(?:(?:call|item|response|request|tool_?use|tool_?call)_?)?id"
    r"|(?:thought_?)?signature|encrypted_\w+",
    re.IGNORECASE,
)
_ARGUMENTS = frozenset({"arguments", "args", "input"})
_LONG_WORD = re.compile(r"[\w-]{8,}")
_MIN_ID_LENGTH = 5

_FRAMEWORK_METADATA = frozenset({"usage_metadata", "response_metadata", "system_fingerprint"})
_REPLY_METADATA = re.compile(
    r"created(?:_at)?|completed_at|create_?time|timestamp|\w*usage\w*|model(?:_?(?:name|version))?"
    r"|\w*fingerprint|service_tier|\w*logprobs\w*|\w*(?:latency|elapsed|duration)\w*|\w*_tokens"
    r"|timings|metrics|x_groq|\w*eval_count|\w*_?metadata|sdk_http_response|obfuscation",
    re.IGNORECASE,
)
_BOOKKEEPING = re.compile(
    r"(?:x[-_])?(?:request|req|response|trace|correlation)[-_]?id|timestamp|took|\w*_took"
    r"|(?:served|fetched|generated|retrieved|responded)_?at|server_?time"
    r"|(?:elapsed|latency|took|(?:response|query|processing|execution)_?time)(?:_?[mnu]?s)?"
    r"|(?:duration|time)_?[mnu]s",
    re.IGNORECASE,
)
ID = "<id>"


def id_placeholders(reply: Json, call_ids: Iterable[object]) -> dict[str, str]:
    """Map each id in a model's reply to the placeholder that replaces it in comparisons.

    Each of `call_ids` is numbered by its position in the reply, so that a result attached to the
    wrong tool call still shows as a difference.
    """
    found: dict[str, str] = {}
    pending = [reply]
    while pending:
        item = pending.pop()
        if isinstance(item, list):
            pending += item
        elif isinstance(item, dict):
            for key, member in item.items():
                if isinstance(member, str):
                    if member and _ID_KEY.fullmatch(key):
                        found[member] = ID
                elif key not in _ARGUMENTS:
                    pending.append(member)
    for place, call_id in enumerate(call_ids, 1):
        if isinstance(call_id, str) and call_id:
            found[call_id] = f"<call {place}>"
    return found


class Scrubber:
    """A function that replaces the given ids in a value, and drops model replies' metadata."""

    def __init__(self, ids: Mapping[str, str]) -> None:
        self._ids = ids
        self._texts: dict[str, str] = {}

    def __call__(self, data: Json, key: str = "") -> Json:
        if isinstance(data, str):
            return self._string(data, key)
        if isinstance(data, list):
            return list(map(self, data))
        if not isinstance(data, dict):
            return data
        own_id = data.get("id") or data.get("response_id") or data.get("responseId")
        if isinstance(own_id, str) and self._ids.get(own_id) == ID:
            data = without_metadata(data)
        members = {}
        for name, member in data.items():
            if name not in _FRAMEWORK_METADATA:
                members[self._text(name)] = self(member, name)
        return members

    def _string(self, text: str, key: str) -> Json:
        if text in self._ids and _ID_KEY.fullmatch(key):
            return self._ids[text]
        # A model may write the same arguments with other spacing, or in another order.
        if key == "arguments" and isinstance(parsed := parse(text), dict) and "$type" not in parsed:
            return self(parsed)
        return self._text(text)

    def _text(self, text: str) -> str:
        if (known := self._texts.get(text)) is None:
            if len(text) >= _MIN_ID_LENGTH and text in self._ids:
                known = self._ids[text]
            else:
                known = _LONG_WORD.sub(lambda word: self._ids.get(word[0], word[0]), text)
            self._texts[text] = known
        return known


def without_metadata(reply: dict[str, Json]) -> dict[str, Json]:
    return {key: part for key, part in reply.items() if not _REPLY_METADATA.fullmatch(key)}


def without_bookkeeping(data: Json) -> Json:
    """Return a result without the fields whose names mark them as response ids or timings."""
    if isinstance(data, list):
        return list(map(without_bookkeeping, data))
    if not isinstance(data, dict):
        return data
    kept = {k: without_bookkeeping(v) for k, v in data.items() if not _BOOKKEEPING.fullmatch(k)}
    return kept or data  # If there is nothing else, those fields are the real result.
