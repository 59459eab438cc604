"""Redacts every part of a span, sparing what holds its run together."""

import json
import re
from dataclasses import replace
from typing import Any

import playhead_semconv as semconv
from playhead_exporter.otlp import SpanData
from playhead_exporter.redact import Redactor
from playhead_exporter.redact.names import secrecy_of

# These hold a run together, and a rule for personal data can mistake their digits for its own.
_STRUCTURE = frozenset(
    {
        *(semconv.RUN_ID, semconv.RUN_DIGEST, semconv.RUN_LINK, semconv.RUN_RESUMES),
        semconv.RUN_STARTED_BY,
        *(semconv.RUN_STATUS, semconv.RUN_ROOT, semconv.RUN_HASH_SEED, semconv.RUN_VERSIONS),
        *(semconv.RUN_REDACTION, semconv.RUN_PSEUDONYMS, semconv.RUN_PSEUDONYM_KEY_ID),
        *(semconv.RUN_BUILD_ID, semconv.RUN_ENTRY_POINT, semconv.RUN_ENTRY_FILE),
        *(semconv.NODE_PARENT, semconv.NODE_KIND, semconv.NODE_STATE, semconv.NODE_SHAPE),
        *(semconv.NODE_SOURCE, semconv.NODE_SITE, semconv.NODE_LANE, semconv.NODE_ORDER),
        *(semconv.NODE_MOMENTS, semconv.ENTROPY, semconv.DIALECT, semconv.CONTENT_CHECKS),
    }
)
# These names are the conventions', not the user's: `field:name` does not mean `gen_ai.tool.name`.
_CONVENTIONAL = re.compile(
    r"playhead\..*|gen_ai\.(?:input|output)\.messages|gen_ai\.tool\..*"
    r"|(?:gen_ai|llm|tool|service|telemetry|server|error|traceloop\.entity)\."
    r"(?!.*user)(?:.*\.)?(?:name|id|type|version|address)"
)
_EXCHANGE = frozenset({"method", "url", "path", "query", "status", "body", "base64"})


class Scrubber:
    """Whatever needs no change is returned as the same object."""

    def __init__(self, redactor: Redactor, fields: tuple[str, ...]) -> None:
        """`fields` are the paths of the redactor's field rules."""
        self.rules, self._redactor, self._fields = redactor.rules, redactor, fields
        self._credentials = Redactor() if len(redactor.rules) > 1 else redactor
        # The spans of a request share these, and so do most requests of a sender.
        self._clean_source: tuple[object, ...] = ()

    def span(self, span: SpanData) -> SpanData:
        text, clean = self._redactor.text, self._attributes
        parts: dict[str, Any] = {"name": text(span.name), "attributes": clean(span.attributes)}
        if span.events:
            parts["events"] = tuple(
                replace(event, name=text(event.name), attributes=clean(event.attributes))
                for event in span.events
            )
        if span.links:
            parts["links"] = tuple(replace(x, attributes=clean(x.attributes)) for x in span.links)
        if span.status_message:
            parts["status_message"] = text(span.status_message)
        if (source := (span.resource, span.scope_name, span.scope_version)) != self._clean_source:
            parts["resource"], parts["scope_name"] = clean(span.resource), text(span.scope_name)
            parts["scope_version"] = self._credentials.text(span.scope_version)
        if all(value == getattr(span, name) for name, value in parts.items()):
            self._clean_source = source
            return span
        self._clean_source = ()  # What was found here may be in the resource too.
        return replace(span, **parts)

    def _attributes(self, attributes: dict[str, Any]) -> dict[str, Any]:
        if not attributes:
            return attributes
        content, structure, unnamed, envelopes = {}, {}, {}, {}
        is_exchange = attributes.get(semconv.NODE_SHAPE) == "exchange"
        for key, value in attributes.items():
            if key in _STRUCTURE and _is_structure(key, value):
                structure[key] = value
            elif not (self._fields and self._is_conventional(key) and _is_text(value)):
                content[key] = value
            elif is_exchange and key in (semconv.INPUT, semconv.OUTPUT):
                envelopes[key] = self._envelope(value)
            else:
                unnamed[key] = value
        cleaned = self._redactor.attributes(content) | _by_value(structure, self._credentials)
        cleaned |= _by_value(unnamed, self._redactor) | envelopes
        return attributes if cleaned == attributes else cleaned

    def _is_conventional(self, key: str) -> bool:
        return (
            bool(_CONVENTIONAL.fullmatch(key)) and key not in self._fields and not secrecy_of(key)
        )

    def _envelope(self, text: Any) -> Any:
        """An exchange's `status`, `path` and `body` are Playhead's names too."""
        try:
            members = json.loads(text)
            if isinstance(members, dict) and members.keys() <= _EXCHANGE:
                coded = {key: members.pop(key) for key in members.keys() & {"base64"}}
                if (cleaned := _by_value(members, self._redactor)) is members:
                    return text
                return json.dumps(cleaned | coded, separators=(",", ":"))
        except (ValueError, TypeError, RecursionError):
            pass
        return self._redactor.data(text)


def _by_value(attributes: dict[str, Any], redactor: Redactor) -> dict[str, Any]:
    """Redacts values without regard to their names."""
    if not attributes:
        return attributes
    alone = [[value] for value in attributes.values()]
    if (cleaned := redactor.data(alone)) is alone:
        return attributes
    return {key: value for key, [value] in zip(attributes, cleaned, strict=True)}


def _is_structure(key: str, value: object) -> bool:
    # Entropy is clock and random values, unless the user typed something.
    return _is_text(value) and not (key == semconv.ENTROPY and '"input"' in str(value))


def _is_text(value: object) -> bool:
    if isinstance(value, tuple):
        return all(isinstance(item, str) for item in value)
    return isinstance(value, str)
